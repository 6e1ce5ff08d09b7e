"""The three kinds of move."""

from datetime import timedelta

import pytest

from gpuwarden.names import MOVE_ADVISED_ANNOTATION
from gpuwarden_controller.cluster import facts
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.pods.workloads import would_fail
from gpuwarden_controller.planning import writes as w
from tests.controller.planning.led_world import LedWorld
from tests.controller.planning.served_world import ServedWorld
from tests.controller.planning.test_reboot import HOUR
from tests.controller.planning.test_repair import VERIFY, Workshop
from tests.controller.planning.world import EVICTED, FENCED, World, tolerating

ORDERED = {"faults": {"power-brake": {"evictAfter": 0}}}


def spent(world):
    return world.fleet.budgets.used(Budget.EVICTIONS, world.now)


def waits(world, *gpus):
    return [pod.waits_for for gpu in gpus for pod in world.status(gpu).pods]


def events(world, pod):
    return [
        each.reason for each in world.writes if isinstance(each, w.Announce) and each.pod == pod
    ]


def change(world, pod, **fields):
    world.pods[pod.uid] = world.pods[pod.uid]._replace(**fields)


@pytest.mark.parametrize("fault", ["thermal-throttle", "thermal-limited", "power-brake"])
def test_a_replica_on_a_gpu_that_works_serves_until_its_replacement_does_and_spends_nothing(fault):
    world = ServedWorld(ORDERED | {"budget": {"evictions": 0}}, min_available=1)
    world.fail(0, fault)
    assert (waits(world, 0), world.gpus_served()) == (["Replacement"], [0])
    world.restart_controller()
    world.wait(15)
    assert (world.gpus_served(), world.least, spent(world)) == ([1], 1, 0)


def test_a_held_node_loses_no_replica_before_its_replacement_is_ready():
    world = ServedWorld(replicas=3, min_available=2, nodes=2, gpus=3)
    world.maintain("node-0")
    world.wait(20)
    assert (world.gpus_served(), world.least, world.effects(0)) == ([10, 11, 12], 3, EVICTED)


def test_with_room_for_one_replacement_one_replica_moves():
    world = ServedWorld(replicas=3, gpus=4)
    for gpu in range(3):
        world.fail(gpu, "thermal-throttle")
    world.wait(300)
    assert (len(world.evicted), len(world.serving()), world.least) == (1, 3, 3)
    assert waits(world, 0, 1, 2) == ["Room", "Room"]


def test_maintenance_in_a_full_pool_takes_what_the_disruption_budget_allows_and_waits_for_ever():
    world = ServedWorld(replicas=3, min_available=2, gpus=3)
    world.maintain("node-0")
    world.wait(1900, beat=250)
    assert (len(world.evicted), world.least) == (1, 2)
    assert waits(world, 0, 1, 2) == ["DisruptionBudget"] * 2


@pytest.mark.parametrize("how", ["ecc-uncorrectable", "a hold", "forced maintenance"])
@pytest.mark.parametrize("grace", [0, 60])
def test_an_urgent_move_ignores_the_budget_and_starts_the_replacement_with_the_warning(how, grace):
    world = ServedWorld(min_available=1, grace=grace, nodes=2, gpus=1)
    (pod,) = world.serving()
    # As if Kubernetes' evictor were off.
    world._scheduled_evictions = lambda: iter(())
    if how == "forced maintenance":
        world.maintain("node-0", force=True)
    else:
        world.hold(0) if how == "a hold" else world.fail(0, how)
    world.wait(grace + 7)
    assert not world.is_running(pod)
    assert world.least == bool(grace)


def test_a_fault_that_orders_a_move_waits_for_the_budget_only_so_long():
    world = ServedWorld(ORDERED, min_available=1, gpus=1)
    world.fail(0, "power-brake")
    world.wait(1790, beat=250)
    assert (waits(world, 0), world.told) == (["DisruptionBudget"], {})
    world.wait(20)
    assert len(world.evicted) == 1


