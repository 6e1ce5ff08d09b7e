"""Whether each pod goes, when, and by whose hand. Each decision is a table, read from the top.

`gates.py` has what each kind of move waits for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from gpuwarden.resources.quarantine import MoveKind
from gpuwarden_controller.cluster.facts import Name, Pod, PodRef, Role, Use, name_of
from gpuwarden_controller.cluster.rule_names import rule_name
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.moves.countdown import Order
from gpuwarden_controller.planning.moves.grace import Grace, countdown_start, grace_in, grace_of
from gpuwarden_controller.planning.moves.warning import GraceStart, grace_start
from gpuwarden_controller.planning.writes import PutRule

# How long Kubernetes' evictor gets, where it is expected to act, before gpuwarden does.
EVICTOR_SLACK = timedelta(seconds=5)
# Ahead of a planned hold, a pod is warned this long before its grace would have to begin.
_LEAD = timedelta(minutes=10)
_TO_READ = timedelta(seconds=10)
_NONE = timedelta(0)


@dataclass
class Case:
    """One running pod's use of one of the GPU's devices."""

    draft: Draft
    order: Order
    ref: PodRef
    use: Use

    @property
    def pod(self) -> Pod:
        return self.draft.view.pods[self.ref.uid]

    @cached_property
    def grace(self) -> Grace:
        return grace_in(self.draft, self.ref, self.use, self.order.taint)

    @cached_property
    def start(self) -> GraceStart | None:
        """None unless it asked for grace."""
        owed = self.grace.owed
        return grace_start(self.draft, self.order.countdown, self.ref, owed) if owed else None

    def deadline(self, at_least: timedelta = _NONE) -> datetime:
        began = self.order.countdown.started_at
        start = self.start.at if self.start else began
        at = max(start + max(self.grace.owed or _NONE, at_least), began)
        if self.start:
            return at
        # One with no grace may have waited long for its turn.
        old, now = self.draft.pods_before.get(self.ref.uid), self.draft.now.replace(microsecond=0)
        return max(at, min(now, old.evict_at or now) if old else now)


def _name_is_contested(case: Case) -> bool:
    return case.use.device in map(name_of, case.draft.view.identity.contested)


def _is_too_early_to_warn(case: Case) -> bool:
    """A job stops on its warning. Nothing is fenced before a hold starts, so the job may land here
    again: such a pod is warned only at the start, or the job would restart over and over.
    """
    draft, planned, before = case.draft, case.order.countdown, case.draft.before.planned
    old = draft.pods_before.get(case.ref.uid)
    if case.order.begun or (
        old and old.evict_at and before and before.started_at == planned.started_at
    ):
        return False
    due = planned.started_at - (case.grace.owed or _NONE) - _LEAD
    draft.plan_again_at(due)
    return draft.now < due or case.pod.created > max(due, planned.planned_at or due)


def _is_unread(case: Case) -> bool:
    """A pod that has never been read gets a while for its annotation to be."""
    old, limit = (
        case.draft.pods_before.get(case.ref.uid),
        case.order.countdown.started_at + _TO_READ,
    )
    seen = old and (old.grace_seconds is not None or old.evict_at)
    return bool(case.pod.unread and not (seen or case.grace.owed)) and case.draft.now < limit


# A pod stays, and is not warned, if any of these holds.
STAYS: dict[str, Callable[[Case], bool]] = {
    "it may be on another card": _name_is_contested,
    "it tolerates the taint without limit": lambda case: case.grace.owed is None,
    "the hold ends before its grace would": lambda case: case.deadline() >= case.order.until,
    "the hold's start is far off": _is_too_early_to_warn,
    "it may have asked for grace": _is_unread,
    "its move must wait": lambda case: (
        not case.order.gates.of(case.ref, bool(case.grace.owed)).open
    ),
}


@dataclass
class Scene:
    """One of the GPU's devices, and all that a NoExecute rule on it would reach."""

    draft: Draft
    order: Order
    name: Name

    def __post_init__(self) -> None:
        draft, taint = self.draft, self.order.taint
        self.uses = {u: grace_of(u, taint) for u in draft.busy_uses() if u.device == self.name}
        cases = [Case(draft, self.order, ref, u) for u in self.uses for ref in draft.running_on(u)]
        self.going: list[Case] = []
        self.staying: list[Case] = []
        for case in cases:
            (self.staying if any(row(case) for row in STAYS.values()) else self.going).append(case)
        self.device = next(
            (d for d in draft.view.identity.devices if name_of(d) == self.name), None
        )
        """None if the name is now another card's."""

    @cached_property
    def wait(self) -> timedelta:
        """The longest grace that the controller must time by itself, holding the rule back.

        Kubernetes would cut some. And a job's other pods follow only one that is seen to go.
        """
        graces = [grace for use, grace in self.uses.items() if use.other_consumers]
        owed = [grace.owed for grace in graces if not grace.honoured]
        owed += [c.grace.owed for c in self.going if c.pod.job or not c.grace.honoured]
        return max(filter(None, owed), default=_NONE)

    @cached_property
    def dated(self) -> datetime:
        """The rule's timeAdded is the last warning, so that no job gets both waits."""
        began, latest = self.order.countdown.started_at, countdown_start(self.draft.now, True)
        # A rule that was dated for a late warning is not made again when that pod has gone.
        rules = (
            r for r in self.draft.view.rules if (r.role, r.selector) == (Role.EVICT, self.name)
        )
        dates = [rule.time_added for rule in rules if rule.time_added and rule.time_added <= latest]
        return max([began, *([case.start.at for case in self.going if case.start] or dates)])


