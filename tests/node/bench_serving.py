"""`make bench-node`: what a model's clients lose when its replicas move, beside a drain."""

import os
import time

import pytest

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.names import GpuName
from tests.node.kubelet import NODE
from tests.node.traffic import PATIENCE, serve_model, traffic_to, until_moved

LOAD_SECONDS = 10
# With one replica, a budget that protects it would hold a drain up for ever.
BUDGETS = {1: None, 3: {"minAvailable": 2}}
FAULTS = {"throttled": "thermal-throttle", "broken": "ecc-uncorrectable"}


@pytest.fixture(scope="module")
async def spare(shared_cluster):
    async with shared_cluster.spare_node() as node:
        yield node


async def drain(cluster):
    """At its best: it starts at the moment of the fault. gpuwarden's own pods are left alone."""
    await cluster.kubectl("drain", NODE, "--pod-selector=app=model", f"--timeout={PATIENCE}s")


async def hold(cluster):
    spec = {"nodes": [NODE], "effect": "NoExecute", "reason": "new firmware"}
    body = {"metadata": {"name": "maintenance-firmware"}, "spec": spec}
    await cluster.client.create(kinds.MAINTENANCE, body)


@pytest.mark.parametrize("by", ["gpuwarden", "drain"])
@pytest.mark.parametrize("replicas", BUDGETS)
@pytest.mark.parametrize("trouble", [*FAULTS, "held"])
async def test_what_clients_lose(cluster, spare, trouble, replicas, by):
    await cluster.kubectl("uncordon", NODE)
    await cluster.kubectl("cordon", spare.name)
    served = await serve_model(cluster, replicas, LOAD_SECONDS, BUDGETS[replicas])
    await cluster.kubectl("uncordon", spare.name)
    places = await served.places()
    place, pod = min(places.items())
    leaving = [pod] if by == "gpuwarden" and trouble in FAULTS else list(places.values())

    async with traffic_to(cluster, served, replicas) as traffic:
        began = time.monotonic()
        if trouble == "broken":
            await traffic.break_replica(pod)
        if by == "drain":
            await drain(cluster)
        elif trouble == "held":
            await hold(cluster)
        else:
            cluster.node.machine.inject(GpuName.parse(place).minor, FAULTS[trouble])
        await until_moved(cluster, served, leaving)

    print(
        f"\n{trouble}, replicas: {replicas}, {by}: {traffic.failed} of {traffic.sent} requests "
        f"failed, {traffic.seconds_short:.1f} s below full capacity, {len(leaving)} moved in "
        f"{time.monotonic() - began:.1f} s (load average {os.getloadavg()[0]:.1f})"
    )
    if by == "gpuwarden" and trouble != "broken":
        assert (traffic.failed, traffic.seconds_short) == (0, 0)
