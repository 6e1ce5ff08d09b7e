"""What a pod's move waits for. While its GPU works, moving it must leave its workload no worse off.

|                       | Urgent           | Ordered                        | Optional             |
|-----------------------|------------------|--------------------------------|----------------------|
| A replica             | Is replaced from | Waits for its replacement, if  | Waits for its        |
|                       | its warning on   | that is scheduled, for a while | replacement          |
| Nothing recreates it  | Goes             | Goes                           | Stays                |
| It has nowhere to go  | Goes             | Goes                           | Stays                |
| A disruption budget   | Is ignored       | Is honoured: for a fault, up   | Is honoured          |
|                       |                  | to `disruptionWait`            |                      |

`ROWS` is that table. Each row may stop the move, or say how it goes on.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuwarden.resources.quarantine import MoveKind, Place, PodStatus, WaitsFor
from gpuwarden.text import counted
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.facts import Pod, PodRef, Workload
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.rules import is_fenced
from gpuwarden_controller.planning.moves.replacement import Progress, progress_of

MOST_REPLACEMENTS = 3
# To start, and between two tries. A large model takes long to load.
_PATIENCE = timedelta(minutes=30)


@dataclass
class Gate:
    """One pod's way through the table."""

    ref: PodRef
    pod: Pod
    old: PodStatus
    kind: MoveKind | None
    reason: str
    since: datetime | None
    """When this move first had to wait."""
    open: bool = True
    waits_for: WaitsFor | None = None
    why: str = ""
    detach: bool = False
    replaced: bool = False
    """Its replacement is ready, so its eviction spends no budget."""
    force: bool = False
    failed: int = 0
    retry_at: datetime | None = None

    @property
    def workload(self) -> Workload:
        return self.pod.workload or Workload()

    def shut(self, waits_for: WaitsFor | None = None, why: str = "") -> None:
        self.open, self.waits_for, self.why = False, waits_for, why


class Gates:
    """For one kind of move. A pod is looked at only once nothing else lets it stay."""

    def __init__(
        self,
        draft: Draft,
        kind: MoveKind,
        reason: str,
        *,
        everyone: bool = True,
        limited: bool = False,
        begun: bool = True,
    ) -> None:
        """`limited`: a disruption budget holds it up only for `disruptionWait`."""
        self.draft, self.kind, self.reason = draft, kind, reason
        self.everyone, self.limited, self.begun = everyone, limited, begun
        self.seen: dict[PodRef, Gate] = {}
        self.disrupted: Counter[str] = Counter()

    def of(self, ref: PodRef, has_grace: bool) -> Gate:
        if ref not in self.seen:
            old = self.draft.pods_before.get(ref.uid) or PodStatus(**ref._asdict(), claim="")
            # An earlier release kept only the GPU's time.
            times = {None: self.draft.before.disruption_wait_since, self.kind: old.waiting_since}
            pod = self.draft.view.pods[ref.uid]
            gate = self.seen[ref] = Gate(ref, pod, old, self.kind, self.reason, times.get(old.move))
            gate.failed, gate.retry_at = old.failed_replacements or 0, old.retry_at
            if self.kind is MoveKind.URGENT:
                _hurry(self, gate, has_grace)
            for row in ROWS.get(self.kind, ()):
                if gate.open:
                    row(self, gate)
        return self.seen[ref]

    def limit(self, gate: Gate) -> datetime:
        """Of an ordered move's patience."""
        return (gate.since or self.draft.now) + self.draft.policy.disruption_wait


def _hurry(gates: Gates, gate: Gate, has_grace: bool) -> None:
    gate.force = True
    if has_grace and gate.pod.template_hash and gates.draft.policy.replace_first and gates.begun:
        known = is_known(gates.draft, gate.pod) and not gate.workload.unread
        gate.detach = _can_be_replaced(gates, gate) if known else gate.pod.detached


def is_known(draft: Draft, pod: Pod, room: bool = False) -> bool:
    """Asks for what isn't, unless that would hold up the fence: its rule brings another plan."""
    known = (pod.room if room else pod.workload) is not None
    if not known and (draft.status.fence is None or is_fenced(draft)):
        draft.needs_room |= room
        draft.needs_workloads |= not room
    return known


def _can_be_replaced(gates: Gates, gate: Gate) -> bool:
    """A ReplicaSet that is scaled to zero, as by a rollout, gets its pod back and deletes it."""
    replicas, policy = gate.workload.replica_set, gates.draft.policy
    able = replicas and replicas.surges and replicas.wanted
    return bool(policy.replace_first and able and not _has_named_claim(gates.draft, gate.ref))


def _has_named_claim(draft: Draft, ref: PodRef) -> bool:
    """Any successor that starts while it runs joins it, on the same GPU."""
    return any(use.named for use in draft.view.uses if ref in use.pods)


def _is_meant(gates: Gates, gate: Gate) -> None:
    if not (gates.everyone or gate.pod.template_hash or gate.old.detached_from):
        gate.kind = None
        if gates.draft.in_reboot:
            gate.shut(WaitsFor.OWNER, "its owner to move it, so that its node can be rebooted")
        else:
            gate.shut()


