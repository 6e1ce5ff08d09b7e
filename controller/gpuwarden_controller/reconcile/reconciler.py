"""The leader's work: plan what changed, and carry the plans out."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gpuwarden.kube import kinds
from gpuwarden.kube.client import STRATEGIC_PATCH, Client
from gpuwarden.kube.errors import ApiError, retry_delay
from gpuwarden_controller.cluster import clock, objects
from gpuwarden_controller.cluster.budgets import seats_of
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.cluster.facts import Pod, PodRef, View
from gpuwarden_controller.planning.nodes import node_needs
from gpuwarden_controller.planning.plan import plan
from gpuwarden_controller.planning.writes import Plan, Write
from gpuwarden_controller.reconcile import bodies
from gpuwarden_controller.reconcile.events import Events
from gpuwarden_controller.reconcile.housekeeping import Housekeeping
from gpuwarden_controller.reconcile.jobs import JobReconciler
from gpuwarden_controller.reconcile.repair_jobs import RepairSite
from gpuwarden_controller.reconcile.repair_runner import RepairRunner
from gpuwarden_controller.reconcile.work_queue import WorkQueue
from gpuwarden_controller.reconcile.writer import Writer

_WORKERS = 16
_TICK_SECONDS = 0.25
# Timers run on the monotonic clock; this bounds the error if the wall clock is stepped.
_LONGEST_SLEEP = 600.0
# What only a leader writes, and so what a new one must have seen all of.
_OWN_KINDS = (kinds.QUARANTINE, kinds.RULE, kinds.EVICTION, kinds.JOB)


class Reconciler:
    """Lives for one term of leadership."""

    def __init__(
        self,
        client: Client,
        caches: Caches,
        guard: Callable[[], None],
        site: RepairSite | None,
        on_write: Callable[[View, Write], None],
    ) -> None:
        self._client = client
        self._caches = caches
        self._fleet = caches.fleet
        self._guard = guard
        self._devices: WorkQueue[str] = WorkQueue(self._reconcile)
        self._events = Events(client, guard, self._devices.idle)
        self._repairs = RepairRunner(client, caches, site) if site else None
        self._writer = Writer(client, caches, self._events, guard, self._repairs, on_write)
        self._housekeeping = Housekeeping(client, caches, self._events, guard)
        self._jobs = JobReconciler(client, caches, self._events, guard, self._devices.idle)
        self._nodes: WorkQueue[str] = WorkQueue(self._reconcile_node)
        self._unsure: set[str] = set()

    async def run(self) -> None:
        await self._catch_up()
        idle = self._caches.on_change, self._caches.on_report
        self._caches.on_change = self._take_changes
        self._caches.on_report = self._housekeeping.announce_notes
        self._fleet.touch_all()
        self._take_changes()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._devices.run(_WORKERS))
                group.create_task(self._nodes.run(2))
                group.create_task(self._jobs.run())
                group.create_task(self._events.run())
                group.create_task(self._housekeeping.run())
                while True:
                    await asyncio.sleep(_TICK_SECONDS)
                    self._fleet.dirty.update(self._fleet.budgets.admissible(clock.now()))
                    self._take_changes()
        finally:
            self._caches.on_change, self._caches.on_report = idle
            for key in self._unsure:
                self._fleet.budgets.hold(f"plan {key}", ())

    async def _catch_up(self) -> None:
        failures = 0
        while True:
            await self._caches.until_current()
            try:
                return await self._caches.load(*_OWN_KINDS)
            except ApiError as error:
                failures += 1
                await asyncio.sleep(retry_delay(failures, error))

    def _take_changes(self) -> None:
        fleet = self._fleet
        # Several faults may arrive at once, and the gravest should meet the budget first.
        for key in sorted(fleet.dirty, key=fleet.urgency):
            self._devices.add(key)
        for node in fleet.dirty_nodes:
            self._nodes.add(node)
        for job in fleet.dirty_jobs:
            self._jobs.queue.add(job)
        fleet.forget_changes()

    async def _reconcile(self, key: str) -> float | None:
        await self._caches.until_current()
        budgets = self._fleet.budgets
        if key in self._unsure:
            # The last plan broke off, and its write may have landed. Its seats are kept until
            # the quarantine has been read back.
            if found := await self._client.get(kinds.QUARANTINE, key):
                self._caches.mirrors[kinds.QUARANTINE].wrote(found)
            self._unsure.discard(key)
            budgets.hold(f"plan {key}", ())
        if self._fleet.needs_no_plan(key):
            return None
        view, result = await self._plan(key)
        budgets.hold(f"plan {key}", seats_of(key, result.status))
        self._unsure.add(key)
        await self._writer.carry_out(view, result)
        self._unsure.discard(key)
        budgets.hold(f"plan {key}", ())
        self._take_changes()
        if result.wake_at is None:
            return None
        return min(_LONGEST_SLEEP, (result.wake_at - clock.now()).total_seconds())

    async def _plan(self, key: str) -> tuple[View, Plan]:
        """Nothing is awaited between the last look at the fleet and the return."""
        pods: dict[PodRef, Pod | None] = {}
        jobs_read, run = None, None
        while True:
            view = self._fleet.view(key)
            if self._repairs and view.quarantine and view.jobs != jobs_read:
                jobs_read, run = view.jobs, await self._repairs.read_run(view)
                continue
            if unread := {pod for use in view.uses for pod in use.pods} - pods.keys():
                for ref in unread:
                    pods[ref] = await self._read_pod(key, ref)
                continue
            view = replace(
                view, pods={ref.uid: pod for ref, pod in pods.items() if pod}, job_run=run
            )
            result = plan(view, self._fleet.budgets, clock.now())
            if not result.needs_disruption_budgets:
                return view, result
            await self._add_disruption_budgets(pods)

    async def _read_pod(self, key: str, ref: PodRef) -> Pod | None:
        """Pods are read when needed, and never cached: a cluster has too many."""
        pod = objects.pod(await self._client.get(kinds.POD, ref.name, ref.namespace), ref.uid)
        return pod and self._writer.pods.with_outcomes(key, ref.uid, pod)

    async def _add_disruption_budgets(self, pods: dict[PodRef, Pod | None]) -> None:
        for namespace in {ref.namespace for ref in pods}:
            budgets = await self._client.list_all(kinds.DISRUPTION_BUDGET, namespace)
            for ref, pod in pods.items():
                if pod and ref.namespace == namespace:
                    allowed = objects.disruptions_allowed(budgets, pod.labels)
                    pods[ref] = pod._replace(disruptions_allowed=allowed)

    async def _reconcile_node(self, name: str) -> None:
        await self._caches.until_current()
        node, needs = self._fleet.nodes.get(name), node_needs(self._fleet.quarantines_on(name))
        if node is None or node.needs == needs.annotation:
            return
        # The cache has only nodes' metadata, and the controller may list them but not get one.
        named = {"fieldSelector": f"metadata.name={name}"}
        for found in await self._client.list_all(kinds.NODE, query=named):
            self._guard()
            patch = bodies.node_conditions(needs, found, clock.now())
            saved = await self._client.patch(kinds.NODE, name, patch, "", "status", STRATEGIC_PATCH)
            self._caches.mirrors[kinds.NODE].wrote(saved)
