"""Turns the reasons to empty a GPU into one kind of move and one countdown. The first row decides.

| The GPU                                                   | Its countdown                      |
|-----------------------------------------------------------|------------------------------------|
| Is observed, has no fence, or has no reason to be emptied | None                               |
| Has one that is paid for, or that has nobody to pay for   | Runs on                            |
| Has maintenance that moves each job as soon as any reason | The maintenance's, which is free   |
| Has a fault or a hold, and a pod that is free to go       | Starts, if the budget has room     |
| Has maintenance                                           | The maintenance's, which is free   |
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from gpuwarden.faults import FaultKind
from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import Countdown, Effect, MoveKind
from gpuwarden.text import clip, printable
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import PodRef, Taint, Use
from gpuwarden_controller.planning.causes.demands import NO_END, Demand, maintenance_demand
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.admission import has_room, join_queue
from gpuwarden_controller.planning.moves.gates import Gates
from gpuwarden_controller.planning.moves.grace import (
    countdown_start,
    grace_in,
    grace_of,
    rounded_up,
)
from gpuwarden_controller.planning.moves.spending import unused_evictions

_NEEDED = {kinds.CLAIM, kinds.EVICTION}
# A rank on such a GPU can't save, so its launcher must hear of it even in mid-countdown.
_STOPS_WORK = (FaultKind.GPU_LOST, FaultKind.GPU_UNRESPONSIVE)


class Order(NamedTuple):
    """That the GPU's pods are to go."""

    countdown: Countdown
    gates: Gates
    until: datetime
    """When its last reason ends."""
    begun: bool = True
    only_maintenance: bool = False

    @property
    def taint(self) -> Taint:
        return Taint(self.countdown.key, self.countdown.value, "NoExecute")


class Orders(NamedTuple):
    gates: Gates | None = None
    """Set even with no countdown, as the pods may be waiting for theirs."""
    order: Order | None = None


def order_moves(draft: Draft, demands: list[Demand]) -> Orders:
    status = draft.status
    status.countdown = status.planned = status.places = None
    if draft.observing:
        return Orders()
    orders = _evictions(draft, demands) if status.fence else Orders()
    if orders.gates is None and status.fence:
        orders = _optional(draft, demands)
    if orders.order is None and (planned := _planned(draft)):
        return Orders(orders.gates, planned)
    return orders


def _kind(demands: list[Demand]) -> MoveKind:
    return MoveKind.URGENT if any(demand.urgent for demand in demands) else MoveKind.ORDERED


def _evictions(draft: Draft, demands: list[Demand]) -> Orders:
    free = [demand for demand in demands if demand.maintenance and demand.evicts]
    paying = [d for d in demands if not d.maintenance and _may_evict(draft, d, demands)]
    if not (both := sorted([*free, *paying])):
        return Orders()
    until, kind = max(demand.until for demand in both), _kind(both)
    gates, current = (
        Gates(draft, kind, both[0].reason, limited=bool(paying)),
        [d for d in paying if d.current],
    )
    countdown = _running(draft, gates, paying, until)
    if countdown is None and current and not (free and _as_soon(draft, free[0], current[0])):
        countdown = _paid(draft, gates, current, until)
    if countdown is None and free:
        countdown = _for_maintenance(draft, free[0], both[0].reason)
    if countdown is None:
        # While an urgent move waits for its budget, a replica may still be replaced for free.
        return Orders(None if kind is MoveKind.URGENT else gates)
    if both[0].cause in _STOPS_WORK:
        countdown = countdown.model_copy(update={"reason": clip(printable(both[0].reason), 256)})
    draft.status.countdown = countdown
    return Orders(gates, Order(countdown, gates, until, only_maintenance=not paying))


def _optional(draft: Draft, demands: list[Demand]) -> Orders:
    """Its countdown lasts only while a pod is on its way."""
    if not (wishes := [d for d in demands if d.moves_all or d.moves_replicas]):
        return Orders()
    gates = Gates(
        draft, MoveKind.OPTIONAL, wishes[0].reason, everyone=any(d.moves_all for d in wishes)
    )
    old = draft.before.countdown
    taint = (old.key, old.value) if old else (draft.policy.taint_key, wishes[0].cause)
    leaving = any(
        draft.view.pods[p.uid].terminating
        for p in draft.before.pods
        if p.evict_at and p.uid in draft.view.pods
    )
    if not (_going(draft, *taint, NO_END, gates) or (leaving and old)):
        return Orders(gates)
    countdown = _running(draft, gates, wishes, NO_END) or _paid(draft, gates, wishes, NO_END)
    draft.status.countdown = countdown
    return Orders(gates, Order(countdown, gates, NO_END) if countdown else None)


def _running(draft: Draft, gates: Gates, paying: list[Demand], until: datetime) -> Countdown | None:
    old = draft.before.countdown
    if old is None or old.maintenance:
        return None
    if not old.spent and (
        not paying or _to_pay(_going(draft, old.key, old.value, until, gates), gates)
    ):
        return None
    # Jobs keep the key that they were warned under: they may not tolerate a new one.
    return old if draft.busy_uses() else old.under_key(draft.policy.taint_key)


