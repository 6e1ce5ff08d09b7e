"""A webhook's receiver on loopback, which counts what the controller sends."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web


@dataclass
class Receiver:
    url_file: Path
    messages: int = 0

    async def take(self, request: web.Request) -> web.Response:
        await request.json()
        self.messages += 1
        return web.Response()


@asynccontextmanager
async def open_receiver(directory: Path) -> AsyncIterator[Receiver]:
    receiver, app = Receiver(directory / "webhook-url"), web.Application()
    app.router.add_post("/", receiver.take)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        receiver.url_file.write_text(f"http://127.0.0.1:{runner.addresses[0][1]}/")
        yield receiver
    finally:
        await runner.cleanup()
