"""Completes GPUs at the shell: nodes, a node's devices, and UUIDs that have a quarantine."""

import asyncio
import re

from gpuwarden.errors import UserError
from gpuwarden.kube import kinds
from gpuwarden.kube.choice import Cluster
from gpuwarden.kube.client import connect
from gpuwarden.names import canonical_uuid
from gpuwarden_controller.cluster import objects

_PATIENCE = 3.0


def complete(typed: str, cluster: Cluster) -> list[str]:
    try:
        return asyncio.run(asyncio.wait_for(_candidates(typed, cluster), _PATIENCE))
    except (UserError, TimeoutError):
        return []


async def _candidates(typed: str, cluster: Cluster) -> list[str]:
    node, slash, _ = typed.partition("/")
    async with connect("gpuwarden", *cluster) as client:
        names = {}
        for kind in (kinds.NODE, kinds.QUARANTINE) if not slash else ():
            pages = client.pages(kind, metadata_only=True)
            names[kind] = [i["metadata"]["name"] async for page in pages for i in page["items"]]
        if slash and re.fullmatch(r"[-.a-z0-9]+", node):
            query = {"fieldSelector": f"spec.nodeName={node}"}
            slices = map(objects.resource_slice, await client.list_all(kinds.SLICE, query=query))
            return [f"{node}/{device.name}" for piece in slices for device in piece.devices]
    held = [canonical_uuid(name) or name for name in names.get(kinds.QUARANTINE, ())]
    return [*names.get(kinds.NODE, ()), *held]
