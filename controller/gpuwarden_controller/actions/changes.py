"""Place a hold, lift a hold, release a GPU."""

from datetime import datetime
from typing import Any, NamedTuple

from gpuwarden.faults import Action
from gpuwarden.kube.client import Client
from gpuwarden.names import MAINTENANCE_PREFIX, digest
from gpuwarden.resources.quarantine import (
    MAX_HOLDS,
    Effect,
    Hold,
    QuarantineSpec,
    QuarantineStatus,
    Release,
    Target,
)
from gpuwarden.text import clip, counted
from gpuwarden.units import format_duration, shown
from gpuwarden_controller.actions.caution import caution
from gpuwarden_controller.actions.forecast import forecast, read_pods
from gpuwarden_controller.actions.maintenance import MaintenanceActions
from gpuwarden_controller.actions.refusals import refuse_if_observing
from gpuwarden_controller.actions.specs import Specs
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.cluster.facts import View
from gpuwarden_controller.interface.answers import HoldInfo, Placed, Released, State
from gpuwarden_controller.interface.problems import Cause, Problem
from gpuwarden_controller.interface.requests import HoldTerms, ReleaseRequest
from gpuwarden_controller.queries import targets
from gpuwarden_controller.queries.describe import hold_info, holds_on, pod_info
from gpuwarden_controller.queries.maintenance import Scope
from gpuwarden_controller.queries.states import STATE_OF_PHASE, open_faults

_MAX_NAME = 256
_MAX_ACKNOWLEDGED = 64
_UNCONFIRMED = (
    "no controller has acted on the hold yet; it stays, and may have to wait for a budget"
)
_PATIENCE_SECONDS = 8.0


class _Bid(NamedTuple):
    """A stored hold that needs room in a budget, and the one in force before it."""

    hold: Hold
    replaced: Hold | None


def hold_id(by: str, key: str, topic: str) -> str:
    return digest(by, key, topic, length=12)


