"""Keeps a GPU's latest incidents in its status. `history.py` copies them to the card's history."""

from gpuwarden.faults import Action, FaultKind, Remedy, fault_class, severity_rank
from gpuwarden.policy import NodePolicy
from gpuwarden.resources.history import MAX_JOBS, Incident, Repeat
from gpuwarden.resources.quarantine import Hold, OpenFault, Phase
from gpuwarden.text import clip
from gpuwarden_controller.cluster.budgets import UNPROVEN, Budget
from gpuwarden_controller.planning.causes.demands import CHECKUP_CAUSE, Demand, is_strike
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.recovery import open_episode
from gpuwarden_controller.planning.remedies.repair import remedy_for

# Enough to outlast a spell in which the history can't be written.
_KEPT = 8
# These only fence, yet point at the card itself.
_WEAR = (
    FaultKind.DIAGNOSTIC_FAILED,
    FaultKind.ECC_STORM,
    FaultKind.ECC_UNRESET,
    FaultKind.GPU_UNRESPONSIVE,
    FaultKind.LINK_DEGRADED,
    FaultKind.RESET_PENDING,
)
ASKED_FOR = (Remedy.RESET, Remedy.REBOOT)


def open_incident(draft: Draft) -> Incident | None:
    last = draft.status.incidents[-1:]
    return last[0] if last and last[0].ended_at is None else None


def note_incident(draft: Draft, demands: list[Demand], holds: list[Hold]) -> None:
    status, old = draft.status, open_incident(draft)
    if status.last_release != draft.before.last_release:
        status.cleared_at = draft.now
    trouble = [
        demand for demand in demands if not (demand.cause == CHECKUP_CAUSE or demand.maintenance)
    ]
    if not (old or trouble):
        return
    incident = old.model_copy() if old else _begin(draft, trouble[0])
    status.incidents = (*status.incidents[: -1 if old else None], incident)[-_KEPT:]
    if trouble:
        _describe(draft, incident, trouble, is_new=old is None)
        incident.repeat = _repeat(draft, incident, holds)
        _count_remedies(draft, incident, is_new=old is None)
    elif not _is_out_for_itself(draft):
        _end(draft, incident)


def _is_out_for_itself(draft: Draft) -> bool:
    """A fence for a check-up or for maintenance says nothing of the card."""
    status = draft.status
    if status.fence and status.fence.budget == Budget.MAINTENANCE:
        return bool(open_episode(draft) or status.needs_person or status.holds)
    return status.fence is not None and status.fence.budget != UNPROVEN


def _begin(draft: Draft, worst: Demand) -> Incident:
    # A quarantine that an earlier release made may have been fenced for a while.
    before = draft.before
    fence = None if before.incidents or before.checkup or before.maintenance else before.fence
    return Incident(
        started_at=fence.since if fence else draft.now,
        node=draft.status.node,
        fault=worst.name,
        message=clip(worst.reason, 256),
        observed=True,
    )


def _describe(draft: Draft, incident: Incident, trouble: list[Demand], is_new: bool) -> None:
    status = draft.status
    for fault in status.faults[:1]:
        if is_new or severity_rank(fault.kind) < severity_rank(incident.fault):
            incident.fault, incident.fault_id = fault.kind, fault.id
            incident.message, incident.evidence = fault.message, fault.evidence
    xids = {*incident.xids, *(xid for fault in status.faults for xid in fault.xids)}
    incident.xids = tuple(sorted(xids))[:16]
    incident.observed &= draft.observing and status.fence is None
    would_evict = draft.observing and any(demand.evicts for demand in trouble)
    incident.evicts |= status.countdown is not None or would_evict
    if status.blocked:
        incident.blocked_by = status.blocked.budget
    # In observe mode new jobs keep landing on the GPU, where a fence would have kept them off.
    if is_new or not (incident.observed or status.repair):
        known = {entry.uid: entry.job.name for entry in status.job_pods}
        jobs = (f"{pod.namespace}/{known.get(pod.uid, pod.name)}" for pod in status.pods)
        incident.jobs = tuple(dict.fromkeys([*incident.jobs, *jobs]))[:MAX_JOBS]


def _repeat(draft: Draft, incident: Incident, holds: list[Hold]) -> Repeat | None:
    status = draft.status
    if incident.repeat is Repeat.HARDWARE or any(_blames_card(draft, f) for f in status.faults):
        return Repeat.HARDWARE
    countdown = status.countdown
    if countdown and countdown.spent and fault_class(countdown.value).thermal:
        return Repeat.HEAT
    return incident.repeat or (Repeat.ALERT if any(hold.alert for hold in holds) else None)


def _blames_card(draft: Draft, fault: OpenFault) -> bool:
    """A fault that only fences may be the node's doing, or a broken neighbour's."""
    if is_strike(draft, fault):
        return True
    report, own = draft.view.report, draft.view.gpu
    others = [f for gpu in (report.gpus if report else ()) if gpu is not own for f in gpu.faults]
    if fault.kind in (FaultKind.GPU_UNRESPONSIVE, FaultKind.LINK_DEGRADED):
        return not any(other.kind in _WEAR or is_strike(draft, other) for other in others)
    return is_wear(draft.policy, fault.kind)


def is_wear(policy: NodePolicy, kind: str) -> bool:
    """Whether such a fault counts towards `repeats`."""
    action = policy.action_for(kind)
    evicts = action is Action.EVICT and not fault_class(kind).thermal
    return evicts or (action is Action.FENCE and kind in _WEAR)


def _count_remedies(draft: Draft, incident: Incident, is_new: bool) -> None:
    asked_before = remedy_for(draft.before.faults) in ASKED_FOR
    if remedy_for(draft.status.faults) in ASKED_FOR and not (is_new or draft.before.faults):
        incident.relapses += 1
    boot_id = draft.view.report.boot_id if draft.view.report else ""
    if boot_id and boot_id != incident.boot_id:
        if incident.boot_id and (asked_before or incident.relapses):
            incident.reboots, incident.rebooted_at = incident.reboots + 1, draft.now
        incident.boot_id = boot_id


def _end(draft: Draft, incident: Incident) -> None:
    status, identity = draft.status, draft.view.identity
    incident.ended_at, incident.outcome = draft.now, "recovered"
    if identity.retired:
        incident.outcome = "replaced" if identity.replaced else "left"
        if status.phase is Phase.RETIRED and status.since:
            incident.ended_at = max(status.since, incident.started_at)
    elif status.cleared_at and status.cleared_at >= incident.started_at:
        incident.outcome = "released"
