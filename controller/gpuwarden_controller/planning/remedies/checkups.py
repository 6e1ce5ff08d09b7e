"""Takes one GPU through a check-up: fence it, test it, and return it or raise a fault."""

from datetime import timedelta

from gpuwarden.faults import Action, FaultKind
from gpuwarden.names import CHECKUP_JOB_PREFIX, digest
from gpuwarden.resources.checkup import Checkup, CheckupResult
from gpuwarden.resources.quarantine import Fence
from gpuwarden.resources.report import Fault
from gpuwarden.text import clip
from gpuwarden_controller.cluster import dra_driver
from gpuwarden_controller.cluster.budgets import UNPROVEN, Budget
from gpuwarden_controller.cluster.facts import Role
from gpuwarden_controller.planning.causes.demands import CHECKUP_CAUSE, Demand
from gpuwarden_controller.planning.causes.faults import set_faults
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.rules import is_fenced
from gpuwarden_controller.planning.remedies.machine import (
    Outcome,
    follow_job,
    has_begun,
    is_blind,
    note_cut_short,
    owe_diagnostic,
    retry_time,
)

_ROOM_POLL = timedelta(minutes=1)
_LAST = 1000


def advance_checkup(draft: Draft) -> None:
    status, view = draft.status, draft.view
    request = view.quarantine.spec.checkup if view.quarantine else None
    if request and (status.checkup is None or status.checkup.at != request.at):
        status.checkup = Checkup(at=request.at, new=request.new, node=status.node, since=draft.now)
    if view.doubted and status.verdict and not status.verdict.doubted:
        owe_diagnostic(draft, doubted=True)
        status.needs_person = None
        why = "card after card failed its check-up, so the diagnostic's set-up may be at fault"
        draft.ask_for_person("CheckupsPaused", why)
    if status.checkup is None or (status.checkup.result and status.checkup.result.known):
        return
    checkup = status.checkup = status.checkup.model_copy()
    if draft.released:
        _end(draft, checkup, CheckupResult.WAIVED, "a person released it")
        return
    if checkup.result:
        status.needs_person = f"a later release ended its check-up as {checkup.result}"
        return
    if checkup.new:
        owe_diagnostic(draft)
    if is_blind(draft):
        return
    # What the Job found comes first: no later news may throw it away.
    if checkup.job:
        _follow(draft, checkup)
    if checkup.result:
        return
    if _has_other_trouble(draft) and checkup.job and has_begun(draft):
        checkup.cut_short = True
        note_cut_short(draft, "the GPU had other trouble")
    if ending := _reason_to_end(draft, checkup):
        _end(draft, checkup, *ending)
    elif _has_other_trouble(draft) or (draft.observing and not has_begun(draft)):
        checkup.job = None
    elif not (checkup.job or draft.observing):
        _begin_job(draft, checkup)


def fence_for_checkup(draft: Draft) -> list[Demand]:
    """For a GPU with no other demand. This fence takes nothing from the budgets for faults."""
    status, checkup = draft.status, draft.status.checkup
    if checkup is None or checkup.result or _has_other_trouble(draft):
        return []
    if draft.view.identity.devices and not draft.observing:
        old = status.fence or Fence(since=draft.now, value=CHECKUP_CAUSE, budget=UNPROVEN)
        status.fence = old.model_copy(update={"budget": UNPROVEN})
    why = "it is new to this node" if checkup.new else "it is idle, and its turn has come"
    draft.waiting_for = checkup.message
    return [Demand(_LAST, CHECKUP_CAUSE, f"{CHECKUP_CAUSE}: {why}", evict_class=False)]


def _has_other_trouble(draft: Draft) -> bool:
    status, retired = draft.status, draft.view.identity.retired
    repairing = status.repair and status.verdict
    return any(
        (status.faults, status.held, status.needs_person, retired, draft.open_episode, repairing)
    )


