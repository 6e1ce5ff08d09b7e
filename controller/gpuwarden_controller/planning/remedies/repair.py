"""Resets a drained GPU and proves it healthy, a step at a time.

    Detaching -> Resetting -> Reading -> Verifying -> Succeeded
    any step -> Failed -> Detaching, while attempts remain

A Job that never started says nothing about the GPU. It costs no attempt, and is tried again.
A step is stored before its Job is made, and the Job's name comes from what was stored.
"""

from collections.abc import Callable
from datetime import timedelta

from gpuwarden.faults import Remedy, fault_class
from gpuwarden.kube import kinds
from gpuwarden.names import digest
from gpuwarden.resources.quarantine import QuarantineStatus, Repair, RepairStep, Stall
from gpuwarden.resources.report import Fault
from gpuwarden.text import counted, printable
from gpuwarden.units import format_duration, format_time
from gpuwarden_controller.cluster.facts import Role
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.rules import is_fenced
from gpuwarden_controller.planning.remedies.machine import (
    POLL,
    Progress,
    follow_job,
    has_unfinished_job,
    retry_time,
)
from gpuwarden_controller.planning.writes import CreateJob, DeleteJob, JobKind

_JOB_OF_STEP = {RepairStep.RESETTING: JobKind.RESET, RepairStep.VERIFYING: JobKind.VERIFY}


def remedy_for(faults: tuple[Fault, ...]) -> Remedy | None:
    """The most that any of these faults needs."""
    order = list(Remedy)
    needs = [fault_class(fault.kind).remedy for fault in faults]
    needs += [Remedy(fault.remedy) for fault in faults if fault.remedy in order]
    return max(needs, key=order.index, default=None)


def beyond_repair(draft: Draft) -> str | None:
    """Why resets are over for a GPU that a reset might have cured."""
    repair, gpu, policy = draft.status.repair, draft.view.gpu, draft.policy.repair
    if not policy.enabled:
        return None
    failed = repair and repair.step is RepairStep.FAILED and not repair.stall
    if repair and failed and repair.attempt >= policy.attempts:
        return f"{counted(repair.attempt, 'repair attempt')} failed ({repair.message})"
    if gpu and not gpu.resets_alone:
        return "a reset of this GPU could disturb its neighbours"
    return None


def current_job_name(status: QuarantineStatus) -> str | None:
    """Of the repair or, as the two never overlap, of the check-up."""
    return _job_name(status.repair) or (status.checkup.job if status.checkup else None)


def _job_name(repair: Repair | None) -> str | None:
    kind = repair and _JOB_OF_STEP.get(repair.step)
    return f"gpuwarden-{kind}-{repair.id}" if repair and kind else None


def advance_repair(draft: Draft) -> None:
    enabled = draft.policy.repair.enabled and draft.view.runs_jobs and not draft.observing
    if draft.status.fence is None or not (enabled or has_unfinished_job(draft)):
        draft.status.repair = None
    if draft.status.fence and draft.policy.repair.enabled and not draft.view.runs_jobs:
        draft.waiting_for = draft.waiting_for or "a controller that has --repair-namespace"
    if draft.view.behind & {kinds.CLAIM, kinds.JOB}:
        return
    # One change can end several steps, and a second plan must find nothing left to do.
    seen: Repair | bool | None = False
    while enabled and draft.status.fence and seen != draft.status.repair:
        seen = draft.status.repair
        if seen is None:
            _begin(draft, None)
        else:
            # The steps edit a copy, as `seen` may be the cache's own.
            draft.status.repair = seen.model_copy()
            step = _interrupt if draft.view.identity.retired else _STEPS[seen.step]
            step(draft, draft.status.repair)
    repair = draft.status.repair
    if enabled and repair:
        draft.plan_again_at(repair.since + draft.policy.repair.timeout)
    wanted = current_job_name(draft.status)
    for job in draft.view.jobs:
        if job.name != wanted and job.succeeded is None and not job.deleting:
            draft.job_writes.append(DeleteJob(job))


def _enter(draft: Draft, repair: Repair, step: RepairStep, message: str) -> None:
    _move(draft, repair, step, message)
    if step not in (RepairStep.DETACHING, *_JOB_OF_STEP):
        repair.stall = None
    failed = step is RepairStep.FAILED
    draft.record(f"Repair{step}", f"attempt {repair.attempt}: {message}", warning=failed)


