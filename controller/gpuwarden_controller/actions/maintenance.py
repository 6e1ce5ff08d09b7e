"""Place and lift a hold on whole nodes or several devices, or one that starts later."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError, retry_delay
from gpuwarden.kube.requirements import require
from gpuwarden.names import MAINTENANCE_PREFIX, digest
from gpuwarden.resources.maintenance import MAX_NAMED, MaintenanceSpec
from gpuwarden.resources.quarantine import Effect
from gpuwarden.text import clip, counted
from gpuwarden.units import format_time, shown
from gpuwarden_controller.actions.forecast import with_pods
from gpuwarden_controller.actions.refusals import refuse_if_observing
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.cluster.facts import View
from gpuwarden_controller.cluster.maintenance import Maintenance
from gpuwarden_controller.cluster.pods import reader
from gpuwarden_controller.interface.answers import HoldInfo, Placed, PodInfo, State
from gpuwarden_controller.interface.problems import Cause, Problem
from gpuwarden_controller.interface.requests import HoldTerms
from gpuwarden_controller.planning.causes.maintenance_limit import over_limit
from gpuwarden_controller.planning.moves.grace import rounded_up
from gpuwarden_controller.planning.plan import plan
from gpuwarden_controller.queries.describe import pod_info
from gpuwarden_controller.queries.maintenance import Scope, covered, maintenance_info

_MAX_NAME = 256
_ATTEMPTS = 30
_UNCONFIRMED = "no controller has accepted the hold yet; it stays, and may have to wait for room"
_CURE = "hold less, choose another time, or raise that in the policy; force does not pass it"
Edit = Callable[[Maintenance | None], MaintenanceSpec | None]


def maintenance_id(by: str, *topic: str) -> str:
    return MAINTENANCE_PREFIX + digest(by, *topic, length=12)


class MaintenanceActions:
    def __init__(self, client: Client, caches: Caches, patience: float) -> None:
        self._client = client
        self._fleet = caches.fleet
        self._holds = caches.fleet.maintenance.by_name
        self._mirror = caches.mirrors[kinds.MAINTENANCE]
        self._patience = patience

    async def place(self, scope: Scope, terms: HoldTerms, by: str, dry_run: bool = False) -> Placed:
        """A repeat is the same hold, on the repeat's terms."""
        name, fleet = maintenance_id(by, terms.reason, *scope.identity), self._fleet
        await require(self._client, kinds.MAINTENANCE)
        # Holds that another replica has just placed take room too.
        await self._mirror.relist()
        now, found = clock.now(), self._holds.get(name)
        old = _unended(found, now)
        spec = _spec(scope, terms, by, old, now)
        others = [each.terms for each in self._holds.values() if each is not found and each.terms]
        if why := over_limit(fleet, spec, found.terms if found else None, others, now):
            raise _refusal(scope, why)
        views = [fleet.view(key, target) for key, target in fleet.maintenance.under(spec).items()]
        for view in views:
            refuse_if_observing(fleet, view)
            if (gone := view.identity.retired) and view.target in scope.targets:
                raise Problem(Cause.NOT_FOUND, f"{view.target} has left the cluster: {gone}")
        info = maintenance_info(fleet, name, spec, now)
        answer = Placed(
            **dict(info),
            **await self._outlook(name, spec, views, covered(info)),
            dry_run=dry_run,
            created=old is None,
            replaces=maintenance_info(fleet, name, old, now) if old and old != spec else None,
        )
        if dry_run:
            return answer
        # Another replica may be storing the same request, and its time of placing stands.
        await self._edit(name, lambda found: _spec(scope, terms, by, _unended(found, now), now))
        if not await self._await_verdict(name):
            return answer.model_copy(update={"state": State.PENDING, "message": _UNCONFIRMED})
        await self._take_back_if_refused(name, scope, old, by)
        return answer

    async def _await_verdict(self, name: str) -> bool:
        """Only the leader knows who got the last room: another replica may have promised it."""
        with suppress(TimeoutError, ApiError):
            async with asyncio.timeout(self._patience):
                for attempt in itertools.count():
                    found = self._holds.get(name)
                    if found is None or found.status.observed_generation >= found.generation:
                        return True
                    await asyncio.sleep(retry_delay(attempt, longest=1.0) / 2)
                    await self._refresh(name)
        return False

    async def _take_back_if_refused(
        self, name: str, scope: Scope, old: MaintenanceSpec | None, by: str
    ) -> None:
        why = ""

        def take_back(found: Maintenance | None) -> MaintenanceSpec | None:
            nonlocal why
            why = found.status.message if found else ""
            return (old or _lifted(found.spec, by)) if found and why else None

        await self._edit(name, take_back)
        if why:
            raise _refusal(scope, why)

    async def enqueue(self, scope: Scope, terms: HoldTerms, by: str, topic: str, alert: str) -> str:
        """A hold that waits for room instead of being refused. `topic` identifies it."""
        name, now = maintenance_id(by, topic), clock.now()
        await self._edit(name, lambda had: _spec(scope, terms, by, _unended(had, now), now, alert))
        return name

    async def lift(self, name: str, by: str) -> HoldInfo:
        name, lifted = name.strip().lower(), []

        def lift(found: Maintenance | None) -> MaintenanceSpec | None:
            now = clock.now()
            if found is None or all(s.ended(now) for s in (found.spec, found.terms or found.spec)):
                return None
            lifted.append(maintenance_info(self._fleet, name, found.terms or found.spec, now))
            return _lifted(found.spec, by)

        valid = name.isascii() and name.replace("-", "").isalnum() and len(name) < 64
        if not (valid and await self._edit(name, lift)):
            detail = f"no hold has the id {shown(name)}; it may have ended already"
            raise Problem(Cause.NOT_FOUND, detail)
        return lifted[-1]

    async def _outlook(
        self, name: str, spec: MaintenanceSpec, views: Sequence[View], what: str
    ) -> dict[str, Any]:
        """The planner is asked what the hold would do now, and a later start then delays that."""
        refs = {pod for view in views for use in view.uses for pod in use.pods}
        pods = await reader.read_pods(self._client, refs)
        hold, now = spec.model_copy(update={"start": None}).on_one_gpu(name, False), clock.now()
        fates: dict[str, PodInfo] = {}
        for view in views:
            rest = (other for other in view.maintenance if other.id != name)
            view = replace(with_pods(view, pods), maintenance=(*rest, hold), behind=frozenset())
            stored = view.quarantine.status if view.quarantine else None
            going = {pod.uid for pod in stored.pods} if stored and stored.countdown else set()
            for pod in plan(view, self._fleet.budgets, now).status.pods:
                if pod.evict_at and spec.start and pod.uid not in going:
                    pod = pod.model_copy(update={"evict_at": max(pod.evict_at, spec.start)})
                if pod.evict_at or pod.uid not in fates:
                    fates[pod.uid] = pod_info(pod)
            await asyncio.sleep(0)  # A large hold must not stall the leader.
        ordered = sorted(fates.values(), key=lambda pod: (pod.namespace, pod.name))
        leaving = tuple(pod for pod in ordered if pod.evict_at)
        state = State.EVICTING if leaving else State.EVICTED
        if not spec.begun(now) or spec.effect is Effect.NO_SCHEDULE:
            state = State.FENCED if spec.begun(now) else State.HEALTHY
        when = f" from {format_time(spec.start)}" if spec.start and not spec.begun(now) else ""
        return {
            "state": state,
            "message": f"holds {what}{when}",
            "devices": tuple(device for view in views for device in view.identity.devices),
            "pods": leaving,
            "staying": tuple(pod for pod in ordered if not pod.evict_at),
        }

    async def _edit(self, name: str, decide: Edit) -> bool:
        """`decide` gives the spec to store, and runs again on a conflict. False if it gave none."""
        for attempt in range(_ATTEMPTS):
            await self._refresh(name)
            found = self._holds.get(name)
            spec = decide(found)
            if spec is None or (found and found.spec == spec):
                return spec is not None
            try:
                if found is None:
                    body = {"metadata": {"name": name}, "spec": spec.to_json()}
                    saved = await self._client.create(kinds.MAINTENANCE, body)
                else:
                    # In a merge patch, only a null removes what the last terms had.
                    fields = spec.model_dump(mode="json") | spec.to_json()
                    patch = {"metadata": {"resourceVersion": found.version}, "spec": fields}
                    saved = await self._client.patch(kinds.MAINTENANCE, name, patch)
            except ApiError as error:
                if error.status != 409 and not (error.status == 404 and found):
                    raise
                await asyncio.sleep(retry_delay(attempt, longest=2.0) / 10)
            else:
                self._mirror.wrote(saved)
                return True
        raise Problem(Cause.UNAVAILABLE, f"GPUMaintenance {name} keeps changing; try again")

    async def _refresh(self, name: str) -> None:
        before = self._holds.get(name)
        if item := await self._client.get(kinds.MAINTENANCE, name):
            self._mirror.wrote(item)
        elif before:
            self._mirror.deleted(name, before.uid)
        if name in self._fleet.maintenance.unreadable:
            detail = f"GPUMaintenance {name} can't be read by this version; upgrade gpuwarden"
            raise Problem(Cause.CONFLICT, detail)


