"""Decides whether a GPU is fenced and whether its countdown starts: where budgets are spent."""

from collections import Counter
from datetime import datetime, timedelta

from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import Blocked, Countdown, Fence
from gpuwarden.text import clip, printable
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import PodRef, Taint, Use
from gpuwarden_controller.planning.causes.demands import Demand
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.moves.countdown import count_down_for_maintenance
from gpuwarden_controller.planning.moves.grace import countdown_start, grace_of
from gpuwarden_controller.planning.writes import Announce

EVICTION_WAITS = "GPUEvictionWaiting"
_DISRUPTION_POLL = timedelta(seconds=5)


def admit_fence(draft: Draft, demands: list[Demand]) -> None:
    """Fence the GPU under the cap of its worst demand or, failing that, of a milder one."""
    if draft.observing or not draft.view.identity.devices:
        return
    if any(demand.maintenance for demand in demands):
        _fence_for_maintenance(draft, demands)
        return
    for cap in (Budget.EVICT_CLASS, Budget.FENCE_ONLY):
        fence = draft.status.fence
        of_class = [d for d in demands if d.evict_class == (cap is Budget.EVICT_CLASS)]
        current = [demand for demand in of_class if demand.current]
        if of_class and fence and fence.budget == cap:
            return
        if current and _has_room(draft, cap, current):
            since, value = (fence.since, fence.value) if fence else (draft.now, current[0].cause)
            draft.status.fence = Fence(since=since, value=value, budget=cap.value)
            return
        # Moving down to the milder cap only makes room, so nobody queues for it.
        if current and (not fence or cap is Budget.EVICT_CLASS):
            _join_queue(draft, cap, current)


def _fence_for_maintenance(draft: Draft, demands: list[Demand]) -> None:
    """The GPU is out anyway, so no new fault of it takes a seat: a rack that is switched off would
    fill the caps. It keeps one that it has, and asks for one when the maintenance ends.
    """
    fence, others = draft.status.fence, [demand for demand in demands if not demand.maintenance]
    cap = Budget.EVICT_CLASS if any(d.evict_class for d in others) else Budget.FENCE_ONLY
    if not (others and fence and fence.budget == cap):
        since, value = (fence.since, fence.value) if fence else (draft.now, demands[0].cause)
        draft.status.fence = Fence(since=since, value=value, budget=Budget.MAINTENANCE.value)


def admit_countdown(draft: Draft, demands: list[Demand]) -> None:
    status, fence, old = draft.status, draft.status.fence, draft.status.countdown
    cap = fence.budget if fence else None
    maintained = any(demand.maintenance for demand in demands) or (old is not None and old.spent)
    evict_class = cap == Budget.EVICT_CLASS or (cap == Budget.MAINTENANCE and maintained)
    paying = [demand for demand in demands if not demand.maintenance]
    evicting = [d for d in paying if d.escalated or (d.evict_class and evict_class)]
    free = [demand for demand in demands if demand.maintenance and demand.evicts]
    if draft.observing or fence is None or not (evicting or free):
        status.countdown = status.disruption_wait_since = None
    elif old and not old.maintenance and (old.spent or (evicting and _is_idle(draft, old))):
        # Jobs keep the key that they were warned under: they may not tolerate the new one.
        if not draft.busy_uses():
            status.countdown = old.under_key(draft.policy.taint_key)
    else:
        # One that began on an empty GPU spent nothing, so it starts again if jobs turn up.
        status.countdown = None
        current = [demand for demand in evicting if demand.current]
        needed = current and not (free and _as_soon(draft, free[0], current[0]))
        if needed and not draft.view.behind & {kinds.CLAIM, kinds.EVICTION}:
            _start(draft, current)
        if free and status.countdown is None:
            count_down_for_maintenance(draft, free[0], min([*evicting, *free]).reason)


def _is_idle(draft: Draft, countdown: Countdown) -> bool:
    return not _evictable_uses(draft, countdown.key, countdown.value)


def _as_soon(draft: Draft, hold: Demand, other: Demand) -> bool:
    """Whether the hold moves every job as soon as the other would. Tolerations may differ."""
    held, own = (_evictable_uses(draft, draft.policy.taint_key, d.cause) for d in (hold, other))
    return all(use in held and held[use] <= grace for use, grace in own.items())


