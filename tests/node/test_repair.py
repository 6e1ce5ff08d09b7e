"""The repair Jobs, really run. The stand-in nvidia-smi has persistence mode on."""

import fcntl
from functools import partial

import pytest

from tests.node.cluster import DRIVER

SMI = f"{DRIVER}/usr/bin/nvidia-smi"


def persistence_is_on(cluster):
    return not list(cluster.node.machine.directory.glob("persistence-off-*"))


async def until_event(cluster, reason):
    events = await cluster.until(partial(cluster.events, reason), f"the Event {reason}", 120)
    return events[0]["message"]


async def test_a_reset_that_cant_start_waits_and_then_runs_and_the_gpu_returns(cluster):
    await cluster.use_policy("repair")
    await cluster.start_pod("neighbour", "gpu-4")
    await cluster.on_node(f"mv {SMI} {SMI}.away")
    cluster.node.machine.inject(3, "ecc-uncorrectable")
    said = await until_event(cluster, "RepairNotStarted")
    await cluster.on_node(f"mv {SMI}.away {SMI}")

    assert "nvidia-smi" in said and "No such file" in said
    assert "attempt 1" in await until_event(cluster, "RepairSucceeded")
    await cluster.until_no(cluster.rules, "a rule")
    await cluster.start_pod("next", "gpu-3")
    assert await cluster.workloads.running("neighbour")
    assert persistence_is_on(cluster)
    assert not await cluster.events("Escalated")


@pytest.mark.long
async def test_a_reset_that_fails_says_why_and_restores_persistence_mode(cluster):
    await cluster.use_policy("repair")
    slot = next(gpu.index for gpu in cluster.node.machine.gpus() if gpu.minor == 5)
    with (cluster.node.machine.directory / "attached" / str(slot)).open() as other_client:
        fcntl.flock(other_client, fcntl.LOCK_SH)
        cluster.node.machine.inject(5, "ecc-uncorrectable")
        said = await until_event(cluster, "Escalated")

    assert "2 repair attempts failed" in said and "in use by another process" in said
    assert persistence_is_on(cluster)


@pytest.mark.parametrize(
    ("case", "why"), [("no-image", "ErrImageNeverPull"), ("skipped", "every test was skipped")]
)
async def test_a_diagnostic_that_didnt_run_neither_releases_nor_condemns(cluster, case, why):
    await cluster.use_policy(case)
    cluster.node.machine.inject(6, "ecc-uncorrectable")

    assert why in await until_event(cluster, "RepairNotStarted")
    status = (await cluster.quarantine(cluster.node.uuid(6))).status
    assert (status.needs_person, status.node_needs) == (None, None)
    assert await cluster.rules("NoSchedule", "gpu-6")
