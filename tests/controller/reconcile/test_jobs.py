"""A job of many pods, on several nodes, under the real Job controller."""

from datetime import UTC, datetime
from functools import partial

from gpuwarden import names
from gpuwarden.kube import kinds
from gpuwarden.kube.client import STRATEGIC_PATCH
from gpuwarden.resources.report import Fault
from gpuwarden.units import format_time
from gpuwarden_simulator.sandbox.kubelet import LINGER_ANNOTATION
from gpuwarden_simulator.sandbox.workloads import pod_spec, request, toleration
from tests.controller.reconcile.looking import OPEN, until_status, warning

GROUP = "scheduling.k8s.io/group-name"
FOLLOWS = {names.EVICT_WITH_JOB_ANNOTATION: "true", LINGER_ANNOTATION: "600"}


async def annotations(sandbox, key):
    pods = await sandbox.client.list_all(kinds.POD, "default")
    found = {pod["metadata"]["name"]: pod["metadata"].get("annotations", {}) for pod in pods}
    return {name: own[key] for name, own in found.items() if key in own}


async def until_told(sandbox, key, count):
    async def told():
        found = await annotations(sandbox, key)
        return found if len(found) == count else None

    return await sandbox.until(told, f"{count} pods to have {key}")


async def test_an_indexed_job_is_told_on_every_node_and_a_new_leader_withdraws_it(sandbox):
    sandbox.set_policy(OPEN)
    first, _ = [await sandbox.add_node(name, count=2) for name in ("node-1", "node-2")]
    await sandbox.workloads.create_template("gpu", request(tolerations=[toleration(3600)]))
    pod = pod_spec({"resourceClaimTemplateName": "gpu"})
    spec = {"completionMode": "Indexed", "completions": 4, "parallelism": 4}
    meta = {"name": "train", "namespace": "default"}
    await sandbox.client.create(
        kinds.JOB, {"metadata": meta, "spec": spec | {"template": {"spec": pod}}}
    )
    controller = await sandbox.start_controller()

    await first.report({0: ["power-brake"]})
    await sandbox.until(partial(sandbox.events, "WaitingForRoom"), "the advice to wait for room")
    assert not await annotations(sandbox, names.MOVE_ADVISED_ANNOTATION)
    await (await sandbox.add_node("spare", count=1)).report()
    advice = await until_told(sandbox, names.MOVE_ADVISED_ANNOTATION, 4)
    assert "node-1/gpu-0" in advice.popitem()[1]
    await first.report({0: ["gpu-lost"]})
    told = await until_told(sandbox, names.CHECKPOINT_BY_ANNOTATION, 4)
    (warned,) = await until_told(sandbox, names.EVICT_AT_ANNOTATION, 1)

    async def all_agree():
        shown = await annotations(sandbox, names.CHECKPOINT_BY_ANNOTATION)
        return shown == dict.fromkeys(told, (await warning(sandbox, warned)).strftime("%FT%TZ"))

    await sandbox.until(all_agree, "the warned pod's deadline on all")
    (event,) = await sandbox.until(partial(sandbox.events, "GPUJobWarned"), "the Event")
    assert (event["involvedObject"]["kind"], event["involvedObject"]["name"]) == ("Job", "train")

    await controller.stop()
    await first.report()
    await sandbox.client.delete(kinds.QUARANTINE, first.uuid(0).lower())
    await controller.start()
    for key in (names.CHECKPOINT_BY_ANNOTATION, names.MOVE_ADVISED_ANNOTATION):
        await sandbox.until_no(partial(annotations, sandbox, key), key)