@pytest.mark.parametrize("how", ["recovers", "is lifted", "observe", "scales to zero"])
def test_a_deployment_is_put_back_as_it_was(how):
    world = ServedWorld(min_available=1, nodes=2, gpus=1)
    name = world.maintain("node-0") if how == "is lifted" else world.fail(0, "thermal-throttle")
    assert world.detached()
    if how == "recovers":
        world.heal(0)
    elif how == "is lifted":
        world.lift(name)
    elif how == "observe":
        world.set_policy({"mode": "observe"})
    else:
        world.wanted = 0
    world.wait(30)
    assert (world.detached(), world.evicted) == ([], [])
    assert world.gpus_served() == [0] * world.wanted


@pytest.mark.parametrize("trouble", ["quota", "crashing"])
def test_a_replacement_that_cannot_start_is_tried_three_times_and_its_owner_is_told(trouble):
    world = ServedWorld()
    (pod,) = world.serving()
    setattr(world, trouble, True)
    world.fail(0, "thermal-throttle")
    world.wait(5500, beat=250)
    tries = [each for each in world.writes if isinstance(each, w.DetachPod) and each.detached]
    assert (len(tries), world.detached(), world.gpus_served()) == (3, [], [0])
    assert "GPUMoveWaiting" in events(world, pod)
    assert "a replacement that can start" in world.status(0).message


def test_maintenance_moves_a_replica_whose_quota_has_no_room_as_any_other_pod():
    world = ServedWorld(replicas=2, min_available=1, nodes=2, gpus=2)
    world.quota = True
    world.maintain("node-0")
    world.wait(120)
    assert (world.gpus_served(), world.least) == ([10, 11], 1)


@pytest.mark.parametrize(
    ("policy", "surges", "moved_after"),
    [
        ({}, False, 600),
        ({"replaceFirst": False}, True, 600),
        ({"faults": {"thermal-throttle": {"evictAfter": "never"}}}, True, None),
        ({"faults": {"thermal-throttle": {"evictAfter": "never", "moveAfter": 60}}}, False, 60),
        ({"faults": {"thermal-throttle": {"evictAfter": "20m"}}}, False, 1200),
    ],
)
def test_a_replica_that_is_not_replaced_first_moves_as_other_pods_do(policy, surges, moved_after):
    world = ServedWorld(policy, surges=surges)
    began = world.now
    world.fail(0, "thermal-throttle")
    world.wait(1500, beat=250)
    assert w.DetachPod not in map(type, world.writes)
    assert [(e.at - began).seconds for e in world.evicted] == [moved_after] * bool(moved_after)


def test_a_hold_that_only_fences_moves_nothing():
    world = ServedWorld()
    world.hold(0, "NoSchedule")
    world.wait(3600, beat=250)
    assert (world.detached(), world.gpus_served()) == ([], [0])


def test_a_replica_waits_for_a_planned_start_and_is_then_replaced_first():
    world = ServedWorld(grace=30, nodes=2, gpus=2)
    world.maintain("node-0", start=world.now + timedelta(seconds=300))
    world.wait(290)
    assert (world.detached(), world.told) == ([], {})
    world.wait(70)
    assert (world.gpus_served(), world.least) == ([10], 1)


@pytest.mark.parametrize(("fault", "goes"), [("thermal-throttle", False), ("power-brake", True)])
def test_a_pod_that_nothing_would_recreate_stays_unless_it_is_ordered_to_go(fault, goes):
    world = World(ORDERED)
    notebook = world.run(0, tolerating(5))
    change(world, notebook, workload=facts.Workload(False, "nothing would recreate it"))
    world.fail(0, fault)
    assert [pod.not_recreated for pod in world.status(0).pods] == [True]
    world.wait(3600, beat=250)
    assert world.is_gone(notebook) == goes
    assert events(world, notebook) == ["GPUMoveWaiting"] * (not goes)


def test_one_free_gpu_is_promised_to_one_pod_until_its_successor_has_had_time():
    world = World(gpus=3)
    pods = [world.run(gpu, tolerating(30)) for gpu in (0, 1)]
    for gpu in (0, 1):
        world.fail(gpu, "thermal-throttle")
    world.wait(700)
    world.restart_controller()
    world.wait(20)
    assert ([*map(world.is_gone, pods)], waits(world, 1)) == ([True, False], ["Room"])
    successor = world.run(2)
    world.wait(600)
    assert list(world.told) == pods[:1] and world.effects(1) == FENCED
    world.end_pod(successor)
    world.wait(50)
    assert world.is_gone(pods[1])


