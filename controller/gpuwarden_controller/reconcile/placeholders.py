"""Makes and removes the claims that hold fenced GPUs for autoscalers."""

from collections.abc import Sequence

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.resources.base import Json
from gpuwarden.resources.quarantine import Device
from gpuwarden_controller.cluster import dra_driver
from gpuwarden_controller.reconcile.bodies import claim_spec


async def place(client: Client, metadata: Json, devices: Sequence[Device]) -> None:
    """No pod uses it, so its allocation is written by hand."""
    wanted = {
        "deviceClassName": dra_driver.NAME,
        "allocationMode": "ExactCount",
        "count": len(devices),
    }
    spec = claim_spec(wanted, await client.version_of(kinds.CLAIM))
    await client.create(kinds.CLAIM, {"metadata": metadata, "spec": spec})
    results = [
        {"request": "gpu", "driver": d.driver, "pool": d.pool, "device": d.device} for d in devices
    ]
    status = {"status": {"allocation": {"devices": {"results": results}}}}
    await client.patch(kinds.CLAIM, metadata["name"], status, metadata["namespace"], "status")


async def remove(client: Client, name: str, namespace: str) -> str:
    """Returns its UID. A waiting pod is retried when an allocation is cleared, not when it goes."""
    cleared = await client.patch(
        kinds.CLAIM, name, {"status": {"allocation": None}}, namespace, "status"
    )
    await client.delete(kinds.CLAIM, name, namespace)
    return str(cleared["metadata"]["uid"])
