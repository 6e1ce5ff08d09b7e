"""A GPU falls off the bus, with the real probe, and nobody does anything."""

import pytest

from gpuwarden import names
from tests.controller.reconcile.looking import node_conditions
from tests.controller.reconcile.test_repair import policy

REBOOT = {"spec": {"containers": [{"name": "reboot"}]}}


async def listens(sandbox, pod):
    def told():
        return names.MOVE_ADVISED_ANNOTATION in pod.body["metadata"].get("annotations", {})

    await sandbox.until(lambda: told() or pod.deleted.is_set(), "advice", 600)
    return 75


@pytest.mark.slow
async def test_all_eight_gpus_return_and_no_replica_is_ever_missing(sandbox):
    node = await sandbox.add_node(count=8)
    sandbox.set_policy(policy(reboot=REBOOT))
    sandbox.kubelet.containers.append(({names.JOB_LABEL: "train"}, lambda p: listens(sandbox, p)))
    await sandbox.run_pod("unlucky", node, "gpu-3")
    await sandbox.run_pod("rank-0", node, "gpu-4", labels={names.JOB_LABEL: "train"})
    served = await sandbox.serve("chat", 2, ready_seconds=1, budget={"minAvailable": 1})
    await sandbox.add_node("spare", count=3)
    await sandbox.start_gpuwarden(repair=True)

    node.machine.inject(3, "gpu-lost")

    async def over():
        assert len(await served.endpoints()) >= 2
        assert await node_conditions(sandbox, node) == {"Ready"}
        return sandbox.repairs.runs and not await sandbox.rules()

    await sandbox.until(over, "all eight to be in service", 150)
    steps = [(run.step, run.exit_code) for run in sandbox.repairs.runs]
    assert [step for step, _ in steps] == ["reboot"] + ["verify"] * 8, steps
    assert len({run.uuid for run in sandbox.repairs.runs if run.exit_code == 0}) == 8
    assert not sandbox.deleted_at("rank-0"), "it left by itself"