@pytest.mark.parametrize("spare", ["fits", "another model", "not selected", "tainted", "faulty"])
def test_room_is_a_free_healthy_gpu_of_that_model_on_a_node_that_the_pod_may_use(spare):
    world = World({"budget": {"quarantined": 1}}, nodes=2, gpus=1)
    pod = world.run(0)
    world.fail(0, "thermal-throttle")
    if spare == "another model":
        world.probe_says(10, model="A100")
    elif spare == "not selected":
        change(world, pod, manifest={"spec": {"nodeSelector": {"pool": "a"}}})
    elif spare == "tainted":
        taint = facts.Taint("example.com/mine", "", "NoSchedule")
        world.put("rule", "theirs", facts.Rule("theirs", "", ("", "node-1", ""), taint, None))
    elif spare == "faulty":
        world.fail(10, "power-brake")
    world.wait(700)
    assert world.is_gone(pod) == (spare == "fits")


@pytest.mark.parametrize(("gpus", "moves"), [(2, False), (3, True)])
def test_a_pod_counts_the_gpus_that_it_frees(gpus, moves):
    world = World(gpus=gpus)
    pod = world.run(0)
    world.put("claim", "second", (facts.Use(world.device(1), "second", (pod,)),))
    world.fail(0, "thermal-throttle")
    world.wait(700)
    assert world.is_gone(pod) == moves


def test_a_job_is_advised_to_move_only_once_each_of_its_fenced_pods_has_room():
    world = LedWorld(gpus=4)
    ranks, other = [world.join(gpu) for gpu in (0, 1)], world.run(2)

    def advised():
        shown = (world.manifests[pod.uid]["metadata"]["annotations"] for pod in ranks)
        return [MOVE_ADVISED_ANNOTATION in each for each in shown]

    for gpu in (0, 1):
        world.fail(gpu, "power-brake")
    assert (advised(), events(world, ranks[1])) == ([False, False], ["GPUMoveWaiting"])
    world.end_pod(other)
    world.wait(15)
    assert advised() == [True, True]


@pytest.mark.parametrize(
    ("annotation", "tolerations", "replica", "grace"),
    [
        (None, (), False, 90),
        ("2m", (), False, 120),
        ("0", (), False, 0),
        ("soon", (), False, 90),
        ("2m", (tolerating(30),), False, 30),
        ("2m", (tolerating(30, key="example.com/other"),), False, 120),
        (None, (), True, 0),
        ("2m", (), True, 120),
    ],
)
@pytest.mark.parametrize("extended", [False, True])
def test_every_pod_can_have_grace(annotation, tolerations, replica, grace, extended):
    world = World({"defaultGrace": "90s"})
    pod = world.run(0, *tolerations, native=True, extended=extended)
    change(world, pod, grace=annotation, template_hash="abc" * replica)
    world.fail(0)
    world.wait(200)
    assert grace <= world.evicted_after(pod) < grace + 2
    assert ("GraceInvalid" in events(world, pod)) == (annotation == "soon")


def test_a_hung_gpu_is_evicted_after_five_minutes_whatever_the_budget_says():
    world = World()
    pod = world.run(0)
    change(world, pod, disruptions_allowed={"default/job": 0})
    world.overrides[0] = {"sight": "blind"}
    world.fail(0, "gpu-unresponsive")
    world.wait(400)
    assert world.evicted_after(pod) == 300


@pytest.mark.parametrize("fault", ["thermal-critical", "power-brake"])
@pytest.mark.parametrize(("exited", "goes"), [(5, True), (-100, False)])
def test_a_pod_whose_container_asked_to_leave_goes_at_once_with_its_job(fault, exited, goes):
    world = LedWorld()
    pod, peer = world.join(0, grace=3600), world.join(1, follows=True)
    change(world, pod, restarts_in_place=True)
    world.fail(0, fault)
    change(world, pod, asked_to_leave=world.now + timedelta(seconds=exited))
    world.wait(10)
    assert (world.is_gone(pod), world.taken) == (goes, [peer] * goes)


