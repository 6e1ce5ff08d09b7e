"""Takes in faults, holds and releases, and says what each demands of the GPU."""

from typing import NamedTuple

from gpuwarden.faults import Action, FaultKind, fault_class, severity_rank
from gpuwarden.resources.quarantine import (
    MAINTENANCE_CAUSE,
    Effect,
    Hold,
    MaintenanceHold,
    OpenFault,
    RepairStep,
    Terms,
)
from gpuwarden.resources.report import MAX_FAULTS, Fault
from gpuwarden.units import format_time
from gpuwarden_controller.planning.draft import Draft

HOLD_CAUSE = "manual-hold"
CHECKUP_CAUSE = "check-up"
# No probe would raise these again, so they stay with the card wherever it turns up.
_KEPT_HERE = (FaultKind.MEMORY_FAILED, FaultKind.DIAGNOSTIC_FAILED)
_MAX_ACKNOWLEDGED = 2 * MAX_FAULTS


class Demand(NamedTuple):
    """Sorts most severe first."""

    rank: int
    cause: str
    """The taint's value. Jobs' tolerations may name it, so it is the same for every hold."""
    reason: str
    evict_class: bool
    """It evicts from the start, and counts against that cap."""
    escalated: bool = False
    """A fence that has lasted too long. The GPU still works, so disruption budgets count."""
    force: bool = False
    current: bool = True
    """False if its probe is silent: it keeps what it has, and gains nothing."""
    alert: str = ""
    maintenance: str = ""
    """The id of the maintenance hold. Its room was granted when that was accepted."""

    @property
    def name(self) -> str:
        """The cause, as people are shown it."""
        return self.alert or (MAINTENANCE_CAUSE if self.maintenance else self.cause)

    @property
    def evicts(self) -> bool:
        return self.evict_class or self.escalated


def take_release(draft: Draft) -> None:
    release = draft.view.quarantine.spec.release if draft.view.quarantine else None
    status = draft.status
    if release is None or release.at == status.last_release:
        return
    ids = [f.id for f in status.faults] if release.faults is None else release.faults
    status.acknowledged = tuple(dict.fromkeys([*ids, *status.acknowledged]))[:_MAX_ACKNOWLEDGED]
    status.last_release, status.episodes = release.at, ()
    status.needs_person = status.repair = None
    message = f"{_who(release.by)} released it: {release.reason or 'no reason given'}"
    draft.record("ReleasedByPerson", message, warning=False, by=release.by)


def take_faults(draft: Draft) -> None:
    """A fault closes only when its GPU is read and the fault is not there, or is taken out."""
    known = {fault.id: fault for fault in draft.status.faults}
    gpu, replaced = draft.fresh_gpu, draft.view.identity.replaced
    faults = known
    if replaced or (gpu and gpu.readable):
        faults = {f.id: f for f in known.values() if f.kind in _KEPT_HERE}
    if (repair := draft.status.repair) and repair.step is RepairStep.READING:
        # It has been reset, and the repair's own diagnostic now decides.
        faults = {f.id: f for f in faults.values() if f.kind != FaultKind.DIAGNOSTIC_FAILED}
    for fault in gpu.faults if gpu else ():
        seen_at = known[fault.id].seen_at if fault.id in known else draft.now
        faults = faults | {fault.id: OpenFault(**dict(fault), seen_at=seen_at)}
    counted = [
        fault
        for fault in faults.values()
        if fault.id not in draft.status.acknowledged
        and draft.policy.action_for(fault.kind) is not Action.NOTE
    ]
    counted.sort(key=lambda fault: (severity_rank(fault.kind), fault.seen_at, fault.id))
    draft.status.faults = tuple(counted[:MAX_FAULTS])
    still_open = {fault.id for fault in draft.status.faults}
    for fault in draft.status.faults:
        if fault.id not in known:
            evidence = Fault.model_validate(dict(fault))
            draft.record("FaultRaised", _describe(fault), fault=evidence)
    for fault in known.values():
        if fault.id not in still_open and not replaced:
            draft.record("FaultCleared", f"{fault.kind} is no longer open", warning=False)


