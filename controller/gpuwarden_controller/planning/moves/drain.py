"""Acts on what `table.py` decides: it warns pods, takes warnings back, and evicts."""

from datetime import timedelta

from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import PodStatus
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.facts import PodRef, Use
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.moves.advice import advise
from gpuwarden_controller.planning.moves.countdown import Order
from gpuwarden_controller.planning.moves.job_pods import note_job_pods
from gpuwarden_controller.planning.moves.table import Move, decide
from gpuwarden_controller.planning.moves.warning import tell_of_maintenance, warn, withdraw
from gpuwarden_controller.planning.writes import Announce, EvictPod, PutRule

LEFT_EARLY = "PodLeftBeforeDeadline"
_RETRY = timedelta(seconds=10)
_REREAD = timedelta(seconds=5)
# A tenant can make any number. The Eviction API refuses a pod that has more than one.
_MAX_BUDGETS = 4


def move_pods(draft: Draft, order: Order | None, in_trouble: bool) -> list[PutRule]:
    """Returns the NoExecute rules that are due."""
    view = draft.view
    moves, rules = decide(draft, order) if order else ({}, [])
    # A planned hold can't begin, nor another go on, while it may have been called off unseen.
    sure = order and order.begun and not (order.only_maintenance and _may_be_called_off(draft))
    uses: dict[PodRef, list[Use]] = {}
    for use in view.uses:
        for pod in draft.pods_on(use):
            uses.setdefault(pod, []).append(use)
    pods = [_move(draft, ref, uses[ref], moves.get(ref), bool(sure)) for ref in sorted(uses)]
    draft.status.pods = tuple(pods) if in_trouble else ()
    # A claim doesn't change when a group's pods do.
    grouped = in_trouble and any(use.groups for use in view.uses)
    if grouped or any(pod.unread for pod in view.pods.values()):
        draft.plan_again_at(draft.now + _REREAD)
    _record_early_leavers(draft)
    note_job_pods(draft, {ref.uid for ref, move in moves.items() if sure and draft.now >= move.at})
    return rules


def _may_be_called_off(draft: Draft) -> bool:
    unreadable = any(h.id in draft.view.unreadable_maintenance for h in draft.status.maintenance)
    return unreadable or kinds.MAINTENANCE in draft.view.behind


def _move(draft: Draft, ref: PodRef, uses: list[Use], move: Move | None, sure: bool) -> PodStatus:
    pod = draft.view.pods[ref.uid]
    old = draft.pods_before.get(ref.uid) or PodStatus(**ref._asdict(), claim=uses[0].claim)
    new: dict[str, object] = {"refusal": None}
    tell_of_maintenance(draft, ref)
    if pod.terminating:
        # Pods aren't watched, and one can finish before its claim says so.
        draft.plan_again_at(draft.now + _RETRY)
    elif move:
        warn(draft, ref, move.at, move.start, old)
        new["grace_from"], new["warned_by"] = move.start or (None, None)
        new["evict_at"] = move.at
        if old.evict_at != move.at and pod.disruptions_allowed is not None:
            new["disruption_budgets"] = tuple(sorted(pod.disruptions_allowed))[:_MAX_BUDGETS]
        draft.plan_again_at(move.at if draft.now < move.at and pod.job else move.at + move.slack)
        if sure and draft.now >= move.at + move.slack:
            new["refusal"] = _evict(draft, ref, old.refusal)
    else:
        withdraw(draft, ref, old)
        new |= {"evict_at": None, "grace_from": None, "warned_by": None, "disruption_budgets": ()}
    return old.model_copy(update=new | {"advice": advise(draft, ref, uses, old.advice)})


def _evict(draft: Draft, ref: PodRef, refused: str | None) -> str | None:
    """Returns why the Eviction API refuses, if it does."""
    refusal = draft.view.pods[ref.uid].refusal
    if refusal and draft.now < refusal.at + _RETRY:
        draft.plan_again_at(refusal.at + _RETRY)
    else:
        draft.pod_writes.append(EvictPod(ref))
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