async def test_pods_that_asked_go_with_a_pod_that_is_evicted_or_fails(sandbox):
    sandbox.set_policy(OPEN)
    node = await sandbox.add_node(count=8)
    pods = {
        "evicted": ("a", 1, {}),
        "crashes": ("b", 3600, {}),
        "follows-a": ("a", 3600, FOLLOWS),
        "follows-b": ("b", 3600, FOLLOWS),
        "stays": ("a", 3600, {}),
        "stranger": ("c", 3600, FOLLOWS),
    }
    for minor, (name, (job, grace, asked)) in enumerate(pods.items()):
        options = {"labels": {names.JOB_LABEL: job}, "annotations": asked}
        await sandbox.run_pod(
            name, node, f"gpu-{minor}", tolerations=[toleration(grace)], **options
        )
    await sandbox.start_controller()

    await node.report({0: ["gpu-lost"], 1: ["gpu-lost"]})
    await sandbox.until(lambda: sandbox.deleted_at("follows-a"), "the first job's follower")
    assert sandbox.deleted_at("evicted") <= sandbox.deleted_at("follows-a")
    assert not sandbox.deleted_at("follows-b")
    ended = {"terminated": {"exitCode": 1, "finishedAt": format_time(datetime.now(UTC))}}
    container = {"name": "main", "image": "example.com/workload", "ready": False, "state": ended}
    crash = {"status": {"phase": "Failed", "containerStatuses": [container]}}
    await sandbox.client.patch(kinds.POD, "crashes", crash, "default", "status", STRATEGIC_PATCH)
    await sandbox.until(lambda: sandbox.deleted_at("follows-b"), "the second job's follower")

    follower = await sandbox.client.get(kinds.POD, "follows-b", "default")
    assert "DisruptionTarget" in [
        condition["type"] for condition in follower["status"]["conditions"]
    ]
    for name in ("stays", "stranger"):
        assert await sandbox.workloads.running(name)

    async def stays_is_told():
        return "stays" in await annotations(sandbox, names.CHECKPOINT_BY_ANNOTATION)

    await sandbox.until_no(stays_is_told, "a warning for a pod that has gone")


async def test_an_error_reported_while_nobody_led_reaches_its_pod_once(sandbox):
    node = await sandbox.add_node("node-1", count=3)
    await sandbox.run_pod("first", node, "gpu-0")
    await sandbox.run_pod("second", node, "gpu-1")
    faults = {}
    for minor in range(2):
        since = datetime.now(UTC)
        faults[minor] = [Fault(id="x", kind="application-error", since=since, message="Xid 31")]
        await node.report(faults)
        controller = await sandbox.start_controller()
        await until_told(sandbox, names.GPU_ERROR_ANNOTATION, minor + 1)
        await sandbox.until(partial(sandbox.events, "GPUError", ("first", "second")[minor]), "it")
        await controller.stop()
    assert len(await sandbox.events("GPUError")) == 2


async def test_what_a_tenant_writes_stops_no_fence_and_delays_no_other_jobs_warning(sandbox):
    sandbox.set_policy(OPEN)
    node = await sandbox.add_node(count=3)
    await sandbox.workloads.create_claim("shared", request(node, "gpu-0"))
    for number in range(4):
        huge = {GROUP: f"{number}{'x' * 250_000}"}
        await sandbox.run_pod(f"huge-{number}", claim="shared", annotations=huge)
    for minor in (1, 2):
        options = {"labels": {names.JOB_LABEL: "train"}, "tolerations": [toleration(3600)]}
        await sandbox.run_pod(f"rank-{minor}", node, f"gpu-{minor}", **options)
    forged = {names.CHECKPOINT_BY_ANNOTATION: "2020-01-01T00:00:00Z"}
    for number in range(150):
        meta = {"name": f"idle-{number}", "namespace": "default"}
        meta["annotations"] = forged | {GROUP: f"group-{number}"}
        spec = pod_spec(None) | {"schedulingGates": [{"name": "example.com/never"}]}
        await sandbox.client.create(kinds.POD, {"metadata": meta, "spec": spec})
    controller = await sandbox.start_controller()

    await node.report({0: ["power-brake"], 1: ["gpu-lost"]})
    await sandbox.until(partial(sandbox.rules, "NoSchedule", "gpu-0"), "the fence")
    status = await until_status(sandbox, node.uuid(0), lambda status: len(status.job_pods) == 4)
    assert len(status.model_dump_json()) < 20_000
    assert set(await until_told(sandbox, names.CHECKPOINT_BY_ANNOTATION, 2)) == {"rank-1", "rank-2"}
    assert "will be retried" not in controller.log()
