"""Decides whether a GPU is fenced and whether its countdown starts: where budgets are spent."""

from collections import Counter
from datetime import timedelta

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
        # Moving down to the milder cap only makes room, so nobody queues for it.
        if current and _admitted(draft, cap, current, queue=not fence or cap is Budget.EVICT_CLASS):
            fence = fence or Fence(since=draft.now, value=current[0].cause, budget=cap.value)
            draft.set(fence=fence.model_copy(update={"budget": cap.value}))
            return


def admit_countdown(draft: Draft, demands: list[Demand]) -> None:
    fence = draft.status.fence
    evict_class = fence is not None and fence.budget == Budget.EVICT_CLASS
    evicting = [d for d in demands if d.escalated or (d.evict_class and evict_class)]
    if draft.observing or fence is None or not evicting:
        draft.set(countdown=None, disruption_wait_since=None)
    elif draft.status.countdown and not _found_new_jobs(draft):
        # Jobs keep the key that they were warned under: they may not tolerate the new one.
        if not draft.busy_uses():
            update = {"key": draft.policy.taint_key}
            draft.set(countdown=draft.status.countdown.model_copy(update=update))
    else:
        draft.set(countdown=None)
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
    if all(demand.escalated for demand in evicting) and _must_wait(draft, pods):
        return
    if going and not _admitted(draft, Budget.EVICTIONS, evicting):
        return
    countdown = Countdown(
        started_at=countdown_start(draft.now, any(graces.values())),
        value=worst.cause,
        key=taint.key,
        reason=clip(worst.reason, 256),
        spent=bool(going),
    )
    draft.set(countdown=countdown, disruption_wait_since=None)


def _must_wait(draft: Draft, pods: list[PodRef]) -> bool:
    """Whether a PodDisruptionBudget forbids evicting these pods, and may still be waited for."""
    wanted: Counter[str] = Counter()
    allowed: dict[str, int] = {}
    for pod in pods:
        budgets = draft.view.pods[pod.uid].disruptions_allowed
        if budgets is None:
            draft.needs_disruption_budgets = True
            return True
        wanted.update(budgets.keys())
        allowed |= budgets
    own = {pod.uid for pod in pods}
    short = [
        name
        for name, count in sorted(wanted.items())
        if count + draft.budgets.disruptions(name, own) > allowed[name]
    ]
    since = draft.status.disruption_wait_since or draft.now
    limit = since + draft.policy.disruption_wait
    if not short or draft.reached(limit):
        return False
    draft.reached(draft.now + _DISRUPTION_POLL)
    draft.waiting_for = f"PodDisruptionBudget {short[0]}, until {format_time(limit)} at the latest"
    if draft.status.disruption_wait_since is None:
        draft.set(disruption_wait_since=since)
        draft.record("WaitingForDisruptionBudget", f"the eviction waits for {draft.waiting_for}")
    return True


def _admitted(draft: Draft, budget: Budget, demands: list[Demand], queue: bool = True) -> bool:
    """If not, and no worse demand is queued already, take a place in that budget's queue."""
    old = draft.before.blocked
    since = old.since if old and old.budget == budget else draft.now
    place = Blocked(budget=budget.value, rank=demands[0].rank, since=since)
    if any(d.force for d in demands) or draft.budgets.admits(draft.view.key, place, draft.now):
        return True
    if queue and draft.status.blocked is None:
        draft.set(blocked=place)
    return False
