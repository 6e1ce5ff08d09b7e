import asyncio
import json
from datetime import UTC, datetime, timedelta

from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import MAX_HOLDS
from gpuwarden_simulator.sandbox.slices import Layout
from gpuwarden_simulator.sandbox.workloads import toleration
from tests.controller.reconcile.looking import BOTH, until_taints

ALICE = "system:serviceaccount:default:alice"


def cause_of(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["type"].rpartition(":")[2]


async def test_a_hold_evicts_one_job_after_its_grace_and_lifting_it_returns_the_gpu(
    sandbox, node, api
):
    await asyncio.gather(
        sandbox.run_pod("train", node, "gpu-0", tolerations=[toleration(2)]),
        sandbox.run_pod("neighbour", node, "gpu-1"),
    )
    uuid, asked_at = node.uuid(0), datetime.now(UTC)

    async def preview():
        response = await api.hold(uuid, "NoExecute", "NaNs", params={"dryRun": "true"})
        return response.json()["pods"]

    (pod,) = await sandbox.until(preview, "the pod in a dry run")
    assert (pod["namespace"], pod["name"]) == ("default", "train")
    assert datetime.fromisoformat(pod["evictAt"]) >= asked_at + timedelta(seconds=2)
    assert await sandbox.quarantine(uuid) is None

    placed = await api.hold(f"  {uuid.upper()} ", " noexecute ", "NaNs")
    assert placed.status_code == 201
    id_, (pod,) = placed.json()["id"], placed.json()["pods"]
    assert [hold["id"] for hold in (await api.read("/v1/taints"))["items"]] == [id_]
    again = await api.hold(uuid, "NoExecute", "NaNs")
    assert (again.status_code, again.json()["id"]) == (200, id_)
    gone_at = await sandbox.until(lambda: sandbox.deleted_at("train"), "the eviction")
    assert gone_at >= datetime.fromisoformat(pod["evictAt"])

    assert (await api.delete(f"/v1/taints/{id_}")).status_code == 204
    assert (await api.read("/v1/taints"))["items"] == []
    assert cause_of(await api.delete(f"/v1/taints/{id_}")) == (404, "not-found")
    detail = await sandbox.until(lambda: api.is_in(uuid, "healthy"), "the release")
    assert await sandbox.rules() == []
    assert await sandbox.workloads.running("neighbour")
    by_reason = {entry["reason"]: entry for entry in detail["history"]}
    for reason in ("HoldPlaced", "HoldLifted"):
        assert by_reason[reason]["by"] == ALICE
        (event,) = await sandbox.until(lambda r=reason: sandbox.events(r), reason)
        assert ALICE in event["message"] and "NaNs" in event["message"]
    metric = api.controller.metric
    assert await metric("gpuwarden_evicted_pods_total", cause="manual-hold") == 1
    assert await metric("gpuwarden_reaction_seconds_count") == 1


async def test_another_drivers_device_is_held_with_no_probe_through_a_restart_until_its_ttl(
    sandbox, connect
):
    node = await sandbox.add_node(count=1)
    await node.publish_other("tpu.example.com", ["tpu-0", "tpu-1"])
    api = connect(await sandbox.start_controller())
    name = {"driver": "tpu.example.com", "pool": "node-1", "device": "tpu-1"}
    body = {**name, "effect": "NoSchedule", "reason": "flaky"}

    assert (await api.post("/v1/taints", json=body | {"ttl": "1h"})).status_code == 201
    (rule,) = await sandbox.until(sandbox.rules, "the fence")
    assert rule["spec"]["deviceSelector"] == name
    await api.controller.restart()
    (held,) = (await api.read("/v1/gpus", state="fenced"))["items"]
    assert (held["name"], held["uuid"], held["holds"][0]["device"]) == ("tpu-1", None, name)
    assert await api.is_in(held["id"], "fenced")

    assert (await api.post("/v1/taints", json=body | {"ttl": 0.5})).status_code == 200
    await sandbox.until_no(sandbox.rules, "the fence")


async def test_a_hold_on_one_partitions_name_takes_its_whole_gpu(sandbox, connect):
    node = await sandbox.add_node(count=2, layout=Layout(static_mig={0: 7}))
    api = connect(await sandbox.start_controller())
    partitions = {name for name in node.devices if name.startswith("gpu-0-mig")}
    name = {"driver": "gpu.nvidia.com", "pool": "node-1", "device": min(partitions)}

    placed = await api.post("/v1/taints", json=name | {"effect": "NoSchedule", "reason": "x"})

    assert placed.json()["gpu"] == node.uuid(0)
    assert {device["device"] for device in placed.json()["devices"]} == partitions
    assert len((await api.read("/v1/gpus"))["items"]) == 2


async def test_concurrent_holds_through_two_replicas_are_all_kept_up_to_the_limit(
    sandbox, node, api, connect
):
    replicas, uuid = [api, connect(await sandbox.start_controller())], node.uuid(0)
    theirs = {"metadata": {"name": uuid.lower(), "labels": {"ticket": "1234"}}}
    await sandbox.client.create(kinds.QUARANTINE, theirs | {"spec": {"target": {"gpu": uuid}}})

    answers = await asyncio.gather(
        *(replicas[n % 2].hold(uuid, reason=f"reason {n}") for n in range(MAX_HOLDS + 2))
    )

    kept = [answer.json()["id"] for answer in answers if answer.status_code == 201]
    refused = [cause_of(answer) for answer in answers if answer.status_code != 201]
    assert refused == [(409, "too-many-holds")] * 2
    stored = await sandbox.client.get(kinds.QUARANTINE, uuid.lower())
    assert sorted(f"{uuid.lower()}.{h['id']}" for h in stored["spec"]["holds"]) == sorted(kept)
    assert stored["metadata"]["labels"] == {"ticket": "1234"}
    lifts = (replicas[n % 2].delete(f"/v1/taints/{id_}") for n, id_ in enumerate(kept))
    assert {answer.status_code for answer in await asyncio.gather(*lifts)} == {204}
    await sandbox.until_no(sandbox.rules, "the fence")


async def test_a_burst_of_holds_gets_no_more_than_the_budget_unless_forced(sandbox, node, connect):
    sandbox.set_policy({"budget": {"quarantined": 2}})
    api = connect(await sandbox.start_controller())

    answers = await asyncio.gather(*(api.hold(node.uuid(minor)) for minor in range(4)))

    assert sorted(answer.status_code for answer in answers) == [201, 201, 409, 409]
    minor = next(n for n, answer in enumerate(answers) if answer.status_code == 409)
    assert cause_of(answers[minor]) == (409, "over-budget")
    assert "budget.quarantined" in answers[minor].json()["detail"]
    assert await sandbox.quarantine(node.uuid(minor)) is None
    assert (await api.hold(node.uuid(minor), force=True)).status_code == 201
    await sandbox.until(lambda: sandbox.rules(device=f"gpu-{minor}"), "the forced fence")


async def test_two_replicas_promise_no_more_than_the_budget_between_them(sandbox, connect):
    sandbox.set_policy({"budget": {"quarantined": 5}})
    node = await sandbox.add_node(count=10)
    replicas = [
        connect(c) for c in await asyncio.gather(*(sandbox.start_controller() for _ in "ab"))
    ]
    # With their tokens checked beforehand, the requests really meet.
    await asyncio.gather(*(api.hold(node.uuid(0), params={"dryRun": "true"}) for api in replicas))

    answers = await asyncio.gather(
        *(replicas[n % 2].hold(node.uuid(n), "NoExecute") for n in range(10))
    )

    placed = {f"gpu-{n}": a.json() for n, a in enumerate(answers) if a.status_code == 201}
    assert [hold["state"] for hold in placed.values()] == ["evicted"] * 5
    assert [cause_of(a) for a in answers if a.status_code != 201] == [(409, "over-budget")] * 5
    await until_taints(sandbox, dict.fromkeys(placed, BOTH))
    stored = filter(None, [await sandbox.quarantine(node.uuid(n)) for n in range(10)])
    assert sum(hold.active(datetime.now(UTC)) for q in stored for hold in q.spec.holds) == 5


async def test_only_an_occupied_gpu_is_refused_for_a_spent_evictions_budget(sandbox, node, connect):
    sandbox.set_policy({"budget": {"evictions": 0}})
    await sandbox.run_pod("train", node, "gpu-0")
    api = connect(await sandbox.start_controller())

    refused = await api.hold(node.uuid(0), "NoExecute")

    assert cause_of(refused) == (409, "over-budget")
    assert "budget.evictions" in refused.json()["detail"]
    assert (await api.hold(node.uuid(1), "NoExecute")).status_code == 201
    fenced = (await api.hold(node.uuid(0))).json()
    assert (fenced["pods"], [pod["name"] for pod in fenced["staying"]]) == ([], ["train"])
    assert cause_of(await api.hold(node.uuid(0), "NoExecute")) == (409, "over-budget")
    (hold,) = (await sandbox.quarantine(node.uuid(0))).spec.holds
    assert hold.effect == "NoSchedule"


async def test_observe_mode_refuses_even_a_forced_hold(sandbox, node, connect):
    sandbox.set_policy({"mode": "observe"})
    api = connect(await sandbox.start_controller())

    assert cause_of(await api.hold(node.uuid(0), force=True)) == (409, "observe-mode")
    assert await sandbox.quarantine(node.uuid(0)) is None
    assert await api.controller.metric("gpuwarden_observe_mode") == 1


async def test_a_release_acknowledges_the_faults_that_were_seen_and_leaves_holds(
    sandbox, node, api
):
    uuid = node.uuid(2)
    await node.report({2: ["memory-failed", "power-brake"]})
    await sandbox.until(lambda: api.is_in(uuid, "evicted"), "the quarantine")
    hold = (await api.hold(uuid)).json()
    path = f"/v1/gpus/{uuid.lower()}/release"

    preview = (await api.post(path, params={"dryRun": "true"})).json()
    assert preview["acknowledged"] == ["memory-failed-1", "power-brake-1"]
    assert (await sandbox.quarantine(uuid)).spec.release is None

    await api.post(path, json={"faults": ["memory-failed-1"], "reason": "false alarm"})
    detail = await sandbox.until(lambda: api.is_in(uuid, "fenced"), "the milder fault alone")
    assert [fault["kind"] for fault in detail["faults"]] == ["power-brake"]

    released = (await api.post(path)).json()
    assert (released["state"], released["holds"][0]["id"]) == ("fenced", hold["id"])
    await api.delete(f"/v1/taints/{hold['id']}")
    await sandbox.until_no(sandbox.rules, "the fence")

    async def both_told():
        events = await sandbox.events("ReleasedByPerson")
        return len(events) > 1 and events

    first, _ = await sandbox.until(both_told, "an Event for each release")
    assert ALICE in first["message"] and "false alarm" in first["message"]


async def test_bad_requests_are_refused_by_name_and_change_nothing(sandbox, node, api):
    uuid = node.uuid(0)
    good = {"gpu": uuid, "effect": "NoExecute", "reason": "x"}
    name = {"gpu": None, "driver": "gpu.nvidia.com", "pool": "node-1", "device": "gpu-0"}
    for change, status, words in [
        ({"gpu": uuid[:-1] + "z"}, 404, uuid),
        ({"gpu": uuid[:12]}, 404, uuid),
        (name | {"pool": "node1"}, 404, "gpu.nvidia.com/node-1/gpu-0"),
        (name | {"device": "gpu-9"}, 404, "did you mean"),
        (name | {"device": None}, 422, "all of driver, pool and device"),
        (name | {"device": " "}, 422, "device"),
        ({"pool": "node-1"}, 422, "either gpu"),
        ({"gpu": "MIG-1234"}, 422, "not a GPU's UUID"),
        ({"effect": "NoExec"}, 422, "NoExecute"),
        ({"effect": None}, 422, "effect is required"),
        ({"reason": "  "}, 422, "reason"),
        ({"reason": "x" * 513}, 422, "512"),
        ({"ttl": "soon"}, 422, "90s"),
        ({"ttl": 0}, 422, "longer than zero"),
        ({"force": "no"}, 422, "force"),
        ({"dryRun": True}, 422, "unknown key 'dryRun'"),
        ({"reason": "x" * 70_000}, 413, "64 KiB"),
    ]:
        response = await api.post("/v1/taints", json=good | change)
        assert cause_of(response)[0] == status, change
        assert words in response.json()["detail"], change
    for content in (b"", b"{", b"[]", b"\xff", b"[" * 30_000, b'{"reason": "\\ud800"}'):
        assert cause_of(await api.post("/v1/taints", content=content)) == (422, "invalid")
    odd = "\ud800"
    for change in [{odd: 1}, *({key: odd} for key in (*good, *name, "ttl")), {"ttl": {odd: odd}}]:
        response = await api.post("/v1/taints", content=json.dumps(good | change))
        assert cause_of(response) == (422, "invalid"), ascii(change)
    for body in ({odd: 1}, {"reason": odd}, {"faults": [odd]}, {"faults": {odd: 1}}):
        response = await api.post(f"/v1/gpus/{uuid}/release", content=json.dumps(body))
        assert cause_of(response) == (422, "invalid"), ascii(body)
    labels = [{odd: 1}, {"UUID": odd}, {"UUID": uuid, "alertname": odd, "gpuwarden_ttl": odd}]
    batch = {odd: 1, "alerts": [odd, *({"status": "firing", "labels": each} for each in labels)]}
    outcomes = (await api.post("/v1/alertmanager", content=json.dumps(batch))).json()["alerts"]
    assert [outcome["result"] for outcome in outcomes] == ["refused"] * 4
    for query in ("dryrun=true", "dryRun=maybe", "dryRun=true&dryRun=false"):
        assert cause_of(await api.post(f"/v1/taints?{query}", json=good)) == (422, "invalid")
    for id_ in ("nothing", "a/b.c", "%2E%2E.x", f"{uuid}.x", "x" * 300 + ".y"):
        assert cause_of(await api.delete(f"/v1/taints/{id_}")) == (404, "not-found")
    assert cause_of(await api.post("/v1/gpus/GPU-0/release")) == (404, "not-found")
    assert (await api.put("/v1/taints")).headers["Allow"] == "GET, POST"
    assert await sandbox.client.list_all(kinds.QUARANTINE) == []