def unused_evictions(draft: Draft) -> list[str]:
    """This GPU's spends that still count, though all their pods are still here. A new one
    replaces them, so that a fault that comes and goes is charged once.
    """
    pods = draft.view.pods
    running = (pod for use in draft.view.uses for pod in draft.running_on(use))
    born = {str(pod): pods[pod.uid].created for pod in running if not pods[pod.uid].unread}
    return [
        name
        for name, spend in draft.view.evictions.items()
        if draft.budgets.still_counts(spend.at, draft.now)
        and spend.pods
        and not spend.maintenance
        # A StatefulSet's new pod has the name of the one that was evicted.
        and all(pod in born and born[pod] < spend.at for pod in spend.pods)
    ]


def _evictable_uses(draft: Draft, key: str, value: str) -> dict[Use, timedelta]:
    """The busy allocations that don't tolerate this taint for ever, with their grace."""
    graces = {use: grace_of(use, Taint(key, value, "NoExecute")).owed for use in draft.busy_uses()}
    return {use: grace for use, grace in graces.items() if grace is not None}


def _start(draft: Draft, evicting: list[Demand]) -> None:
    worst = evicting[0]
    going = _evictable_uses(draft, draft.policy.taint_key, worst.cause)
    pods = sorted({pod for use in going for pod in draft.running_on(use)})
    if all(demand.escalated for demand in evicting):
        if any(draft.view.pods[pod.uid].disruptions_allowed is None for pod in pods):
            draft.needs_disruption_budgets = True
            return
        limit = (draft.status.disruption_wait_since or draft.now) + draft.policy.disruption_wait
        if draft.now < limit and (name := _forbidding_budget(draft, pods)):
            _wait_for_disruption_budget(draft, name, limit, pods, worst.reason)
            return
    if going and not _has_room(draft, Budget.EVICTIONS, evicting):
        _join_queue(draft, Budget.EVICTIONS, evicting)
        return
    draft.status.disruption_wait_since = None
    draft.status.countdown = Countdown(
        started_at=countdown_start(draft.now, any(going.values())),
        value=worst.cause,
        key=draft.policy.taint_key,
        reason=clip(printable(worst.reason), 256),
        spent=bool(going),
        alert=worst.alert or None,
    )


def _forbidding_budget(draft: Draft, pods: list[PodRef]) -> str | None:
    """A PodDisruptionBudget that has no room for all of these pods."""
    covering = [draft.view.pods[pod.uid].disruptions_allowed or {} for pod in pods]
    allowed = {name: count for budgets in covering for name, count in budgets.items()}
    own = {pod.uid for pod in pods}
    for name, wanted in sorted(Counter(name for budgets in covering for name in budgets).items()):
        if wanted + draft.budgets.disruptions(name, own) > allowed[name]:
            return name
    return None


def _wait_for_disruption_budget(
    draft: Draft, name: str, limit: datetime, pods: list[PodRef], reason: str
) -> None:
    draft.plan_again_at(min(limit, draft.now + _DISRUPTION_POLL))
    draft.waiting_for = f"PodDisruptionBudget {name}, until {format_time(limit)} at the latest"
    if draft.status.disruption_wait_since is None:
        draft.status.disruption_wait_since = draft.now
        draft.record("WaitingForDisruptionBudget", f"the eviction waits for {draft.waiting_for}")
        message = f"its eviction from {draft.view.target} waits for {draft.waiting_for}"
        draft.events += [Announce(EVICTION_WAITS, message, pod=pod, why=reason) for pod in pods]


def _has_room(draft: Draft, budget: Budget, demands: list[Demand]) -> bool:
    place = _place_in_queue(draft, budget, demands)
    returned = len(unused_evictions(draft)) if budget is Budget.EVICTIONS else 0
    forced = any(demand.force for demand in demands)
    return forced or draft.budgets.admits(draft.view.key, place, draft.now, returned)


def _join_queue(draft: Draft, budget: Budget, demands: list[Demand]) -> None:
    """Unless a worse demand is queued already."""
    draft.status.blocked = draft.status.blocked or _place_in_queue(draft, budget, demands)


def _place_in_queue(draft: Draft, budget: Budget, demands: list[Demand]) -> Blocked:
    old = draft.before.blocked
    since = old.since if old and old.budget == budget else draft.now
    return Blocked(budget=budget.value, rank=demands[0].rank, since=since)
