"""Turns the reasons to empty a GPU into one countdown. The first row that fits decides.

| The GPU                                                   | Its countdown                      |
|-----------------------------------------------------------|------------------------------------|
| Is observed, has no fence, or has no reason to be emptied | None                               |
| Has one that is paid for, or that has nobody to evict     | Runs on                            |
| Has maintenance that moves each job as soon as any reason | The maintenance's, which is free   |
| Has a fault or a hold, and room in the budgets            | Starts, and is paid for if in use  |
| Has maintenance                                           | The maintenance's, which is free   |
"""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import Countdown, Effect
from gpuwarden.text import clip, printable
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import PodRef, Taint, Use
from gpuwarden_controller.planning.causes.demands import NO_END, Demand, maintenance_demand
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.admission import has_room, join_queue
from gpuwarden_controller.planning.moves.grace import countdown_start, grace_of, rounded_up
from gpuwarden_controller.planning.moves.spending import unused_evictions
from gpuwarden_controller.planning.writes import Announce

EVICTION_WAITS = "GPUEvictionWaiting"
_DISRUPTION_POLL = timedelta(seconds=5)
_NEEDED = {kinds.CLAIM, kinds.EVICTION}


class Order(NamedTuple):
    """That the GPU's pods are to go."""

    countdown: Countdown
    until: datetime
    """When its last reason ends."""
    begun: bool = True
    only_maintenance: bool = False

    @property
    def taint(self) -> Taint:
        return Taint(self.countdown.key, self.countdown.value, "NoExecute")


def order_moves(draft: Draft, demands: list[Demand]) -> Order | None:
    status, fence, old = draft.status, draft.status.fence, draft.status.countdown
    free = [demand for demand in demands if demand.maintenance and demand.evicts]
    paying = [d for d in demands if not d.maintenance and _may_evict(draft, d, demands)]
    until = max((demand.until for demand in (*free, *paying)), default=NO_END)
    status.countdown = None
    if draft.observing or fence is None or not (paying or free):
        status.disruption_wait_since = None
    elif (
        old
        and not old.maintenance
        and (old.spent or (paying and not _going(draft, old.key, old.value, until)))
    ):
        # Jobs keep the key that they were warned under: they may not tolerate a new one.
        status.countdown = old if draft.busy_uses() else old.under_key(draft.policy.taint_key)
    else:
        current = [demand for demand in paying if demand.current]
        if current and not (free and _as_soon(draft, free[0], current[0])):
            status.countdown = _paid(draft, current, until)
        if free and status.countdown is None:
            status.countdown = _for_maintenance(draft, free[0], min([*paying, *free]).reason)
    if status.countdown:
        status.planned = status.disruption_wait_since = None
        return Order(status.countdown, until, only_maintenance=not paying)
    return _planned(draft)


def _may_evict(draft: Draft, demand: Demand, demands: list[Demand]) -> bool:
    """A fault that evicts needs its seat under that cap, unless maintenance has the GPU out."""
    fence, old = draft.status.fence, draft.before.countdown
    maintained = any(each.maintenance for each in demands) or (old is not None and old.spent)
    seats = (Budget.EVICT_CLASS, Budget.MAINTENANCE) if maintained else (Budget.EVICT_CLASS,)
    return demand.escalated or (demand.evict_class and fence is not None and fence.budget in seats)


def _going(draft: Draft, key: str, value: str, until: datetime) -> dict[Use, timedelta]:
    """The busy allocations that this taint would evict before `until`, with their grace."""
    graces = {use: grace_of(use, Taint(key, value, "NoExecute")).owed for use in draft.busy_uses()}
    return {
        use: grace
        for use, grace in graces.items()
        if grace is not None and countdown_start(draft.now, bool(grace)) + grace < until
    }


def _as_soon(draft: Draft, hold: Demand, other: Demand) -> bool:
    """Whether the hold moves every job as soon as the other would. Tolerations may differ."""
    held, own = (_going(draft, draft.policy.taint_key, d.cause, NO_END) for d in (hold, other))
    return all(use in held and held[use] <= grace for use, grace in own.items())


def _paid(draft: Draft, demands: list[Demand], until: datetime) -> Countdown | None:
    worst, key = demands[0], draft.policy.taint_key
    going = _going(draft, key, worst.cause, until)
    pods = sorted({pod for use in going for pod in draft.running_on(use)})
    if draft.view.behind & _NEEDED:
        return None
    if all(demand.escalated for demand in demands) and _awaits_budget(draft, pods, worst.reason):
        return None
    if going and not has_room(draft, Budget.EVICTIONS, demands, len(unused_evictions(draft))):
        join_queue(draft, Budget.EVICTIONS, demands)
        return None
    return Countdown(
        started_at=countdown_start(draft.now, any(going.values())),
        value=worst.cause,
        key=key,
        reason=clip(printable(worst.reason), 256),
        spent=bool(going),
        alert=worst.alert or None,
    )


def _awaits_budget(draft: Draft, pods: list[PodRef], reason: str) -> bool:
    """Whether a PodDisruptionBudget has no room for all of these pods."""
    covering = [draft.view.pods[pod.uid].disruptions_allowed for pod in pods]
    if None in covering:
        draft.needs_disruption_budgets = True
        return True
    allowed = {name: room for each in covering for name, room in (each or {}).items()}
    wanted, own = (
        Counter(name for each in covering for name in each or ()),
        {pod.uid for pod in pods},
    )
    full = [n for n in sorted(wanted) if wanted[n] + draft.budgets.disruptions(n, own) > allowed[n]]
    limit = (draft.status.disruption_wait_since or draft.now) + draft.policy.disruption_wait
    if not full or draft.now >= limit:
        return False
    draft.plan_again_at(min(limit, draft.now + _DISRUPTION_POLL))
    draft.waiting_for = f"PodDisruptionBudget {full[0]}, until {format_time(limit)} at the latest"
    if draft.status.disruption_wait_since is None:
        draft.status.disruption_wait_since = draft.now
        draft.record("WaitingForDisruptionBudget", f"the eviction waits for {draft.waiting_for}")
        message = f"its eviction from {draft.view.target} waits for {draft.waiting_for}"
        draft.events += [Announce(EVICTION_WAITS, message, pod=pod, why=reason) for pod in pods]
    return True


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
    status.planned = None
    if not holds or draft.observing or identity.retired or not identity.devices:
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
    return Order(status.planned, demand.until, begun=False, only_maintenance=True)


def _free(
    draft: Draft, hold: Demand, at: datetime, known: Countdown | None, planned_at: datetime | None
) -> Countdown:
    warned = any(pod.evict_at for pod in draft.before.pods)
    return Countdown(
        started_at=at,
        value=hold.cause,
        key=known.key if known and warned else draft.policy.taint_key,
        reason=clip(printable(hold.reason), 256),
        alert=hold.alert or None,
        maintenance=hold.maintenance,
        planned_at=planned_at,
    )