def _unended(found: Maintenance | None, now: datetime) -> MaintenanceSpec | None:
    return found.spec if found and not found.spec.ended(now) else None


def _lifted(spec: MaintenanceSpec, by: str) -> MaintenanceSpec:
    return spec.model_copy(update={"lifted_by": clip(by, _MAX_NAME)})


def _spec(
    scope: Scope,
    terms: HoldTerms,
    by: str,
    old: MaintenanceSpec | None,
    now: datetime,
    alert: str | None = None,
) -> MaintenanceSpec:
    if (count := max(len(scope.nodes), len(scope.targets))) > MAX_NAMED:
        detail = f"it names {count} nodes or devices, and one hold takes at most {MAX_NAMED}"
        raise Problem(Cause.OVER_BUDGET, detail)
    return MaintenanceSpec(
        nodes=scope.nodes,
        targets=scope.targets,
        node_selector=scope.selector,
        effect=terms.effect,
        reason=terms.reason,
        by=clip(by, _MAX_NAME),
        created_at=old.created_at if old else now,
        # Deadlines are in whole seconds.
        start=rounded_up(terms.start) if terms.start else None,
        expires_at=terms.expiry(now),
        alert=alert,
    )


def _refusal(scope: Scope, why: str) -> Problem:
    nodes = counted(len(scope.nodes), "node")
    matches = f"the selector {shown(scope.selector)} matches {nodes}: " if scope.selector else ""
    return Problem(Cause.OVER_BUDGET, f"{matches}{why}; {_CURE}")