def _move(draft: Draft, repair: Repair, step: RepairStep, message: str) -> None:
    repair.step, repair.since, repair.message = step, draft.now, printable(message)
    repair.job_seen = repair.job_started = False


def _stall(draft: Draft, repair: Repair, what: str) -> None:
    count = repair.stall.count + 1 if repair.stall else 1
    repair.stall = Stall(step=repair.step, count=count)
    if repair.step is RepairStep.RESETTING:
        repair.attempt -= 1
    else:
        repair.diagnostics -= 1
    message = f"{what}; the next try is at {format_time(retry_time(draft.now, count))}"
    _move(draft, repair, RepairStep.FAILED, message)
    draft.record("RepairNotStarted", message)


def _fail(draft: Draft, repair: Repair, message: str) -> None:
    repair.faults = _open_ids(draft)
    _enter(draft, repair, RepairStep.FAILED, message)


def _open_ids(draft: Draft) -> tuple[str, ...]:
    return tuple(fault.id for fault in draft.status.faults)


def _timed_out(draft: Draft, repair: Repair) -> bool:
    return draft.now >= repair.since + draft.policy.repair.timeout


def _fail_as_late(draft: Draft, repair: Repair, what: str) -> None:
    _fail(draft, repair, f"{what} within {format_duration(draft.policy.repair.timeout)}")


def _may_reset(draft: Draft, repair: Repair | None) -> bool:
    status, gpu = draft.status, draft.fresh_gpu
    remedy = remedy_for(status.faults)
    # With no fault open, a later attempt is there because a verification failed.
    curable = remedy is Remedy.RESET or (remedy is None and bool(repair and not repair.faults))
    idle = not draft.view.uses and is_fenced(draft) and not draft.view.identity.contested
    return bool(
        curable and idle and gpu and gpu.resets_alone and not (status.held or status.needs_person)
    )


def _begin(draft: Draft, last: Repair | None) -> None:
    if not _may_reset(draft, last) or has_unfinished_job(draft):
        return
    if not draft.budgets.admits_repair(draft.view.key, draft.status.node):
        draft.waiting_for = "another repair to finish"
        draft.plan_again_at(draft.now + POLL)
        return
    attempt = last.attempt + 1 if last else 1
    id_ = digest(draft.view.key, draft.now.isoformat(), str(attempt), length=12)
    repair = Repair(step=RepairStep.DETACHING, since=draft.now, attempt=attempt, id=id_)
    if last:
        repair.stall, repair.diagnostics = last.stall, last.diagnostics
    draft.status.repair, repair.faults = repair, _open_ids(draft)
    _enter(draft, repair, RepairStep.DETACHING, "asking the probe to let go of the GPU")


def _call_off(draft: Draft, repair: Repair) -> None:
    """Nothing was done to the GPU, so the attempt is not counted."""
    repair.attempt -= 1
    repair.diagnostics -= repair.step is RepairStep.VERIFYING
    _enter(draft, repair, RepairStep.FAILED, "called off before its Job began")


def _interrupt(draft: Draft, repair: Repair) -> None:
    """The GPU has left. Its attempts so far still count if it comes back."""
    if repair.step is RepairStep.DETACHING:
        _call_off(draft, repair)
    elif repair.step not in (RepairStep.FAILED, RepairStep.SUCCEEDED):
        _fail(draft, repair, str(draft.view.identity.retired))


def _detaching(draft: Draft, repair: Repair) -> None:
    gpu = draft.fresh_gpu
    if not _may_reset(draft, repair):
        _call_off(draft, repair)
    elif gpu and gpu.detached_for == repair.id:
        _enter(draft, repair, RepairStep.RESETTING, "running the reset Job")
    elif _timed_out(draft, repair):
        _fail_as_late(draft, repair, "the probe did not detach")


def _follow_job(draft: Draft, repair: Repair, may_start: bool) -> bool:
    """Start this step's Job once, and fail the attempt if it does. True when it has succeeded."""
    name = str(_job_name(repair))
    progress, said = follow_job(draft, repair, name)
    if progress is Progress.NOT_STARTED:
        _stall(draft, repair, said)
    elif progress is Progress.FAILED:
        _fail(draft, repair, said)
    elif progress is Progress.ABSENT and may_start:
        draft.job_writes.append(CreateJob(name, _JOB_OF_STEP[repair.step]))
    return progress is Progress.PASSED


