"""What faults, holds and maintenance demand of a GPU. They give reasons, and decide nothing."""

from datetime import UTC, datetime
from typing import NamedTuple

from gpuwarden.faults import Action, FaultKind, severity_rank
from gpuwarden.resources.quarantine import (
    MAINTENANCE_CAUSE,
    Effect,
    Hold,
    MaintenanceHold,
    OpenFault,
)
from gpuwarden_controller.planning.causes.faults import KEPT_HERE, describe
from gpuwarden_controller.planning.draft import Draft

HOLD_CAUSE = "manual-hold"
CHECKUP_CAUSE = "check-up"
NO_END = datetime.max.replace(tzinfo=UTC)
# A hold that is extended this often is kept alive by a monitor, so its end is no promise.
_KEPT_ALIVE = 2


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
    until: datetime = NO_END

    @property
    def name(self) -> str:
        """The cause, as people are shown it."""
        return self.alert or (MAINTENANCE_CAUSE if self.maintenance else self.cause)

    @property
    def evicts(self) -> bool:
        return self.evict_class or self.escalated


def collect_demands(draft: Draft, holds: list[Hold]) -> list[Demand]:
    if draft.view.identity.retired:
        return []
    status = draft.status
    extensions = {terms.id: terms.extensions or 0 for terms in status.terms}
    demands = [_fault_demand(draft, fault) for fault in status.faults]
    demands += [_hold_demand(hold, extensions[hold.id] >= _KEPT_ALIVE) for hold in holds]
    begun = [maintenance_demand(hold) for hold in status.maintenance if hold.begun]
    unproven = status.verdict and status.repair and "it has yet to pass a diagnostic"
    if (why := status.needs_person or unproven) and not (status.fence or demands or begun):
        # It was retired in this state, and has turned up again.
        return [Demand(0, status.cause, why, evict_class=False)]
    return sorted([*demands, *begun])


def _hold_demand(hold: Hold, kept_alive: bool = False) -> Demand:
    evicts = hold.effect is Effect.NO_EXECUTE
    # A hold ranks with the mildest fault that evicts, or the gravest that fences.
    peer = FaultKind.THERMAL_CRITICAL if evicts else FaultKind.GPU_UNRESPONSIVE
    reason, alert = hold.reason if hold.alert else f"{HOLD_CAUSE}: {hold.reason}", hold.alert or ""
    # An alert's time limit moves on with each repeat.
    until = NO_END if alert or kept_alive else hold.expires_at or NO_END
    return Demand(
        severity_rank(peer), HOLD_CAUSE, reason, evicts, force=hold.force, alert=alert, until=until
    )


def maintenance_demand(hold: MaintenanceHold) -> Demand:
    """It ranks last, so that a GPU's own trouble is what people see."""
    reason = hold.reason if hold.alert else f"{MAINTENANCE_CAUSE}: {hold.reason}"
    demand = _hold_demand(hold)
    return demand._replace(rank=demand.rank + len(FaultKind), reason=reason, maintenance=hold.id)


def _fault_demand(draft: Draft, fault: OpenFault) -> Demand:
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
        describe(fault),
        evict_class,
        escalated=overdue and confirmed,
        current=gpu is not None or fault.kind in KEPT_HERE,
    )
