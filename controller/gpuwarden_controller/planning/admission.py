"""Decides whether a GPU is fenced and whether its countdown starts: where budgets are spent."""

from collections import Counter
from datetime import datetime, timedelta

from gpuwarden.resources.quarantine import Blocked, Countdown, Fence
from gpuwarden.text import clip
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import PodRef, Taint, name_of
from gpuwarden_controller.planning.demands import Demand
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.grace import countdown_start, grace_of

_DISRUPTION_POLL = timedelta(seconds=5)


def admit_fence(draft: Draft, demands: list[Demand]) -> None:
    """Fence the GPU under the cap of its worst demand or, failing that, of a milder one."""
    if draft.observing or not draft.view.identity.devices:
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


def admit_countdown(draft: Draft, demands: list[Demand]) -> None:
    status, fence, old = draft.status, draft.status.fence, draft.status.countdown
    evict_class = fence is not None and fence.budget == Budget.EVICT_CLASS
    evicting = [d for d in demands if d.escalated or (d.evict_class and evict_class)]
    if draft.observing or fence is None or not evicting:
        status.countdown = status.disruption_wait_since = None
    elif old and not _found_new_jobs(draft):
        # Jobs keep the key that they were warned under: they may not tolerate the new one.
        if not draft.busy_uses():
            status.countdown = old.under_key(draft.policy.taint_key)
    else:
        status.countdown = None
        if current := [demand for demand in evicting if demand.current]:
            _start(draft, current)


def _found_new_jobs(draft: Draft) -> bool:
    """Jobs under a name that is newly this GPU's have had no grace, so the countdown restarts."""
    known = {name_of(device) for device in draft.before.devices}
    return any(use.device not in known for use in draft.busy_uses())


def _start(draft: Draft, evicting: list[Demand]) -> None:
    worst = evicting[0]
    taint = Taint(draft.policy.taint_key, worst.cause, "NoExecute")
    graces = {use: grace_of(use, taint).owed for use in draft.busy_uses()}
    going = [use for use, grace in graces.items() if grace is not None]
    pods = sorted({pod for use in going for pod in draft.running_on(use)})
    if all(demand.escalated for demand in evicting):
        if any(draft.view.pods[pod.uid].disruptions_allowed is None for pod in pods):
            draft.needs_disruption_budgets = True
            return
        limit = (draft.status.disruption_wait_since or draft.now) + draft.policy.disruption_wait
        if draft.now < limit and (name := _forbidding_budget(draft, pods)):
            _wait_for_disruption_budget(draft, name, limit)
            return
    if going and not _has_room(draft, Budget.EVICTIONS, evicting):
        _join_queue(draft, Budget.EVICTIONS, evicting)
        return
    draft.status.disruption_wait_since = None
    draft.status.countdown = Countdown(
        started_at=countdown_start(draft.now, any(graces.values())),
        value=worst.cause,
        key=taint.key,
        reason=clip(worst.reason, 256),
        spent=bool(going),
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


def _wait_for_disruption_budget(draft: Draft, name: str, limit: datetime) -> None:
    draft.plan_again_at(min(limit, draft.now + _DISRUPTION_POLL))
    draft.waiting_for = f"PodDisruptionBudget {name}, until {format_time(limit)} at the latest"
    if draft.status.disruption_wait_since is None:
        draft.status.disruption_wait_since = draft.now
        draft.record("WaitingForDisruptionBudget", f"the eviction waits for {draft.waiting_for}")


def _has_room(draft: Draft, budget: Budget, demands: list[Demand]) -> bool:
    place = _place_in_queue(draft, budget, demands)
    return any(d.force for d in demands) or draft.budgets.admits(draft.view.key, place, draft.now)


def _join_queue(draft: Draft, budget: Budget, demands: list[Demand]) -> None:
    """Unless a worse demand is queued already."""
    draft.status.blocked = draft.status.blocked or _place_in_queue(draft, budget, demands)


def _place_in_queue(draft: Draft, budget: Budget, demands: list[Demand]) -> Blocked:
    old = draft.before.blocked
    since = old.since if old and old.budget == budget else draft.now
    return Blocked(budget=budget.value, rank=demands[0].rank, since=since)