def _job_began(draft: Draft, repair: Repair) -> bool:
    return repair.job_seen or any(job.name == _job_name(repair) for job in draft.view.jobs)


def _resetting(draft: Draft, repair: Repair) -> None:
    if not _job_began(draft, repair) and not _may_reset(draft, repair):
        _call_off(draft, repair)
    elif _follow_job(draft, repair, may_start=True):
        _enter(draft, repair, RepairStep.READING, "the reset Job succeeded; reading the GPU again")


def _reading(draft: Draft, repair: Repair) -> None:
    gpu, faults = draft.fresh_gpu, draft.status.faults
    back = draft.read_since(repair.since) and gpu is not None and gpu.detached_for is None
    # The probe needs one round of its slow queries before a fault that stays means anything.
    settled = draft.read_since(repair.since + draft.policy.probe.slow_interval)
    if back and not faults:
        _verify(draft, repair)
    elif back and settled:
        _fail(draft, repair, f"{faults[0].kind} is open after the reset")
    elif _timed_out(draft, repair):
        _fail_as_late(draft, repair, "the GPU did not read clean")


def _verify(draft: Draft, repair: Repair) -> None:
    if draft.policy.repair.verify is None:
        _enter(draft, repair, RepairStep.SUCCEEDED, "the GPU reads clean")
    elif repair.diagnostics > draft.policy.repair.attempts:
        # One for each attempt, and one for after a reboot.
        why = f"it was in trouble again after each of {counted(repair.diagnostics, 'diagnostic')}"
        draft.status.needs_person = why
        _fail(draft, repair, why)
    else:
        repair.diagnostics += 1
        _enter(draft, repair, RepairStep.VERIFYING, "running the diagnostic Job")


def _verifying(draft: Draft, repair: Repair) -> None:
    # Where the scheduler drops tolerations, a NoExecute rule would evict the diagnostic itself.
    clear = all(rule.role is Role.FENCE for rule in draft.view.rules)
    if draft.status.faults:
        _fail(draft, repair, f"{draft.status.faults[0].kind} came back")
    elif draft.policy.repair.verify is None:
        _verify(draft, repair)
    elif draft.status.held and not _job_began(draft, repair):
        _call_off(draft, repair)
    elif _follow_job(draft, repair, may_start=clear and is_fenced(draft)):
        _enter(draft, repair, RepairStep.SUCCEEDED, "the diagnostic Job succeeded")


def _succeeded(draft: Draft, repair: Repair) -> None:
    if draft.status.faults:
        _fail(draft, repair, f"{draft.status.faults[0].kind} came back")


def _failed(draft: Draft, repair: Repair) -> None:
    attempts, status, stall = draft.policy.repair.attempts, draft.status, repair.stall
    if stall and stall.step is RepairStep.RESETTING and repair.faults and not status.faults:
        stall = repair.stall = None
    awaits_diagnostic = stall is not None and stall.step is RepairStep.VERIFYING
    if stall:
        draft.waiting_for = f"a repair that can run: {repair.message}"
        draft.plan_again_at(retry_time(repair.since, stall.count))
    if has_unfinished_job(draft):
        # A Job that can't even be deleted is stuck in the driver, and another would be too.
        if _timed_out(draft, repair) and not stall:
            repair.attempt = max(attempts, repair.attempt)
    elif awaits_diagnostic and status.faults:
        _fail(draft, repair, f"{status.faults[0].kind} came back")
    elif status.needs_person or (stall and draft.now < retry_time(repair.since, stall.count)):
        return
    elif awaits_diagnostic or (repair.faults and not status.faults):
        # What the attempt left open may have cleared some other way, such as a reboot.
        if not status.held and draft.budgets.admits_repair(draft.view.key, status.node):
            repair.id = digest(repair.id, length=12)
            _verify(draft, repair)
        else:
            draft.plan_again_at(draft.now + POLL)
    elif repair.attempt < attempts:
        if draft.read_since(repair.since + timedelta.resolution):
            _begin(draft, repair)
    elif not status.faults:
        draft.status.needs_person = beyond_repair(draft)


_STEPS: dict[RepairStep, Callable[[Draft, Repair], None]] = {
    RepairStep.DETACHING: _detaching,
    RepairStep.RESETTING: _resetting,
    RepairStep.READING: _reading,
    RepairStep.VERIFYING: _verifying,
    RepairStep.SUCCEEDED: _succeeded,
    RepairStep.FAILED: _failed,
}
