"""From an Xid in a real probe to its NoExecute rule on a watch, against four bare writes."""

import asyncio
import json
import time
from statistics import median

from gpuwarden.kube import kinds
from gpuwarden.names import NVIDIA_DRIVER
from gpuwarden_controller.cluster.facts import Role
from gpuwarden_simulator.bench.bodies import XID
from gpuwarden_simulator.bench.figures import percentile
from gpuwarden_simulator.bench.rig import POLICY, Controller, Rig, until_quiet
from gpuwarden_simulator.bench.sizes import GPUS_PER_NODE

_WARM_UP = 4
_BETWEEN_WRITES = 0.05


async def measure(rig: Rig, key: str) -> float:
    """At the cluster's present size. Returns the median."""
    size, figures = f"{len(rig.load.nodes):,} nodes", rig.figures
    rig.say.did(f"time four bare writes, then {rig.sizes.samples} Xids, at {size}")
    bare = median([await _four_writes(rig) for _ in range(_WARM_UP + rig.sizes.samples)][_WARM_UP:])
    samples: list[tuple[float, bool]] = []
    async with rig.controller() as controller:
        while left := rig.sizes.samples - len(samples):
            name = f"probed-{key}-{len(samples)}"
            samples += await _break_a_node(rig, controller, name, min(left, GPUS_PER_NODE))
    await rig.wipe()
    times = figures.series[f"latency.{key}"] = [round(ms, 2) for ms, _ in samples]
    middle = median(times)
    figures.add(f"latency.{key}.bare", f"Four bare writes, {size}, median", bare, "ms")
    figures.add(f"latency.{key}.median", f"Xid to NoExecute rule, {size}, median", middle, "ms")
    figures.add(f"latency.{key}.p99", "  p99", percentile(times, 99), "ms")
    if on_busy := [ms for ms, busy in samples if busy]:
        figures.add(
            f"latency.{key}.busy", "  median where the GPU has a job", median(on_busy), "ms"
        )
    figures.add(f"latency.{key}.ratio", "  median against the bare writes", middle / bare, "x", 3)
    return middle


async def _break_a_node(
    rig: Rig, controller: Controller, name: str, count: int
) -> list[tuple[float, bool]]:
    """For each GPU, the milliseconds to its rule and whether it had a pod.

    The node is new each time, so that every Xid is its GPU's first.
    """
    node = await rig.sandbox.add_node(name, GPUS_PER_NODE)
    busy = rig.load.busy_gpus(0)
    jobs = [await rig.load.start_job(name, gpu) for gpu in busy]
    probe = await rig.sandbox.start_probe(node, policy=json.dumps(POLICY))
    samples = []
    for minor in reversed(range(count)):
        key = node.uuid(minor).lower()
        await until_quiet(probe, controller.daemon)
        began = time.monotonic()
        node.machine.raise_xids(minor, [XID])
        (seen,) = await rig.rules.seen([key], Role.EVICT)
        samples.append((1000 * (seen - began), minor in busy))
    await probe.discard()
    await rig.load.delete_node(name, jobs)
    await rig.rules.until_none()
    return samples


async def _four_writes(rig: Rig) -> float:
    """The least that the path needs: a report, a quarantine and two rules. In milliseconds."""
    client, node = rig.sandbox.client, rig.load.nodes[0]
    uuid, device = node.uuids[0], {"driver": NVIDIA_DRIVER, "pool": node.name, "device": "gpu-0"}
    made = [(kinds.QUARANTINE, uuid.lower(), {"target": {"gpu": uuid}})]
    for effect in ("NoSchedule", "NoExecute"):
        taint = {"key": "example.com/bare", "effect": effect}
        made.append((kinds.RULE, effect.lower(), {"deviceSelector": device, "taint": taint}))
    await asyncio.sleep(_BETWEEN_WRITES)
    began = time.monotonic()
    await rig.load.report(node)
    for kind, name, spec in made:
        await client.create(kind, {"metadata": {"name": name}, "spec": spec})
    took = time.monotonic() - began
    for kind, name, _ in made:
        await client.delete(kind, name)
    return 1000 * took
