from datetime import timedelta

import pytest

from gpuwarden.names import CHECKPOINT_BY_ANNOTATION as BY
from gpuwarden.names import EVICT_WITH_JOB_ANNOTATION
from gpuwarden.names import MOVE_ADVISED_ANNOTATION as MOVE
from gpuwarden.resources.job import JobRef
from gpuwarden_controller.cluster.pods.jobs import Member, Owner
from gpuwarden_controller.planning.moves.jobs import plan_job
from tests.controller.planning.world import World, tolerating

JOB = JobRef(namespace="default", kind="Job", name="train")
OWNER = Owner("batch/v1", "Job", "train", "uid")


class Ranks(World):
    """Rank N runs on GPU N, and ranks 1 and 2 ask to go with the job."""

    def __init__(self, grace=60, policy=None):
        super().__init__({"budget": {"evictions": 8}} | (policy or {}))
        self.members, self.refs, self.taken, self.events = {}, {}, [], set()
        for rank in range(4):
            self.join(rank, grace, follows=rank in (1, 2))
        self.wait(10)

    def join(self, rank, grace=60, follows=False):
        ref = self.refs[rank] = self.run(rank, tolerating(grace), name=f"rank-{rank}")
        self.pods[ref.uid] = self.pods[ref.uid]._replace(job=JOB)
        asked = {EVICT_WITH_JOB_ANNOTATION: "true"} if follows else {}
        created = self.now.replace(microsecond=0)
        self.members[rank] = Member(ref.name, ref.uid, created, True, False, None, asked, OWNER)

    def end(self, rank, **state):
        """With no state, the pod vanishes."""
        self.end_pod(self.refs[rank])
        old = self.members.pop(rank)
        if state:
            self.members[rank] = old._replace(working=False, **state)
        self.settle()

    def tell(self):
        for rank in [r for r, ref in self.refs.items() if self.evicted_after(ref) is not None]:
            self.members.pop(rank, None)
        pods = list(self.members.values())
        plan = plan_job(JOB, self.fleet.statuses_with(JOB), pods, self.now)
        for pod, changes in plan.annotate:
            kept = {key: value for key, value in (pod.annotations | changes).items() if value}
            self.members[int(pod.name[-1])] = pod._replace(annotations=kept)
        self.taken = [int(pod.name[-1]) for pod, _ in plan.evict]
        self.events |= {plan.event} - {None}
        return plan

    def showing(self, key=BY):
        self.tell()
        shown = {r: pod.annotations.get(key) for r, pod in self.members.items() if pod.working}
        return {rank: value for rank, value in shown.items() if value}

    def evict_at(self, rank):
        return self.pods[self.refs[rank].uid].notice.evict_at


def test_every_pod_shows_the_earliest_deadline_until_its_gpu_recovers():
    job = Ranks()
    job.fail(3)
    job.wait(20)
    job.fail(0)
    assert job.showing() == dict.fromkeys(range(4), job.evict_at(3))
    assert not job.tell().annotate
    job.heal(3)
    assert job.showing() == dict.fromkeys(range(4), job.evict_at(0))
    job.heal(0)
    assert (job.showing(), job.showing(MOVE), job.taken, job.tell().wake_at) == ({}, {}, [], None)


def test_a_pod_that_joins_is_told_too_and_the_owner_hears_once():
    job = Ranks()
    job.fail(3)
    assert job.tell().wake_at <= job.now + timedelta(seconds=10)
    job.join(4)
    assert set(job.showing()) == {0, 1, 2, 3, 4}
    assert [(event.owner, event.reason) for event in job.events] == [(OWNER, "GPUJobWarned")]


def test_a_fenced_gpu_brings_advice_with_no_deadline_and_evicts_nobody():
    job = Ranks()
    job.fail(3, "power-brake")
    assert (job.showing(), set(job.showing(MOVE))) == ({}, {0, 1, 2, 3})
    assert "node-0/gpu-3 (power-brake)" in job.showing(MOVE)[0]
    job.end(3, finished=True, lost_at=job.now)
    assert (job.showing(MOVE), job.taken) == ({}, [])


@pytest.mark.parametrize("grace", [0, 60])
def test_only_those_who_asked_go_with_an_evicted_pod_even_after_a_failover(grace):
    job = Ranks(grace)
    job.fail(3)
    if grace:
        job.wait(grace - 1)
        job.tell()
        assert job.taken == []
    job.wait(10)
    job.restart_controller()
    job.settle()
    assert (job.showing(), job.taken) == ({}, [1, 2])


@pytest.mark.parametrize(
    ("how", "taken"), [("fails", [1, 2]), ("succeeds", []), ("is deleted", []), ("recovers", [])]
)
def test_peers_go_early_only_if_the_warned_pod_fails(how, taken):
    job = Ranks()
    job.fail(3)
    job.tell()
    job.wait(5)
    if how == "recovers":
        job.heal(3)
    ends = {"succeeds": {"finished": True}, "is deleted": {}}
    job.end(3, **ends.get(how, {"finished": True, "lost_at": job.now}))
    job.wait(120)
    assert (job.showing(), job.taken) == ({}, taken)


def test_the_jobs_next_run_is_neither_warned_nor_evicted_for_the_last():
    job = Ranks()
    job.fail(3)
    job.wait(5)
    job.members[3] = job.members[3]._replace(working=False, lost_at=job.now.replace(microsecond=0))
    job.end(1)
    job.join(1, follows=True)
    assert (set(job.showing()), job.taken) == ({0, 2}, [2])


def test_observe_mode_tells_no_job_and_stops_evictions_that_were_due():
    job = Ranks()
    job.fail(3)
    job.wait(70)
    job.fail(0)
    assert job.showing() and job.taken
    job.set_policy({"mode": "observe"})
    assert (job.showing(), job.showing(MOVE), job.taken) == ({}, {}, [])


def test_a_pod_that_left_is_forgotten_in_time():
    job = Ranks()
    job.fail(3)
    job.wait(4000, beat=300)
    assert job.status(3).job_pods == ()
