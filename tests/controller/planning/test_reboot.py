from datetime import timedelta

import pytest

from gpuwarden.kube import kinds
from gpuwarden_controller.cluster import facts
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import JobRun
from tests.controller.planning.served_world import ServedWorld
from tests.controller.planning.test_repair import VERIFY, Workshop
from tests.controller.planning.world import FENCED, tolerating

REBOOT = {"reboot": {"spec": {"containers": [{"name": "reboot"}]}}}
HOUR = 3600


class Night(Workshop):
    def __init__(self, repair=None, **policy):
        super().__init__(REBOOT | (repair or {}), **policy)

    def lose(self, gpu=3, seconds=15):
        self.fail(gpu, "gpu-lost")
        self.wait(seconds)
        return self

    def pass_diagnostics(self):
        while self.running():
            self.finish()
            self.wait(3)


def test_a_lost_gpu_has_its_node_emptied_rebooted_tested_and_returned_with_no_page():
    night, pages = Night(VERIFY), []
    night.on_write = lambda view, write: (night.writes.append(write), pages.extend(night.needs()))
    pod = night.run(0)
    night.lose(seconds=HOUR)
    assert (len(night.tainted()), night.jobs(), night.is_gone(pod)) == (8, [], False)
    assert night.status(0).pods[0].waits_for == "Owner"
    assert "waits for 1 GPU" in night.status(3).message
    night.end_pod(pod)
    night.wait(15)
    night.finish()
    night.wait(600)
    assert (len(night.tainted()), night.jobs()) == (8, ["reboot"]), "only a boot ends it"
    night.boot("node-0")
    night.wait(500)
    assert len(night.tainted()) == 8, "none returns before its diagnostic"
    night.pass_diagnostics()
    night.wait(400)
    assert (night.tainted(), night.jobs(), pages) == (set(), ["reboot"] + ["verify"] * 8, [])
    assert [night.status(gpu).strikes for gpu in range(8)] == [0, 0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "policy", [{"repair": {"enabled": True}}, {"repair": REBOOT}, {"mode": "observe"}]
)
def test_it_is_off_unless_both_keys_are_set_and_the_mode_is_enforce(policy):
    night = Night()
    night.set_policy({"repair": REBOOT | {"enabled": True}} | policy)
    night.lose(seconds=600)
    assert night.jobs() == [] and night.tainted() <= {"gpu-3"}


def test_the_neighbours_are_left_alone_while_the_culprits_job_has_its_grace():
    night = Night()
    night.run(3, tolerating(300))
    night.lose(seconds=200)
    assert night.tainted() == {"gpu-3"}


def test_replicas_are_replaced_first_and_jobs_are_advised():
    world = ServedWorld({"repair": REBOOT | {"enabled": True}}, replicas=3, nodes=2)
    world.fleet.runs_jobs, rank = True, world.join(5)
    world.fail(7, "gpu-lost")
    world.wait(120)
    assert (world.least, world.gpus_served()) == (3, [10, 11, 12])
    assert "gpuwarden.dev/move-advised" in world.manifests[rank.uid]["metadata"]["annotations"]
    assert world.is_running(rank) and not world.stored["job"]
    world.finish_pod(rank, 75)
    world.wait(15)
    assert len(world.stored["job"]) == 1


def test_evict_after_moves_what_would_stay():
    night = Night(faults={"reboot-pending": {"evictAfter": "1h"}})
    pod = night.run(0)
    night.lose(seconds=HOUR + 60)
    assert night.evicted_after(pod) >= HOUR - 1 and night.jobs() == ["reboot"]


def test_resets_that_fail_end_in_a_reboot():
    night = Night({"attempts": 1})
    night.fail(3)
    night.reset(3, succeeded=False, cures=False)
    night.wait(15)
    assert (night.jobs(), night.needs()) == (["reset", "reboot"], [])
    night.finish()
    night.boot("node-0")
    night.wait(400)
    assert night.tainted() == set()


def test_a_pod_that_dies_with_its_node_starts_no_second_reboot():
    night = Night().lose()
    night.silent.add("node-0")
    night.finish(succeeded=False)
    night.wait(1200)
    night.restart_controller()
    night.boot("node-0")
    night.wait(400)
    assert (night.jobs(), night.tainted(), night.needs()) == (["reboot"], set(), [])


