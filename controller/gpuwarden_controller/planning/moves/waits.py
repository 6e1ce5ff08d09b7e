"""Records what a pod's move waits for, tells its owner, and detaches or puts back a replica."""

from datetime import timedelta

from gpuwarden.resources.quarantine import MoveKind, PodStatus, WaitsFor
from gpuwarden.text import clip, printable
from gpuwarden_controller.cluster.facts import PodRef
from gpuwarden_controller.planning.causes.faults import describe
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.moves.gates import Gate, lack_of_room
from gpuwarden_controller.planning.moves.grace import own_grace
from gpuwarden_controller.planning.writes import Announce, DetachPod

EVICTION_WAITS = "GPUEvictionWaiting"
# Neither pods nor what they wait for are watched.
_POLL = {
    WaitsFor.REPLACEMENT: timedelta(seconds=2),
    WaitsFor.DISRUPTION_BUDGET: timedelta(seconds=5),
    WaitsFor.ROOM: timedelta(seconds=10),
}
_SELDOM = timedelta(minutes=1)
# A Job waits a while before it makes a pod's successor, and the place must last until then.
_PLACE_LASTS = timedelta(minutes=2)

Changes = dict[str, object]


def note_wait(
    draft: Draft, ref: PodRef, old: PodStatus, gate: Gate | None, moved: Changes
) -> Changes:
    """For a running pod. `moved` has what its move has changed so far."""
    pod, kind = draft.view.pods[ref.uid], gate.kind if gate else None
    waits_for, why = (gate.waits_for, gate.why) if gate else (None, "")
    told = moved["evict_at"] or kind in (MoveKind.URGENT, MoveKind.ORDERED)
    advised = not told and waits_for in (None, WaitsFor.OWNER) and _is_advisable(draft, ref)
    if advised and (lack := lack_of_room(draft, ref)):
        waits_for, why = WaitsFor.ROOM, lack
    since = (
        gate.since if gate and kind else old.waiting_since if waits_for and not old.move else None
    )
    if waits_for:
        since = since or draft.now
        _tell(draft, ref, old, waits_for, why := clip(printable(why), 400), gate)
    elif moved["refusal"]:
        since = since or draft.now
    if gate and gate.detach:
        draft.plan_again_at(draft.now + _POLL[WaitsFor.ROOM])
    recreated = pod.workload.recreated if pod.workload else None
    return {
        "move": kind,
        "waits_for": waits_for,
        "waiting": why if waits_for else None,
        "waiting_since": since,
        "detached_from": _detach(draft, ref, old, bool(gate and gate.detach)),
        "failed_replacements": (gate.failed or None) if gate else None,
        "retry_at": gate.retry_at if gate else None,
        "not_recreated": old.not_recreated if recreated is None else not recreated or None,
        "grace_seconds": old.grace_seconds if pod.unread else own_grace(draft, ref).total_seconds(),
    }


def _is_advisable(draft: Draft, ref: PodRef) -> bool:
    """Whether its job would be advised to move, given room."""
    status = draft.status
    fenced = status.fence and (
        status.faults or status.held or status.needs_person or status.verdict
    )
    return bool(fenced and draft.view.pods[ref.uid].job and not draft.observing)


def _tell(
    draft: Draft, ref: PodRef, old: PodStatus, waits_for: WaitsFor, why: str, gate: Gate | None
) -> None:
    starting = gate is not None and gate.detach
    slow = waits_for is WaitsFor.REPLACEMENT and not starting
    draft.plan_again_at(draft.now + (_SELDOM if slow else _POLL.get(waits_for, _SELDOM)))
    draft.waiting_for = draft.waiting_for or f"{why} ({ref})"
    if old.waits_for is waits_for and (old.detached_from is not None) == starting:
        return
    routine = starting and waits_for is WaitsFor.REPLACEMENT
    draft.record(f"WaitingFor{waits_for}", f"{ref} waits for {why}", not routine, pods=[str(ref)])
    reason = EVICTION_WAITS if waits_for is WaitsFor.DISRUPTION_BUDGET else "GPUMoveWaiting"
    message = f"its move from {draft.view.target} waits for {why}"
    cause = gate.reason if gate else next(map(describe, draft.status.faults), "")
    draft.events.append(Announce(reason, message, not routine, ref, cause))


def _detach(draft: Draft, ref: PodRef, old: PodStatus, wanted: bool) -> str | None:
    """The status says so before the pod does. Another of its GPUs may need it detached too."""
    pod = draft.view.pods[ref.uid]
    others = (each for status in draft.view.neighbours.values() for each in status.pods)
    shared = any(each.uid == ref.uid and each.detached_from for each in others)
    if wanted != pod.detached and not pod.unread and (wanted or not shared):
        draft.pod_writes.insert(0, DetachPod(ref, wanted))
    replicas = pod.workload and pod.workload.replica_set
    return (replicas.name if replicas else old.detached_from) if wanted else None


def keep_places(draft: Draft) -> None:
    status, pods = draft.status, draft.view.pods
    places = list(status.places or ())
    for place in draft.before.places or ():
        if place.uid not in pods or pods[place.uid].terminating:
            until = place.until or (None if place.uid in pods else draft.now + _PLACE_LASTS)
            if until is None or draft.now < until:
                places.append(place.model_copy(update={"until": until}))
                draft.plan_again_at(until or draft.now)
    if places:
        draft.plan_again_at(draft.now + _POLL[WaitsFor.ROOM])
    status.places = tuple(places) or None
    budgets = (p.waiting_since for p in status.pods if p.waits_for is WaitsFor.DISRUPTION_BUDGET)
    status.disruption_wait_since = min(filter(None, budgets), default=None)