def _may_evict(draft: Draft, demand: Demand, demands: list[Demand]) -> bool:
    """A fault that evicts needs its seat under that cap, unless maintenance has the GPU out."""
    fence, old = draft.status.fence, draft.before.countdown
    maintained = any(each.maintenance for each in demands) or (old is not None and old.spent)
    seats = (Budget.EVICT_CLASS, Budget.MAINTENANCE) if maintained else (Budget.EVICT_CLASS,)
    return demand.escalated or (demand.evict_class and fence is not None and fence.budget in seats)


_Going = dict[tuple[Use, PodRef | None], timedelta]
"""With the grace of each. None stands for a claim's consumers that are not known."""


def _going(
    draft: Draft, key: str, value: str, until: datetime, gates: Gates | None = None
) -> _Going:
    """Those that this taint would evict before `until`."""
    taint, going = Taint(key, value, "NoExecute"), _Going()
    unknown = gates is None or gates.kind is not MoveKind.OPTIONAL
    for use in draft.busy_uses():
        for ref in [*draft.running_on(use), *[None] * (use.other_consumers and unknown)]:
            grace = (grace_in(draft, ref, use, taint) if ref else grace_of(use, taint)).owed
            in_time = grace is not None and countdown_start(draft.now, bool(grace)) + grace < until
            if in_time and not (ref and gates and not gates.of(ref, bool(grace)).open):
                going[use, ref] = grace or timedelta(0)
    return going


def _to_pay(going: _Going, gates: Gates) -> list[PodRef | None]:
    return [ref for _, ref in going if not (ref and gates.seen[ref].replaced)]


def _as_soon(draft: Draft, hold: Demand, other: Demand) -> bool:
    """Whether the hold moves every job as soon as the other would. Tolerations may differ."""
    held, own = (_going(draft, draft.policy.taint_key, d.cause, NO_END) for d in (hold, other))
    return all(each in held and held[each] <= grace for each, grace in own.items())


def _paid(draft: Draft, gates: Gates, demands: list[Demand], until: datetime) -> Countdown | None:
    worst, key, old = demands[0], draft.policy.taint_key, draft.before.countdown
    going = _going(draft, key, worst.cause, until, gates)
    owing = _to_pay(going, gates)
    if draft.view.behind & _NEEDED or (not going and any(not g.open for g in gates.seen.values())):
        return None
    if owing and not has_room(draft, Budget.EVICTIONS, demands, len(unused_evictions(draft))):
        join_queue(draft, Budget.EVICTIONS, demands)
        if len(owing) == len(going):
            return None
        for ref in filter(None, owing):
            gates.seen[ref].shut()
        if old and not old.maintenance:
            return old
        owing = []
    return Countdown(
        started_at=countdown_start(draft.now, any(going.values())),
        value=worst.cause,
        key=key,
        reason=clip(printable(worst.reason), 256),
        spent=bool(owing),
        alert=worst.alert or None,
    )


def _for_maintenance(draft: Draft, hold: Demand, reason: str) -> Countdown | None:
    """For a hold that has begun. `reason` may be that of a fault, whose jobs are leaving anyway."""
    before, planned = draft.before.countdown, draft.before.planned
    running = before if before and before.maintenance else None
    if running is None and draft.view.behind & {*_NEEDED, kinds.MAINTENANCE}:
        return None
    due = planned and planned.started_at <= countdown_start(draft.now, True)
    known = running or (planned if due else None)
    at = known.started_at if known else countdown_start(draft.now, bool(draft.view.uses))
    return _free(draft, hold._replace(reason=reason), at, known, None)


def _planned(draft: Draft) -> Order | None:
    """Of the next hold that will evict, so that its pods can have their grace before it starts."""
    status, old, identity = draft.status, draft.before.planned, draft.view.identity
    holds = [hold for hold in status.maintenance if hold.effect is Effect.NO_EXECUTE]
    if not holds or identity.retired or not identity.devices:
        return None
    hold = min(holds, key=lambda hold: hold.start or draft.now)
    demand = maintenance_demand(hold)
    if draft.view.behind & {*_NEEDED, kinds.MAINTENANCE} or hold.start is None:
        # Unless it has been put off: then the old time is no promise to keep.
        stands = old and old.started_at >= (hold.start or old.started_at)
        status.planned = old if stands else None
    else:
        known = old if old and old.started_at == rounded_up(hold.start) else None
        since = known.planned_at if known else draft.now
        status.planned = _free(draft, demand, rounded_up(hold.start), known, since)
    if status.planned is None:
        return None
    gates = Gates(draft, _kind([demand]), demand.reason, begun=False)
    return Order(status.planned, gates, demand.until, begun=False, only_maintenance=True)


def _free(
    draft: Draft, hold: Demand, at: datetime, known: Countdown | None, planned_at: datetime | None
) -> Countdown:
    warned = any(pod.evict_at for pod in draft.before.pods)
    # Once it has begun, a job that tolerates its key may stay without ever being warned.
    bound = warned or (planned_at is None and draft.busy_uses())
    return Countdown(
        started_at=at,
        value=hold.cause,
        key=known.key if known and bound else draft.policy.taint_key,
        reason=clip(printable(hold.reason), 256),
        alert=hold.alert or None,
        maintenance=hold.maintenance,
        planned_at=planned_at,
    )