@pytest.mark.parametrize(
    ("run", "silent", "after", "said"),
    [
        (JobRun(True), True, HOUR, "has not come back"),
        (JobRun(False, "ImagePullBackOff", hopeless=True), False, 600, "ImagePullBackOff"),
    ],
)
def test_a_node_that_does_not_boot_gives_back_the_budget_and_asks_a_person(
    run, silent, after, said
):
    night = Night()
    night.pods_do(run)
    night.lose()
    night.silent |= {"node-0"} if silent else set()
    night.wait(after - 60)
    assert night.needs() == []
    night.wait(120)
    assert night.needs() == ["reboot"] and said in night.status(3).message
    assert night.fleet.budgets.used(Budget.REPAIRS, night.now) == 0
    night.collect_jobs()
    night.wait(24 * HOUR, beat=800)
    assert (night.jobs(), len(night.tainted())) == (["reboot"], 8)
    night.boot("node-0")
    night.wait(400)
    assert (night.tainted(), night.needs()) == (set(), [])


def test_a_gpu_that_recovers_calls_the_reboot_off_only_before_its_job():
    early, late = Night(), Night().lose()
    early.run(0)
    early.lose()
    late.finish()
    for night in (early, late):
        night.heal(3)
        night.wait(900)
    assert (early.tainted(), early.jobs(), len(late.tainted())) == (set(), [], 8)


def test_two_reboots_that_cure_nothing_are_the_last():
    night = Night().lose()
    for _ in range(2):
        night.finish()
        night.boot("node-0", cures=False)
        night.wait(1000)
    night.wait(HOUR)
    assert (night.jobs(), night.needs(), night.tainted()) == (
        ["reboot"] * 2,
        ["replace"],
        {"gpu-3"},
    )


def test_a_node_is_rebooted_three_times_a_week_at_most():
    night = Night()
    for gpu in range(3):
        night.lose(gpu).finish()
        night.boot("node-0")
        night.wait(25 * HOUR, beat=800)
    night.lose(3)
    assert (night.jobs(), night.needs(), night.tainted()) == (["reboot"] * 3, ["reboot"], {"gpu-3"})


def test_a_common_cause_reboots_no_fleet():
    at_once, one_by_one = Night(nodes=6), Night(nodes=6)
    for node in range(6):
        at_once.raise_fault(10 * node, "gpu-lost")
        one_by_one.lose(10 * node)
        if one_by_one.running():
            one_by_one.finish()
            one_by_one.boot(f"node-{node}")
    at_once.wait(600)
    assert (at_once.jobs(), at_once.tainted()) == ([], {"gpu-0"})
    assert "common cause" in at_once.status(0).message and at_once.needs() == ["reboot"]
    assert one_by_one.jobs() == ["reboot"] * 2


def test_reboots_take_turns_under_the_budget_for_repairs():
    night = Night(nodes=2, budget={"repairs": 1}).lose(3).lose(13)
    assert night.jobs() == ["reboot"]
    night.finish()
    night.boot("node-0")
    night.wait(15)
    assert night.jobs() == ["reboot"] * 2


@pytest.mark.parametrize("how", ["a GPU", "the node", "unplanned"])
def test_none_happens_under_a_hold(how):
    night = Night()
    pod = night.run(0)
    night.lose()
    if how == "the node":
        night.maintain("node-0", effect="NoSchedule")
    else:
        hold = night.hold(6, "NoSchedule", expires_at=night.now + timedelta(hours=1))
    if how == "unplanned":
        night.restart_controller()
    night.end_pod(pod)
    night.wait(1800)
    assert (night.jobs(), night.needs()) == ([], ["reboot"])
    if how != "the node":
        assert hold.id in night.status(3).message
        night.wait(1900)
        assert night.jobs() == ["reboot"]


def test_a_release_of_a_neighbour_stops_it():
    night = Night()
    pod = night.run(0)
    night.lose()
    night.release(5)
    night.end_pod(pod)
    night.wait(900)
    assert (night.jobs(), night.tainted(), night.needs()) == ([], {"gpu-3"}, ["reboot"])


def test_it_waits_while_it_cannot_see_the_claims_or_a_device_that_is_not_fenced():
    blind, extra = Night(), Night()
    blind.fleet.behind = frozenset({kinds.CLAIM})
    devices = extra.stored["slice"]["node-0"].devices
    extra.publish("node-0", [*devices, facts.Published("gpu-8", "GPU-0008", "pci-8")])
    for night in (blind, extra):
        night.lose(seconds=120)
        assert night.jobs() == [] and night.effects(0) == FENCED


def test_a_fault_of_the_whole_node_has_one_leader():
    night = Night()
    for gpu in range(8):
        night.raise_fault(gpu, "reboot-pending")
    night.wait(60)
    assert (night.jobs(), night.needs()) == (["reboot"], [])


def test_a_node_that_is_not_empty_after_a_day_asks_a_person():
    night = Night()
    night.run(0)
    night.lose().freeze(24 * HOUR)
    night.wait(30)
    assert (night.jobs(), night.needs()) == ([], ["reboot"])
