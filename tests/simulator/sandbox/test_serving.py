"""Replicas behind a Service, with Kubernetes' own controllers and the kubelet stand-in."""

import pytest

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.kubelet import READY_ANNOTATION, idle


@pytest.mark.parametrize("stateful", [False, True])
async def test_a_replica_joins_its_service_once_it_is_ready(sandbox, stateful):
    await sandbox.add_node(count=1)
    served = await sandbox.serve("chat", ready_seconds=float("inf"), stateful=stateful, wait=False)
    (name,) = await sandbox.until(served.pods, "a replica")
    pod = await sandbox.workloads.until_running(name)
    assert not pod["status"]["containerStatuses"][0]["ready"]
    assert not await served.endpoints()

    patch = {"metadata": {"annotations": {READY_ANNOTATION: "0"}}}
    await sandbox.client.patch(kinds.POD, name, patch, "default")

    await served.until_whole()
    assert await served.places() == {"node-1/gpu-0": name}


async def test_cleaning_leaves_nothing_of_what_was_served(sandbox):
    await sandbox.add_node(count=3)
    await sandbox.serve("chat", 2, budget={"minAvailable": 1})
    await sandbox.serve("shards", stateful=True)

    await sandbox.clean()

    left = await sandbox.kubectl(
        "get", "all,endpointslices,pdb,controllerrevisions,resourceclaims", "-oname"
    )
    assert left.split() == ["service/kubernetes"]


@pytest.mark.parametrize(
    ("policy", "code", "phase"),
    [("OnFailure", 75, "Running"), ("Always", 0, "Running"), ("OnFailure", 0, "Succeeded")],
)
async def test_a_container_restarts_in_place_as_its_policy_says(sandbox, policy, code, phase):
    async def exits_once(pod):
        return await idle(pod) if pod.restarts else code

    async def settled():
        status = (await sandbox.workloads.pod("job"))["status"]
        restarted = any(c["restartCount"] for c in status.get("containerStatuses", ()))
        return (restarted or status["phase"] == "Succeeded") and status

    sandbox.kubelet.containers.append(({"test": "exits"}, exits_once))
    node = await sandbox.add_node(count=1)
    spec = {"restartPolicy": policy}
    await sandbox.run_pod("job", node, labels={"test": "exits"}, spec=spec, wait=False)

    status = await sandbox.until(settled, "a restart, or the pod's end")
    container = status["containerStatuses"][0]
    assert status["phase"] == phase
    ended = container["lastState" if phase == "Running" else "state"]
    assert ended["terminated"]["exitCode"] == code
