"""Acts on what `table.py` decides: it warns pods, takes warnings back, and evicts."""

from datetime import timedelta

from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import PodStatus
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.facts import PodRef, Use
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.rules import is_fenced
from gpuwarden_controller.planning.moves.advice import advise
from gpuwarden_controller.planning.moves.countdown import Orders
from gpuwarden_controller.planning.moves.gates import Gate
from gpuwarden_controller.planning.moves.job_pods import note_job_pods
from gpuwarden_controller.planning.moves.table import Move, decide
from gpuwarden_controller.planning.moves.waits import Changes, keep_places, note_wait
from gpuwarden_controller.planning.moves.warning import tell_of_maintenance, warn, withdraw
from gpuwarden_controller.planning.writes import Announce, EvictPod, PutRule

LEFT_EARLY = "PodLeftBeforeDeadline"
_RETRY = timedelta(seconds=10)
_REREAD = timedelta(seconds=5)
# A tenant can make any number. The Eviction API refuses a pod that has more than one.
_MAX_BUDGETS = 4


def move_pods(draft: Draft, orders: Orders, in_trouble: bool) -> list[PutRule]:
    """Returns the NoExecute rules that are due."""
    view, order = draft.view, orders.order
    moves, rules = decide(draft, order) if order else ({}, [])
    # A planned hold can't begin, nor another go on, while it may have been called off unseen.
    sure = bool(
        order and order.begun and not (order.only_maintenance and _may_be_called_off(draft))
    )
    uses: dict[PodRef, list[Use]] = {}
    for use in view.uses:
        for pod in draft.pods_on(use):
            uses.setdefault(pod, []).append(use)
    pods, overdue = [], set()
    for ref in sorted(uses):
        old = draft.pods_before.get(ref.uid) or PodStatus(**ref._asdict(), claim=uses[ref][0].claim)
        gate, move, leaves = (
            _gate_of(orders, ref, ref in moves),
            moves.get(ref),
            _asked_to_leave(draft, ref),
        )
        tell_of_maintenance(draft, ref)
        if view.pods[ref.uid].terminating:
            # Pods aren't watched, and one can finish before its claim says so.
            draft.plan_again_at(draft.now + _RETRY)
            new: Changes = {
                "refusal": None,
                "disruption_budgets": (),
                "waits_for": None,
                "waiting": None,
            }
        else:
            new = _leave(draft, ref, old) if leaves else _move(draft, ref, old, move, gate, sure)
            new |= note_wait(draft, ref, old, None if leaves else gate, new)
        if leaves or (move and sure and draft.now >= move.at):
            overdue.add(ref.uid)
        pods.append(
            old.model_copy(update=new | {"advice": advise(draft, ref, uses[ref], old.advice)})
        )
    draft.status.pods = tuple(pods) if in_trouble else ()
    # A claim doesn't change when a group's pods do.
    grouped = in_trouble and any(use.groups for use in view.uses)
    if grouped or any(pod.unread for pod in view.pods.values()):
        draft.plan_again_at(draft.now + _REREAD)
    _record_early_leavers(draft)
    note_job_pods(draft, overdue)
    keep_places(draft)
    return rules


def _gate_of(orders: Orders, ref: PodRef, goes: bool) -> Gate | None:
    """An optional move may go on while a hold is only planned."""
    both = (orders.order and orders.order.gates, orders.gates)
    found = [gates.seen[ref] for gates in both if gates and ref in gates.seen]
    return (found[0] if goes else found[-1]) if found else None


def _asked_to_leave(draft: Draft, ref: PodRef) -> bool:
    """Its container saved and exited on a warning or advice, and would start again on this GPU."""
    pod, fence, old = draft.view.pods[ref.uid], draft.status.fence, draft.pods_before.get(ref.uid)
    told = old and (old.evict_at or pod.job)
    if not (fence and told and pod.restarts_in_place) or draft.observing or pod.terminating:
        return False
    draft.plan_again_at(draft.now + _REREAD)
    since = fence.since.replace(microsecond=0)
    return pod.asked_to_leave is not None and pod.asked_to_leave >= since and is_fenced(draft)


def _leave(draft: Draft, ref: PodRef, old: PodStatus) -> Changes:
    now = draft.now.replace(microsecond=0)
    write = EvictPod(ref, f"its container asked to leave {draft.view.target}", force=True)
    return {"evict_at": min(now, old.evict_at or now), "refusal": _evict(draft, write, old.refusal)}


def _may_be_called_off(draft: Draft) -> bool:
    unreadable = any(h.id in draft.view.unreadable_maintenance for h in draft.status.maintenance)
    return unreadable or kinds.MAINTENANCE in draft.view.behind


def _move(
    draft: Draft, ref: PodRef, old: PodStatus, move: Move | None, gate: Gate | None, sure: bool
) -> Changes:
    pod, new = draft.view.pods[ref.uid], Changes(refusal=None)
    if move is None or gate is None:
        withdraw(draft, ref, old)
        return new | {
            "evict_at": None,
            "grace_from": None,
            "warned_by": None,
            "disruption_budgets": (),
        }
    warn(draft, ref, move.at, move.start, old)
    new["grace_from"], new["warned_by"] = move.start or (None, None)
    new["evict_at"] = move.at
    if pod.disruptions_allowed is not None:
        new["disruption_budgets"] = tuple(sorted(pod.disruptions_allowed))[:_MAX_BUDGETS]
    draft.plan_again_at(move.at if draft.now < move.at and pod.job else move.at + move.slack)
    if sure and draft.now >= move.at + move.slack:
        why = f"it was on {draft.view.target} at its deadline"
        new["refusal"] = _evict(draft, EvictPod(ref, why, gate.force), old.refusal)
    return new


def _evict(draft: Draft, write: EvictPod, refused: str | None) -> str | None:
    """Returns why the Eviction API refuses, if it does."""
    ref = write.pod
    refusal = draft.view.pods[ref.uid].refusal
    if refusal and draft.now < refusal.at + _RETRY:
        draft.plan_again_at(refusal.at + _RETRY)
    else:
        draft.pod_writes.append(write)
    if refusal and refused is None:
        message = f"{ref} is past its deadline, and its eviction is refused: {refusal.message}"
        draft.record("EvictionRefused", message, pods=(str(ref),))
        draft.events.append(Announce("GPUEvictionRefused", message, pod=ref))
    return refusal.message if refusal else refused


def _record_early_leavers(draft: Draft) -> None:
    """Otherwise a pod that crashed during its grace would later pass for evicted."""
    countdown = draft.countdown_before
    # Pods also drop out of view with a name that this GPU no longer has.
    if countdown is None or set(draft.before.devices) - set(draft.status.devices):
        return
    for old in draft.before.pods:
        if old.evict_at and draft.now < old.evict_at and old.uid not in draft.view.pods:
            ref = PodRef(old.namespace, old.name, old.uid)
            message = (
                f"{ref} had ended or was deleted by {format_time(draft.now)}, before its eviction "
                f"from this GPU was due at {format_time(old.evict_at)}"
            )
            draft.record(LEFT_EARLY, message, warning=False, pods=[str(ref)])
            draft.events.append(Announce(LEFT_EARLY, message, False, ref, countdown.reason))