class Actions:
    def __init__(self, client: Client, caches: Caches, leader_expected: bool = True) -> None:
        self._patience = _PATIENCE_SECONDS if leader_expected else 0.0
        self.fleet = caches.fleet
        self._client = client
        self._specs = Specs(client, caches)
        self.maintenance = MaintenanceActions(client, caches, self._patience)

    async def hold(self, scope: Scope, terms: HoldTerms, by: str, dry_run: bool = False) -> Placed:
        """One device, from now, is held as for a fault. Anything else is maintenance."""
        if len(scope.targets) == 1 and not (scope.nodes or terms.start):
            return await self.place(scope.targets[0], terms, by, dry_run)
        return await self.maintenance.place(scope, terms, by, dry_run)

    async def place(
        self, target: Target, terms: HoldTerms, by: str, dry_run: bool = False
    ) -> Placed:
        """A repeat is the same hold, on the repeat's terms."""
        key = targets.key_of(self.fleet, target)

        async def decide() -> tuple[QuarantineSpec | None, tuple[Placed, _Bid | None]]:
            pods = await read_pods(self._client, self.fleet.view(key, target))
            view, now = self.fleet.view(key, target), clock.now()
            spec, hold, old = _with_hold(view, target, terms, by, terms.reason, now)
            status = forecast(self.fleet, key, spec, pods, self._specs.writing, now)
            # A hold that is only renewed asks for nothing that it doesn't have.
            if asks := old is None or old.effect is not hold.effect:
                refuse_if_observing(self.fleet, view)
            if asks and (refusal := self._over_budget(hold, status)):
                raise refusal
            node = view.identity.node
            answer = Placed(
                **dict(hold_info(key, target, node, hold)),
                **_outlook(status, dry_run),
                created=old is None,
                replaces=hold_info(key, target, node, old) if old and old != hold else None,
            )
            needs_room = asks and _granted(hold, status) and not (dry_run or hold.force)
            bid = _Bid(hold, old) if needs_room else None
            return None if dry_run or hold == old else spec, (answer, bid)

        answer, bid = await self._specs.edit(key, decide)
        if bid and not await self._confirm(key, bid):
            return answer.model_copy(update={"state": State.PENDING, "message": _UNCONFIRMED})
        return answer

    async def _confirm(self, key: str, bid: _Bid) -> bool:
        """Only the leader knows who got a budget's last seat: another replica may have promised it.

        A hold that lost is taken back, and refused. False if the leader has not decided in time.
        """
        hold = bid.hold

        def decided(status: QuarantineStatus) -> bool:
            return hold.id in status.holds and bool(status.blocked or _granted(hold, status))

        async def take_back() -> tuple[QuarantineSpec | None, Problem | None]:
            found = self.fleet.quarantines.get(key)
            if found is None or not (refusal := self._over_budget(hold, found.status)):
                return None, None
            before = bid.replaced or hold.model_copy(update={"lifted_by": hold.by})
            holds = tuple(before if other.id == hold.id else other for other in found.spec.holds)
            return found.spec.model_copy(update={"holds": holds}), refusal

        if not await self._specs.await_status(key, decided, self._patience):
            return False
        if refusal := await self._specs.edit(key, take_back):
            raise refusal
        return True

    async def enqueue(
        self, target: Target, terms: HoldTerms, by: str, topic: str, alert: str
    ) -> HoldInfo:
        """A hold that waits for its budget instead of being refused. `topic` identifies it."""
        key = targets.key_of(self.fleet, target)

        async def decide() -> tuple[QuarantineSpec | None, HoldInfo]:
            view = self.fleet.view(key, target)
            spec, hold, old = _with_hold(view, target, terms, by, topic, clock.now(), alert)
            return None if hold == old else spec, hold_info(key, target, view.identity.node, hold)

        return await self._specs.edit(key, decide)

    async def lift(self, id_: str, by: str) -> HoldInfo:
        key, _, own_id = id_.strip().partition(".")
        key = key.lower()
        if key.startswith(MAINTENANCE_PREFIX):
            return await self.maintenance.lift(id_, by)
        missing = Problem(
            Cause.NOT_FOUND, f"no hold has the id {shown(id_)}; it may have ended already"
        )
        if not (own_id and key.isascii() and key.replace("-", "").isalnum() and len(key) < 64):
            raise missing

        async def decide() -> tuple[QuarantineSpec, HoldInfo]:
            quarantine, now = self.fleet.quarantines.get(key), clock.now()
            holds = quarantine.spec.holds if quarantine else ()
            hold = next((h for h in holds if h.id == own_id and h.active(now)), None)
            if quarantine is None or hold is None:
                raise missing
            lifted = hold.model_copy(update={"lifted_by": clip(by, _MAX_NAME)})
            update = {"holds": tuple(lifted if h is hold else h for h in holds)}
            info = hold_info(key, quarantine.spec.target, quarantine.status.node, hold)
            return quarantine.spec.model_copy(update=update), info

        return await self._specs.edit(key, decide)

    async def release(
        self, target: Target, request: ReleaseRequest, by: str, dry_run: bool = False
    ) -> Released:
        key, seen = targets.key_of(self.fleet, target), request.faults

        async def decide() -> tuple[QuarantineSpec | None, Released]:
            nonlocal seen
            pods = await read_pods(self._client, self.fleet.view(key, target))
            view, now = self.fleet.view(key, target), clock.now()
            faults = open_faults(view.quarantine, view.gpu)
            open_ids = [f.id for f in faults if view.policy.action_for(f.kind) is not Action.NOTE]
            # Fixed on the first try: a fault that arrives during a retry was seen by nobody.
            seen = open_ids if seen is None else seen
            ids = tuple(id_ for id_ in open_ids if id_ in seen)
            spec = _with_release(view, target, ids, request.reason, by, now)
            status = forecast(self.fleet, key, spec, pods, self._specs.writing, now)
            acknowledged = tuple(fault for fault in faults if fault.id in ids)
            answer = Released(
                id=target.gpu or key,
                acknowledged=ids,
                faults=acknowledged,
                holds=holds_on(self.fleet, key, view.identity.node, now),
                caution=caution(view, acknowledged, now),
                **_outlook(status, dry_run),
            )
            return spec if (view.quarantine or ids) and not dry_run else None, answer

        return await self._specs.edit(key, decide)

    def _over_budget(self, hold: Hold, status: QuarantineStatus) -> Problem | None:
        if status.blocked is None or _granted(hold, status):
            return None
        budget = Budget(status.blocked.budget)
        limit = counted(self.fleet.budgets.limit(budget), "GPU")
        if budget is Budget.EVICTIONS:
            window = format_duration(self.fleet.policy.budget.window)
            spent = f"budget.evictions allows {limit} in {window}, and is spent"
        else:
            spent = f"budget.quarantined allows {limit} of the {budget} kind, and is full"
        return Problem(Cause.OVER_BUDGET, f"{spent}; wait, raise it in the policy, or use force")