def test_a_placeholder_holds_a_gpu_only_while_it_is_fenced_idle_and_untested():
    shop = Workshop(VERIFY, placeholders=True)

    def held():
        return [each.devices for each in shop.stored["placeholder"].values()]

    def check(view, write):
        tested = isinstance(write, w.CreateJob) and write.kind == "verify"
        assert not held() or (shop.rules(3) and not tested and not shop.uses_of(shop.device(3)))

    shop.on_write = check
    shop.run(3, tolerating(60))
    shop.fail(3)
    assert held() == []
    shop.wait(70)
    assert held() == [(shop.device(3),)]
    shop.reset(3)
    assert held() == []
    shop.finish()
    assert held()
    shop.wait(400)
    assert (held(), shop.effects(3)) == ([], [])


def test_maintenance_replaces_first_though_an_optional_move_failed_days_ago():
    world = ServedWorld(nodes=2, gpus=1)
    world.quota = True
    world.fail(0, "thermal-limited")
    world.wait(5500, beat=250)
    world.quota = False
    world.wait(3600, beat=250)
    world.maintain("node-0")
    world.wait(30)
    assert (world.gpus_served(), world.least) == ([10], 1)


def test_a_replica_that_asks_to_leave_is_not_put_back_before_its_eviction():
    world = ServedWorld(grace=600)
    (pod,) = world.serving()
    change(world, pod, restarts_in_place=True)
    world.fail(0)
    assert world.detached() == [pod]
    change(world, pod, asked_to_leave=world.now + timedelta(seconds=1))
    world.wait(8)
    assert not world.is_running(pod)
    assert [each.detached for each in world.writes if isinstance(each, w.DetachPod)] == [True]


def test_a_blind_probe_does_not_escalate_a_replica_that_only_waits_for_room():
    world = ServedWorld({"faults": {"thermal-throttle": {"evictAfter": "20m"}}}, gpus=1)
    world.fail(0, "thermal-throttle")
    world.wait(60)
    world.probe_says(0, sight="blind")
    world.wait(1500, beat=250)
    assert world.evicted == []


def test_two_jobs_do_not_each_keep_half_of_the_room_that_one_needs():
    world = LedWorld(gpus=6)
    ranks = [world.join(gpu, job=f"job-{gpu % 2}") for gpu in range(4)]
    for gpu in range(4):
        world.raise_fault(gpu, "power-brake")
    world.wait(HOUR, beat=250)
    shown = [world.manifests[pod.uid]["metadata"]["annotations"] for pod in ranks]
    assert any("gpuwarden.dev/move-advised" in each for each in shown)


def test_a_job_whose_policy_fails_it_on_a_killed_container_would_fail():
    rule = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [75]}}
    job = {"metadata": {}, "spec": {"backoffLimit": 6, "podFailurePolicy": {"rules": [rule]}}}
    assert would_fail(job, {})


def test_a_jobset_is_not_taken_to_restart_without_being_read():
    job = {"metadata": {"ownerReferences": [{"kind": "JobSet"}]}, "spec": {"backoffLimit": 0}}
    assert would_fail(job, {})


def test_a_replica_that_cannot_be_detached_says_so():
    world = ServedWorld()
    apply = world._apply
    world._apply = lambda view, write: isinstance(write, w.DetachPod) or apply(view, write)
    world.fail(0, "thermal-limited")
    world.wait(200)
    assert "labels can't be changed" in world.status(0).message and world.least == 1


def test_under_a_full_quota_a_replica_on_a_broken_gpu_is_back_in_its_replica_set_when_it_goes():
    world = ServedWorld(grace=60)
    world.quota = True
    world.fail(0)
    world.wait(30)
    assert (len(world.serving()), world.detached()) == (1, [])


def test_a_replica_on_a_broken_gpu_is_not_left_to_an_evictor_that_may_be_off():
    world = ServedWorld()
    (pod,) = world.serving()
    world._scheduled_evictions = lambda: ()
    world.fail(0)
    assert not world.is_running(pod)
