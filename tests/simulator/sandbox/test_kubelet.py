"""The kubelet stand-in with real processes and repair pods."""

import sys

import pytest

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.repair_jobs import STEP_LABEL

HOLD_GPU = """
import pynvml, time
pynvml.nvmlInit()
pynvml.nvmlDeviceGetHandleByIndex(0)
print("attached", flush=True)
time.sleep(600)
"""


async def create_pod(sandbox, name, labels, **container):
    body = {
        # The finalizer keeps its last status readable.
        "metadata": {
            "name": name,
            "namespace": "default",
            "labels": labels,
            "finalizers": ["example.com/test"],
        },
        "spec": {
            "nodeName": "node-1",
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "main", "image": "none", **container}],
        },
    }
    await sandbox.client.create(kinds.POD, body)


async def ending(sandbox, name):
    async def ended():
        status = (await sandbox.client.get(kinds.POD, name, "default"))["status"]
        return status["phase"] in ("Succeeded", "Failed") and status

    status = await sandbox.until(ended, f"{name} to end")
    return status["phase"], status["containerStatuses"][0]["state"]["terminated"]["exitCode"]


async def repair_pod(sandbox, name, step, uuid):
    await create_pod(sandbox, name, {STEP_LABEL: step}, env=[{"name": "GPU_UUID", "value": uuid}])


async def test_a_process_exit_code_becomes_the_pods_phase(sandbox):
    sandbox.run_locally({"real": "yes"})
    for code, phase in ((0, "Succeeded"), (7, "Failed")):
        await create_pod(
            sandbox, f"exit-{code}", {"real": "yes"}, command=["sh", "-c", f"exit {code}"]
        )
        assert await ending(sandbox, f"exit-{code}") == (phase, code)


async def test_a_pod_runs_no_command_unless_the_test_asked_for_it(sandbox):
    await create_pod(sandbox, "idle", {}, command=["touch", str(sandbox.directory / "ran")])
    await sandbox.workloads.until_running("idle")
    await sandbox.client.delete(kinds.POD, "idle", "default")
    assert await ending(sandbox, "idle") == ("Failed", 143)
    assert not (sandbox.directory / "ran").exists()


async def test_an_evicted_process_gets_sigterm_then_sigkill_and_keeps_its_condition(sandbox):
    local = sandbox.run_locally({"real": "yes"})
    script = "trap 'echo term' TERM; echo ready; while :; do sleep 0.1; done"
    await create_pod(sandbox, "stubborn", {"real": "yes"}, command=["sh", "-c", script])
    await sandbox.until(lambda: local.log("stubborn"), "the process to start")

    path = await sandbox.client.path(kinds.POD, "stubborn", "default", "eviction")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "stubborn"}}
    await sandbox.client.request("POST", path, eviction)

    assert await ending(sandbox, "stubborn") == ("Failed", 137)
    assert local.log("stubborn") == "ready\nterm\n"
    pod = await sandbox.client.get(kinds.POD, "stubborn", "default")
    assert "DisruptionTarget" in [condition["type"] for condition in pod["status"]["conditions"]]


async def test_a_reset_pod_fails_while_a_client_is_attached(sandbox):
    node = await sandbox.add_node(count=1)
    log = sandbox.directory / "client.log"
    command = [sys.executable, "-c", HOLD_GPU]
    client = await sandbox.plane.processes.start(command, log, node.machine.environment())
    await sandbox.until(lambda: "attached" in client.tail(1), "the client to attach")

    await repair_pod(sandbox, "busy", "reset", node.uuid(0))
    assert await ending(sandbox, "busy") == ("Failed", 255)

    await client.kill()
    await repair_pod(sandbox, "free", "reset", node.uuid(0))
    assert await ending(sandbox, "free") == ("Succeeded", 0)


@pytest.mark.parametrize(("outcome", "code"), [("works", 0), ("fails", 1)])
async def test_a_hanging_repair_pod_ends_as_it_is_told(sandbox, outcome, code):
    uuid = (await sandbox.add_node(count=1)).uuid(0)
    sandbox.repairs.set(uuid, "verify", "hangs")
    await repair_pod(sandbox, "check", "verify", uuid)
    await sandbox.workloads.until_running("check")
    await sandbox.stays(lambda: sandbox.workloads.running("check"), "it hangs", 0.5)

    sandbox.repairs.set(uuid, "verify", outcome)

    assert (await ending(sandbox, "check"))[1] == code
    assert [(run.step, run.exit_code) for run in sandbox.repairs.runs] == [("verify", code)]