def _has_unlisted_pods(scene: Scene) -> bool:
    groups = [
        u.groups[0] for u, g in scene.uses.items() if g.owed and u.groups and u.other_consumers
    ]
    if groups:
        scene.draft.waiting_for = f"a list of the pods of PodGroup {groups[0]}"
    return bool(groups)


def _would_evict_one_who_stays(scene: Scene) -> bool:
    unlimited = (grace for grace in scene.uses.values() if grace.owed is None)
    return any(case.grace.owed is not None for case in scene.staying) or any(
        not grace.honoured for grace in unlimited
    )


def _would_evict_a_bystander(scene: Scene) -> bool:
    """A job on another card, or a monitor whose toleration Kubernetes drops."""
    uses = (use for use in scene.draft.view.bystanders if use.device == scene.name)
    return any(not (use.admin and grace_of(use, scene.order.taint).honoured) for use in uses)


# A device has no NoExecute rule while any of these holds. The controller then evicts by itself.
NO_RULE: dict[str, Callable[[Scene], bool]] = {
    "the hold has not begun": lambda scene: not scene.order.begun,
    "the name is another card's": lambda scene: scene.device is None,
    "the move must honour disruption budgets": lambda scene: (
        scene.order.gates.kind is not MoveKind.URGENT
        and bool(scene.going or scene.staying or scene.order.gates.kind is MoveKind.OPTIONAL)
    ),
    "a rule would go on if the hold were called off while nobody leads": lambda scene: (
        scene.order.only_maintenance and bool(scene.going)
    ),
    "not all pods are known": _has_unlisted_pods,
    "a pod has yet to be warned": lambda scene: any(
        case.start and not case.start.warned_by for case in scene.going
    ),
    "a pod stays": _would_evict_one_who_stays,
    "it has a bystander": _would_evict_a_bystander,
}


class Move(NamedTuple):
    """Of a pod that goes."""

    at: datetime
    slack: timedelta
    """How long it is then left to Kubernetes' evictor."""
    start: GraceStart | None


def decide(draft: Draft, order: Order) -> tuple[dict[PodRef, Move], list[PutRule]]:
    """The pods that go, and the NoExecute rules that are due."""
    view, moves, rules = draft.view, dict[PodRef, Move](), []
    names = [*map(name_of, view.identity.devices), *(use.device for use in view.uses)]
    for scene in (Scene(draft, order, name) for name in dict.fromkeys(names)):
        device = None if any(row(scene) for row in NO_RULE.values()) else scene.device
        if device and scene.wait and draft.now < scene.dated + scene.wait:
            draft.plan_again_at(scene.dated + scene.wait)
        elif device:
            name = rule_name(view.key, device, Role.EVICT, order.taint.key)
            rules.append(PutRule(name, Role.EVICT, device, order.taint, scene.dated))
        for case in scene.going:
            start = case.start.at if case.start else order.countdown.started_at
            reached = device and device not in view.identity.unpublished and not case.use.extended
            # A replica fails requests for as long as it stays, and that evictor may be off.
            left = reached and not case.pod.template_hash and scene.dated - start < EVICTOR_SLACK
            slack = EVICTOR_SLACK if left else _NONE
            move = Move(case.deadline(scene.wait), slack, case.start)
            moves[case.ref] = min(move, moves.get(case.ref, move), key=lambda each: each[:2])
    return moves, rules
