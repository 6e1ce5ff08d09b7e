"""Takes one GPU through a check-up: fence it, test it, and return it or raise a fault."""

from datetime import timedelta

from gpuwarden.faults import FaultKind
from gpuwarden.kube import kinds
from gpuwarden.names import CHECKUP_JOB_PREFIX, digest
from gpuwarden.resources.checkup import Checkup, CheckupResult
from gpuwarden.resources.quarantine import Fence, OpenFault
from gpuwarden.resources.report import Fault
from gpuwarden.text import clip, printable
from gpuwarden_controller.cluster import dra_driver
from gpuwarden_controller.cluster.budgets import UNPROVEN, Budget
from gpuwarden_controller.cluster.facts import Role
from gpuwarden_controller.planning.causes.demands import CHECKUP_CAUSE, Demand
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.recovery import open_episode
from gpuwarden_controller.planning.fencing.rules import is_fenced
from gpuwarden_controller.planning.remedies.machine import (
    Progress,
    follow_job,
    has_unfinished_job,
    retry_time,
)
from gpuwarden_controller.planning.writes import CreateJob, JobKind

_ROOM_POLL = timedelta(minutes=1)
_LAST = 1000


def advance_checkup(draft: Draft) -> None:
    status, view = draft.status, draft.view
    request = view.quarantine.spec.checkup if view.quarantine else None
    if request and (status.checkup is None or status.checkup.at != request.at):
        status.checkup = Checkup(at=request.at, new=request.new, node=status.node, since=draft.now)
    if status.checkup is None or status.checkup.result:
        return
    if view.behind - {kinds.MAINTENANCE} and status.last_release == draft.before.last_release:
        return
    checkup = status.checkup = status.checkup.model_copy()
    if ending := _reason_to_end(draft, checkup):
        _end(draft, checkup, *ending)
    elif _in_other_trouble(draft):
        checkup.job = None
    elif checkup.job or _begin_job(draft, checkup):
        _follow(draft, checkup)


def fence_for_checkup(draft: Draft) -> list[Demand]:
    """For a GPU with no other demand. This fence takes nothing from the budgets for faults."""
    status, checkup = draft.status, draft.status.checkup
    if checkup is None or checkup.result or _in_other_trouble(draft):
        return []
    if draft.view.identity.devices:
        old = status.fence or Fence(since=draft.now, value=CHECKUP_CAUSE, budget=UNPROVEN)
        status.fence = Fence(since=old.since, value=old.value, budget=UNPROVEN)
    why = "it is new to this node" if checkup.new else "it is idle, and its turn has come"
    draft.waiting_for = checkup.message
    return [Demand(_LAST, CHECKUP_CAUSE, f"{CHECKUP_CAUSE}: {why}", evict_class=False)]


def _in_other_trouble(draft: Draft) -> bool:
    status = draft.status
    troubles = (status.faults, status.held, status.needs_person, draft.view.identity.retired)
    return any(troubles) or open_episode(draft) is not None


def _reason_to_end(draft: Draft, checkup: Checkup) -> tuple[CheckupResult, str] | None:
    view, devices = draft.view, draft.view.identity.devices
    if draft.status.last_release != draft.before.last_release:
        return CheckupResult.WAIVED, "a person released it"
    if devices and not any(dra_driver.is_whole_gpu(device.device) for device in devices):
        return CheckupResult.WAIVED, "it is split by MIG, and the diagnostic needs a whole GPU"
    policy = draft.policy
    if draft.observing or not (policy.checkups.enabled and policy.repair.verify and view.runs_jobs):
        return CheckupResult.CALLED_OFF, "check-ups are off for its node"
    if view.identity.replaced:
        return CheckupResult.CALLED_OFF, "it was replaced"
    if checkup.new:
        return None
    if _in_other_trouble(draft):
        return CheckupResult.CALLED_OFF, "it has other trouble"
    if view.pods_waiting or (_has_work(draft) and not (checkup.job_seen or view.jobs)):
        return CheckupResult.CALLED_OFF, "it gave way to work"
    return None


def _has_work(draft: Draft) -> bool:
    return bool(draft.view.uses)


def _begin_job(draft: Draft, checkup: Checkup) -> bool:
    retry_at = retry_time(checkup.since, checkup.stalls) if checkup.stalls else draft.now
    budgets, view = draft.budgets, draft.view
    only_fenced = is_fenced(draft) and all(rule.role is Role.FENCE for rule in view.rules)
    if draft.now < retry_at:
        draft.plan_again_at(retry_at)
    elif _has_work(draft) or has_unfinished_job(draft) or not (only_fenced and view.rules):
        checkup.message = "it to be fenced and idle"
    elif budgets.used(Budget.CHECKUPS, draft.now) >= budgets.limit(Budget.CHECKUPS):
        checkup.message = "room in budget.checkups"
        draft.plan_again_at(draft.now + _ROOM_POLL)
    else:
        checkup.job = CHECKUP_JOB_PREFIX + digest(view.key, draft.now.isoformat(), length=12)
        checkup.since, checkup.message = draft.now, "its diagnostic Job"
        checkup.job_seen = checkup.job_started = False
    return checkup.job is not None


def _follow(draft: Draft, checkup: Checkup) -> None:
    name = str(checkup.job)
    progress, said = follow_job(draft, checkup, name)
    deleted = progress is Progress.FAILED and all(job.name != name for job in draft.view.jobs)
    if progress is Progress.ABSENT:
        draft.job_writes.append(CreateJob(name, JobKind.VERIFY))
    elif progress is Progress.PASSED:
        _end(draft, checkup, CheckupResult.PASSED, "the diagnostic passed")
    elif progress is Progress.FAILED and not deleted:
        _end(draft, checkup, CheckupResult.FAILED, said)
        kind, message = FaultKind.DIAGNOSTIC_FAILED.value, clip(printable(said), 256)
        fault = Fault(id=name, kind=kind, since=draft.now, message=message)
        draft.status.faults = (OpenFault(**dict(fault), seen_at=draft.now),)
        draft.record("FaultRaised", f"{kind}: {message}", fault=fault)
    elif progress is not Progress.RUNNING and not checkup.new:
        _end(draft, checkup, CheckupResult.NOT_STARTED, said)
    elif progress is not Progress.RUNNING:
        checkup.job, checkup.since, checkup.stalls = None, draft.now, checkup.stalls + 1
        checkup.message = printable(f"a diagnostic that can run: {said}")
        draft.record("CheckupNotStarted", said)
        draft.plan_again_at(retry_time(draft.now, checkup.stalls))


def _end(draft: Draft, checkup: Checkup, result: CheckupResult, message: str) -> None:
    checkup.result, checkup.message, checkup.since = result, printable(message), draft.now
    checkup.job, checkup.stalls = None, 0
    warning = result in (CheckupResult.FAILED, CheckupResult.NOT_STARTED)
    draft.record(f"Checkup{result}", message, warning)