def _is_read(gates: Gates, gate: Gate) -> None:
    known, unread = is_known(gates.draft, gate.pod), gate.workload.unread
    patient = gates.kind is MoveKind.OPTIONAL or gates.draft.now < gates.limit(gate)
    if not known or (unread and patient):
        gate.detach = gate.old.detached_from is not None
        gate.shut(WaitsFor.OWNER if known else None, f"word of what would recreate it: {unread}")


def _replacement(gates: Gates, gate: Gate) -> None:
    draft, replicas = gates.draft, gate.workload.replica_set
    optional, now = gates.kind is MoveKind.OPTIONAL, gates.draft.now
    if replicas is None or not _can_be_replaced(gates, gate):
        if gate.pod.detached or (replicas and not replicas.wanted):
            gate.shut()
        return
    if not gates.begun:
        # Until the fence is there, its replacement could land on this very node.
        gate.shut()
        return
    patience = max(_PATIENCE, draft.policy.disruption_wait)
    progress, why = progress_of(gate.ref.uid, replicas, now, patience)
    resting = gate.failed >= MOST_REPLACEMENTS or (gate.retry_at and now < gate.retry_at)
    if not resting and (
        progress is Progress.REFUSED or (optional and progress is Progress.FAILING)
    ):
        gate.failed, gate.retry_at, resting = gate.failed + 1, now + patience, True
        gate.why = f"a replacement that can start: {why}"
    if resting:
        # Back in its ReplicaSet, it moves as other pods do, if it must.
        if optional or gate.pod.detached:
            gate.shut(WaitsFor.REPLACEMENT, gate.why or gate.old.waiting or "its replacement")
        return
    gate.detach, gate.replaced = True, progress is Progress.READY
    limit = gates.limit(gate)
    if gate.replaced or not (optional or (now < limit and progress is not Progress.UNSCHEDULABLE)):
        return
    if progress is Progress.UNSCHEDULABLE:
        gate.shut(WaitsFor.ROOM, "room for its replacement, which can't be scheduled")
    else:
        until = "" if optional else f", until {format_time(limit)} at the latest"
        gate.shut(WaitsFor.REPLACEMENT, f"its replacement to be ready{until}")


def _is_recreated(gates: Gates, gate: Gate) -> None:
    if gate.replaced:
        return
    if _has_named_claim(gates.draft, gate.ref):
        gate.shut(WaitsFor.OWNER, "its owner to move it, as its named claim would bring it back")
    elif not gates.everyone:
        gate.shut(WaitsFor.OWNER, "its owner to move it, as it can't be replaced first")
    elif not gate.workload.recreated:
        gate.shut(WaitsFor.OWNER, f"its owner to move it, as {gate.workload.why_not}")


def _has_room(gates: Gates, gate: Gate) -> None:
    if not gate.replaced and (why := lack_of_room(gates.draft, gate.ref)) is not None:
        gate.shut(WaitsFor.ROOM if why else None, why)


def lack_of_room(draft: Draft, ref: PodRef) -> str | None:
    """Promises the pod a place if there is one. Empty if that isn't known yet."""
    pod, places = draft.view.pods[ref.uid], draft.status.places or ()
    if any(place.uid == ref.uid for place in places):
        return None
    if not is_known(draft, pod, room=True) or pod.room is None:
        return ""
    before = {(place.uid, place.node) for place in draft.before.places or ()}
    for node, free in pod.room.nodes.items():
        new = sum(p.gpus for p in places if p.node == node and (p.uid, node) not in before)
        if free - new - draft.budgets.promised(node, ref.uid) >= pod.room.gpus:
            draft.status.places = (*places, Place(uid=ref.uid, node=node, gpus=pod.room.gpus))
            return None
    gpus = counted(pod.room.gpus, f"free {draft.status.hardware.model or 'GPU'}")
    return f"room to move: {gpus} on one node that it may use"


def _disruption_budget(gates: Gates, gate: Gate) -> None:
    """Asked before the warning, on which a job stops. The Eviction API has the last word."""
    draft, allowed, limit = gates.draft, gate.pod.disruptions_allowed or {}, gates.limit(gate)
    gate.force = gates.limited and draft.now >= limit
    if gate.force or gate.old.evict_at or not gate.pod.ready:
        return
    for name, room in sorted(allowed.items()):
        if draft.budgets.disruptions(name, {gate.ref.uid}) + gates.disrupted[name] >= room:
            until = f", until {format_time(limit)} at the latest" * gates.limited
            gate.shut(WaitsFor.DISRUPTION_BUDGET, f"PodDisruptionBudget {name}{until}")
            return
    gates.disrupted.update(allowed.keys())


ROWS: dict[MoveKind, tuple[Callable[[Gates, Gate], None], ...]] = {
    MoveKind.ORDERED: (_is_read, _replacement, _disruption_budget),
    MoveKind.OPTIONAL: (
        _is_meant,
        _is_read,
        _replacement,
        _is_recreated,
        _has_room,
        _disruption_budget,
    ),
}
