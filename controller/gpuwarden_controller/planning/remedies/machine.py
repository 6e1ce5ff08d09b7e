"""Judges a reset or diagnostic Job. One that never started says nothing about the GPU."""

from datetime import datetime, timedelta
from enum import Enum, auto

from gpuwarden.kube import kinds
from gpuwarden.resources.checkup import Checkup
from gpuwarden.resources.quarantine import Repair, RepairStep
from gpuwarden.text import clip
from gpuwarden.units import format_duration
from gpuwarden_controller.cluster.facts import JobRun
from gpuwarden_controller.planning.draft import Draft

POLL = timedelta(seconds=2)
_FIRST_RETRY, _LONGEST_RETRY = timedelta(seconds=10), timedelta(minutes=15)
_MAX_REASON = 400


class Progress(Enum):
    ABSENT = auto()
    RUNNING = auto()
    PASSED = auto()
    FAILED = auto()
    NOT_STARTED = auto()


def follow_job(draft: Draft, step: Repair | Checkup, name: str) -> tuple[Progress, str]:
    """Notes in `step` what has been seen of the Job. Gives words for one that went wrong."""
    job = next((job for job in draft.view.jobs if job.name == name), None)
    run = draft.view.job_run or (JobRun(True) if job else JobRun(False, "there is no such Job"))
    # A diagnostic's own report outranks its exit code.
    passed = job and job.succeeded if run.passed is None else run.passed
    if passed and not run.hopeless:
        return Progress.PASSED, ""
    step.job_started |= run.started
    timeout = draft.policy.repair.timeout
    draft.plan_again_at(step.since + timeout)
    late = draft.now >= step.since + timeout
    ended = job.succeeded is not None if job else step.job_seen
    if run.hopeless or (not step.job_started and (ended or late)):
        return Progress.NOT_STARTED, f"Job {name} did not start ({clip(run.detail, _MAX_REASON)})"
    if job and ended:
        said = run.detail if run.started and run.detail else job.message
        return Progress.FAILED, f"Job {name} failed: {clip(said, _MAX_REASON)}"
    if ended:
        return Progress.FAILED, f"Job {name} was deleted"
    if late:
        return Progress.FAILED, f"Job {name} did not finish within {format_duration(timeout)}"
    if job and not step.job_started:
        draft.plan_again_at(draft.now + POLL)
    step.job_seen = job is not None
    return Progress.RUNNING if job else Progress.ABSENT, ""


def has_unfinished_job(draft: Draft) -> bool:
    """Then the GPU may be in the middle of a reset. A deleted Job lasts as long as its pod."""
    repair, checkup = draft.status.repair, draft.before.checkup
    under_way = (repair and repair.step is not RepairStep.SUCCEEDED) or (checkup and checkup.job)
    unseen = kinds.JOB in draft.view.behind and under_way
    return bool(unseen) or any(job.succeeded is None for job in draft.view.jobs)


def retry_time(since: datetime, stalls: int) -> datetime:
    return since + min(_FIRST_RETRY * (1 << min(stalls - 1, 10)), _LONGEST_RETRY)