def _granted(hold: Hold, status: QuarantineStatus) -> bool:
    return bool(status.countdown if hold.effect is Effect.NO_EXECUTE else status.fence)


def _spec_of(view: View, target: Target) -> QuarantineSpec:
    return view.quarantine.spec if view.quarantine else QuarantineSpec(target=target)


def _with_hold(
    view: View,
    target: Target,
    terms: HoldTerms,
    by: str,
    topic: str,
    now: datetime,
    alert: str | None = None,
) -> tuple[QuarantineSpec, Hold, Hold | None]:
    """The new spec, the hold, and the one in force that it replaces."""
    if view.identity.retired:
        raise Problem(Cause.NOT_FOUND, f"{target} has left the cluster: {view.identity.retired}")
    spec, id_ = _spec_of(view, target), hold_id(by, view.key, topic)
    old = next((hold for hold in spec.holds if hold.id == id_ and hold.active(now)), None)
    hold = Hold(
        id=id_,
        effect=terms.effect,
        reason=terms.reason,
        by=clip(by, _MAX_NAME),
        created_at=old.created_at if old else now,
        expires_at=terms.expiry(now),
        force=terms.force,
        alert=alert,
    )
    others = [other for other in spec.holds if other.id != id_]
    if len(others) >= MAX_HOLDS:
        others = [other for other in others if other.active(now)]
    if len(others) >= MAX_HOLDS:
        detail = f"{target} already has {MAX_HOLDS} holds, which is the limit; lift one first"
        raise Problem(Cause.TOO_MANY_HOLDS, detail)
    return spec.model_copy(update={"holds": (*others, hold)}), hold, old


def _with_release(
    view: View, target: Target, ids: tuple[str, ...], reason: str, by: str, now: datetime
) -> QuarantineSpec:
    spec = _spec_of(view, target)
    if view.quarantine and spec.release and spec.release.at != view.quarantine.status.last_release:
        # The controller has yet to see the last release, and this one takes its place.
        ids = tuple(dict.fromkeys([*ids, *(spec.release.faults or ())]))
    release = Release(at=now, by=clip(by, _MAX_NAME), reason=reason, faults=ids[:_MAX_ACKNOWLEDGED])
    return spec.model_copy(update={"release": release})


def _outlook(status: QuarantineStatus, dry_run: bool) -> dict[str, Any]:
    return {
        "dry_run": dry_run,
        "state": STATE_OF_PHASE[status.phase] if status.phase else State.PENDING,
        "message": status.message,
        "devices": status.devices,
        "pods": tuple(pod_info(pod) for pod in status.pods if pod.evict_at),
        "staying": tuple(pod_info(pod) for pod in status.pods if not pod.evict_at),
    }
