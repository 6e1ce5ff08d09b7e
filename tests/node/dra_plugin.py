"""The least of a DRA driver's kubelet plugin: it prepares every claim, with no device.

The few messages have only strings and nested messages, so they need no generated code.
"""

from contextlib import asynccontextmanager

import grpc

from gpuwarden.names import NVIDIA_DRIVER


def field(number, value):
    assert len(value) < 128, "a longer field needs a length of two bytes"
    return bytes([number << 3 | 2, len(value)]) + value


def values(message, number):
    at = 0
    while at < len(message):
        tag, size, shift = message[at], 0, 0
        at += 1
        while True:
            size, more = size | (message[at] & 127) << shift, message[at] & 128
            at, shift = at + 1, shift + 7
            if not more:
                break
        if tag >> 3 == number:
            yield message[at : at + size]
        at += size


async def answer_each_claim(request, _context):
    uids = (uid for claim in values(request, 1) for uid in values(claim, 2))
    return b"".join(field(1, field(1, uid) + field(2, b"")) for uid in uids)


@asynccontextmanager
async def serve(socket):
    async def get_info(_request, _context):
        texts = ("DRAPlugin", NVIDIA_DRIVER, str(socket), "v1.DRAPlugin")
        return b"".join(field(number, text.encode()) for number, text in enumerate(texts, 1))

    async def nothing(_request, _context):
        return b""

    services = {
        "pluginregistration.Registration": {
            "GetInfo": get_info,
            "NotifyRegistrationStatus": nothing,
        },
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": answer_each_claim,
            "NodeUnprepareResources": answer_each_claim,
        },
    }
    server = grpc.aio.server()
    for name, methods in services.items():
        handlers = {m: grpc.unary_unary_rpc_method_handler(call) for m, call in methods.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    socket.chmod(0o666)
    try:
        yield
    finally:
        await server.stop(None)