def take_holds(draft: Draft) -> list[Hold]:
    """Returns the holds that are in force."""
    holds = draft.view.quarantine.spec.holds if draft.view.quarantine else ()
    status, known = draft.status, draft.status.holds
    told = {terms.id: terms for terms in status.terms}
    for id_ in known:
        if all(hold.id != id_ for hold in holds):
            draft.record("HoldLifted", f"hold {id_} was removed from the spec", warning=False)
    for hold in holds:
        ended = not hold.active(draft.now)
        # An ended hold stays in the spec until the next write, which a crash may put off.
        if ended and hold.id in status.ended_holds:
            continue
        if hold.id not in known:
            message = f"{_who(hold.by)} placed a hold {_spelled(_terms(hold))}: {hold.reason}"
            draft.record("HoldPlaced", message, by=hold.by)
        elif (old := told.get(hold.id)) and old != _terms(hold):
            _record_change(draft, hold, old)
        if ended:
            reason = "HoldExpired" if hold.lifted_by is None else "HoldLifted"
            draft.record(reason, _ending(hold), warning=False, by=hold.lifted_by)
        elif hold.expires_at:
            draft.plan_again_at(hold.expires_at)
    active = [hold for hold in holds if hold.active(draft.now)]
    status.holds = tuple(hold.id for hold in active)
    status.terms = tuple(map(_terms, active))
    status.ended_holds = tuple(hold.id for hold in holds if hold not in active)
    return active


def _terms(hold: Hold) -> Terms:
    return Terms(id=hold.id, effect=hold.effect, force=hold.force, expires_at=hold.expires_at)


def _spelled(terms: Terms) -> str:
    until = f" until {format_time(terms.expires_at)}" if terms.expires_at else ""
    return f"({terms.effect}{', forced' * terms.force}){until}"


def _record_change(draft: Draft, hold: Hold, old: Terms) -> None:
    new, status = _terms(hold), draft.status
    later = old.expires_at and new.expires_at and new.expires_at > old.expires_at
    if later and (old.effect, old.force) == (new.effect, new.force):
        # A monitor may extend its hold every minute, which must not flush the history.
        start = f"{_who(hold.by)} extended hold {hold.id} "
        status.history = tuple(e for e in status.history if not e.message.startswith(start))
        draft.record("HoldExtended", f"{start}{_spelled(new)}: {hold.reason}", False, by=hold.by)
    else:
        change = f"from {_spelled(old)} to {_spelled(new)}"
        draft.record(
            "HoldChanged", f"{_who(hold.by)} changed a hold {change}: {hold.reason}", by=hold.by
        )


def _ending(hold: Hold) -> str:
    how = "expired" if hold.lifted_by is None else f"was lifted by {_who(hold.lifted_by)}"
    placed = f" of {format_time(hold.created_at)}" if hold.created_at else ""
    return f"hold {hold.id}{placed} {how}: {hold.reason}"


def collect_demands(draft: Draft, holds: list[Hold]) -> list[Demand]:
    if draft.view.identity.retired:
        return []
    status = draft.status
    demands = [*(_take_demand(draft, fault) for fault in status.faults), *map(hold_demand, holds)]
    begun = [maintenance_demand(hold) for hold in status.maintenance if hold.begun]
    if status.needs_person and not (status.fence or demands or begun):
        # It was retired while it waited for a person, and has turned up again.
        return [Demand(0, status.cause, status.needs_person, evict_class=False)]
    return sorted([*demands, *begun])


def hold_demand(hold: Hold) -> Demand:
    evicts = hold.effect is Effect.NO_EXECUTE
    # A hold ranks with the mildest fault that evicts, or the gravest that fences.
    peer = FaultKind.THERMAL_CRITICAL if evicts else FaultKind.GPU_UNRESPONSIVE
    reason, alert = hold.reason if hold.alert else f"{HOLD_CAUSE}: {hold.reason}", hold.alert or ""
    return Demand(severity_rank(peer), HOLD_CAUSE, reason, evicts, force=hold.force, alert=alert)


def maintenance_demand(hold: MaintenanceHold) -> Demand:
    """It ranks last, so that a GPU's own trouble is what people see."""
    reason = hold.reason if hold.alert else f"{MAINTENANCE_CAUSE}: {hold.reason}"
    demand = hold_demand(hold)
    return demand._replace(rank=demand.rank + len(FaultKind), reason=reason, maintenance=hold.id)


def is_strike(draft: Draft, fault: Fault) -> bool:
    evicts = draft.policy.action_for(fault.kind) is Action.EVICT
    return evicts and not fault_class(fault.kind).thermal


def _take_demand(draft: Draft, fault: OpenFault) -> Demand:
    gpu = draft.fresh_gpu
    evict_class = draft.policy.action_for(fault.kind) is Action.EVICT
    after = draft.policy.evict_after(fault.kind)
    evict_at = None if evict_class or after is None else fault.seen_at + after
    if evict_at:
        draft.plan_again_at(evict_at)
    overdue = evict_at is not None and draft.now >= evict_at
    confirmed = bool(gpu and gpu.readable) or draft.status.countdown is not None
    return Demand(
        severity_rank(fault.kind),
        fault.kind,
        _describe(fault),
        evict_class,
        escalated=overdue and confirmed,
        current=gpu is not None or fault.kind in _KEPT_HERE,
    )


def _describe(fault: Fault) -> str:
    return f"{fault.kind}: {fault.message}" if fault.message else fault.kind


def _who(name: str) -> str:
    return name or "someone"