def _reason_to_end(draft: Draft, checkup: Checkup) -> tuple[CheckupResult, str] | None:
    view, policy, devices = draft.view, draft.policy, draft.view.identity.devices
    if devices and not any(dra_driver.is_whole_gpu(device.device) for device in devices):
        return CheckupResult.WAIVED, "it is split by MIG, and the diagnostic needs a whole GPU"
    off = not (policy.checkups.enabled and policy.repair.verify and view.runs_jobs)
    if not checkup.new if draft.observing else off:
        return CheckupResult.CALLED_OFF, "check-ups are off for its node"
    if view.identity.replaced:
        return CheckupResult.CALLED_OFF, "it was replaced"
    if checkup.new:
        return None
    if _has_other_trouble(draft):
        return CheckupResult.CALLED_OFF, "it has other trouble"
    if view.pods_waiting or (view.uses and not (checkup.job_seen or view.jobs)):
        return CheckupResult.CALLED_OFF, "it gave way to work"
    return None


def _begin_job(draft: Draft, checkup: Checkup) -> None:
    retry_at = retry_time(checkup.since, checkup.stalls) if checkup.stalls else draft.now
    budgets, view = draft.budgets, draft.view
    only_fenced = is_fenced(draft) and all(rule.role is Role.FENCE for rule in view.rules)
    if draft.now < retry_at:
        draft.plan_again_at(retry_at)
    elif view.uses or draft.has_unfinished_job or not (only_fenced and view.rules):
        checkup.message = "it to be fenced and idle"
    elif budgets.used(Budget.CHECKUPS, draft.now) >= budgets.limit(Budget.CHECKUPS):
        checkup.message = "room in budget.checkups"
        draft.plan_again_at(draft.now + _ROOM_POLL)
    else:
        checkup.job = CHECKUP_JOB_PREFIX + digest(view.key, draft.now.isoformat(), length=12)
        checkup.since, checkup.message = draft.now, "its diagnostic Job"
        checkup.job_seen = checkup.job_started = False
        draft.plan_again_at(draft.now + draft.policy.repair.timeout)


def _follow(draft: Draft, checkup: Checkup) -> None:
    name = str(checkup.job)
    outcome, said = follow_job(draft, checkup)
    if outcome is Outcome.PASSED:
        _end(draft, checkup, CheckupResult.PASSED, "the diagnostic passed")
    elif outcome is Outcome.FAILED:
        kind = FaultKind.DIAGNOSTIC_FAILED.value
        fault = Fault(id=name, kind=kind, since=draft.now, message=clip(said, 256))
        _end(draft, checkup, CheckupResult.FAILED, said)
        set_faults(draft, draft.status.faults, [fault])
    elif outcome in (Outcome.NOT_STARTED, Outcome.CUT_SHORT) and checkup.new:
        checkup.job, checkup.since, checkup.stalls = None, draft.now, checkup.stalls + 1
        checkup.message = f"a diagnostic that can run: {said}"
        draft.record("CheckupNotStarted", said)
    elif outcome in (Outcome.NOT_STARTED, Outcome.CUT_SHORT):
        checkup.cut_short = outcome is Outcome.CUT_SHORT or None
        _end(draft, checkup, CheckupResult.NOT_STARTED, said)


def _end(draft: Draft, checkup: Checkup, result: CheckupResult, message: str) -> None:
    checkup.result, checkup.message, checkup.since = result, message, draft.now
    checkup.job, checkup.stalls = None, 0
    verdict, action = draft.status.verdict, draft.policy.action_for(FaultKind.DIAGNOSTIC_FAILED)
    # The policy has let the card off, and no repair asks for a diagnostic of its own.
    if verdict and not draft.status.repair and (action is Action.NOTE or not verdict.failure):
        draft.status.verdict = None
    warning = result in (CheckupResult.FAILED, CheckupResult.NOT_STARTED)
    draft.record(f"Checkup{result}", message, warning)
