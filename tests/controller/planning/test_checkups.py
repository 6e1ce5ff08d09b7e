from datetime import timedelta

import pytest

from gpuwarden.resources.checkup import CheckupRequest
from gpuwarden_controller.cluster import facts
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import JobRun
from gpuwarden_controller.planning.remedies.checkup_schedule import (
    inputs_of,
    schedule_checkups,
    survey_node,
)
from tests.controller.planning.test_repair import NO_IMAGE, VERIFY, Workshop
from tests.controller.planning.world import FENCED, START, uuid

DAY = 86400


class Clinic(Workshop):
    """Plays the scheduler's writes too."""

    checked = inputs = None

    def __init__(self, repair=False, **policy):
        policy = {"checkups": {"enabled": True, "every": "1d"}} | policy
        super().__init__(VERIFY | {"enabled": repair}, **policy)
        self.schedule()

    def report(self, node):
        super().report(node)
        self.put("report", node, self.stored["report"][node]._replace(checked=self.checked))

    def schedule(self):
        for _ in range(2):
            inputs = inputs_of(self.fleet, "node-0")
            if inputs != self.inputs or self.survey.until <= self.now:
                self.inputs, self.survey = (
                    inputs,
                    survey_node(self.fleet, "node-0", START, self.now),
                )
            schedule = schedule_checkups(self.fleet, [self.survey], self.now)
            for changes in schedule.records.values():
                merged = (self.checked or {}) | (changes or {})
                self.checked = {card: at for card, at in merged.items() if at}
                self.report("node-0")
            for card, new in schedule.requests.items():
                self.edit_spec(int(card[4:]), checkup=CheckupRequest(at=self.now, new=new))
            self.fleet.touch_all()
            self.settle()

    def swap(self, slot, card):
        self.cards["node-0"][slot] = card
        self.publish("node-0")
        self.report("node-0")
        self.schedule()

    def finish_all(self, succeeded=True):
        for job in self.running():
            self.put("job", job.name, job._replace(succeeded=succeeded))
        self.wait(1)
        self.schedule()


def test_switching_check_ups_on_fences_nothing():
    clinic = Clinic()
    assert (len(clinic.checked), clinic.tainted(), clinic.jobs()) == (8, set(), [])


def test_a_swapped_card_stays_fenced_until_it_passes_and_is_no_incident():
    clinic = Clinic(budget={"quarantined": 0})
    clinic.swap(3, 9)
    clinic.wait(300)
    assert (clinic.tainted(), clinic.effects(9), clinic.jobs()) == ({"gpu-3"}, FENCED, ["verify"])
    clinic.finish_all()
    assert (clinic.tainted(), clinic.status(9).incidents) == (set(), ())
    assert uuid(9) in clinic.checked and uuid(3) not in clinic.checked
    clinic.wait(3600)
    clinic.schedule()
    assert (clinic.status(9), clinic.jobs()) == (None, ["verify"])


def test_every_card_of_a_new_node_is_fenced_and_tested_within_the_budget():
    clinic = Clinic()
    clinic.checked = None
    clinic.put("node", "node-0", facts.Node({}, created=START + timedelta(seconds=1)))
    clinic.wait(5)
    clinic.schedule()
    for left in (8, 6, 4, 2):
        assert (len(clinic.tainted()), len(clinic.running())) == (left, 2)
        clinic.finish_all()
    assert clinic.tainted() == set()


def test_idle_gpus_take_turns_and_busy_ones_are_left_alone():
    clinic = Clinic(budget={"checkups": 1})
    for gpu in range(6):
        clinic.run(gpu)
    clinic.wait(DAY, beat=DAY)
    clinic.schedule()
    assert clinic.tainted() == {"gpu-6"}
    assert clinic.fleet.budgets.used(Budget.REPAIRS, clinic.now) == 0
    clinic.finish_all()
    assert clinic.tainted() == {"gpu-7"}
    clinic.finish_all()
    assert (clinic.tainted(), clinic.evicted) == (set(), [])


def test_a_turn_comes_between_two_reports_and_when_a_job_ends():
    clinic = Clinic(checkups={"enabled": True, "every": "1m"})
    pods = [clinic.run(gpu) for gpu in range(7)]
    clinic.schedule()
    clinic.advance(clinic.now + timedelta(minutes=1))
    clinic.schedule()
    assert clinic.tainted() == {"gpu-7"}
    clinic.end_pod(pods[2])
    clinic.schedule()
    assert clinic.tainted() == {"gpu-2", "gpu-7"}


def test_a_check_up_gives_way_to_waiting_pods_but_a_new_card_stays_fenced():
    clinic = Clinic()
    clinic.swap(7, 9)
    clinic.wait(DAY, beat=DAY)
    clinic.release(9)
    clinic.collect_jobs()
    clinic.schedule()
    assert clinic.tainted() == {"gpu-0", "gpu-1"}
    clinic.fleet.pods_waiting = True
    clinic.swap(6, 8)
    clinic.collect_jobs()
    clinic.schedule()
    assert clinic.tainted() == {"gpu-6"}


def test_a_job_that_lands_just_before_the_fence_keeps_its_gpu():
    clinic = Clinic()
    clinic.run(0)
    clinic.edit_spec(0, checkup=CheckupRequest(at=clinic.now))
    clinic.wait(60)
    assert (clinic.tainted(), clinic.jobs(), clinic.evicted) == (set(), [], [])


@pytest.mark.parametrize("repair", [False, True])
def test_a_failure_is_a_fault_that_a_clean_reading_does_not_clear(repair):
    clinic = Clinic(repair)
    clinic.pods_do(JobRun(True, "DCGM failed memory: bad bits", passed=False))
    clinic.swap(3, 9)
    clinic.finish_all(succeeded=True)
    (fault,) = clinic.status(9).faults
    assert (fault.kind, "memory: bad bits" in fault.message) == ("diagnostic-failed", True)
    assert clinic.status(9).incidents[-1].repeat == "hardware"
    if repair:
        clinic.pods_do(JobRun(True))
        clinic.reset(9)
        clinic.finish()
    clinic.wait(1000)
    assert clinic.effects(9) == ([] if repair else FENCED)


def test_a_diagnostic_that_cant_start_keeps_a_new_card_out_and_pauses_the_schedule():
    clinic = Clinic()
    clinic.pods_do(NO_IMAGE)
    clinic.wait(DAY, beat=DAY)
    clinic.schedule()
    clinic.collect_jobs()
    clinic.wait(60)
    clinic.schedule()
    assert (clinic.tainted(), len(clinic.jobs())) == (set(), 2)
    clinic.swap(7, 9)
    clinic.collect_jobs()
    clinic.wait(5)
    assert (clinic.tainted(), clinic.status(9).faults) == ({"gpu-7"}, ())
    assert "no such image" in clinic.status(9).message


@pytest.mark.parametrize("policy", [{"mode": "observe"}, {"checkups": {"enabled": False}}])
def test_switching_off_returns_an_unproven_card(policy):
    clinic = Clinic()
    clinic.swap(3, 9)
    clinic.set_policy({"repair": VERIFY, "checkups": {"enabled": True}} | policy)
    clinic.collect_jobs()
    assert clinic.tainted() == set()
