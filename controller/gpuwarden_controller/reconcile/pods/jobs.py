"""Carries out the plans for jobs of many pods, apart from the work that fences GPUs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.names import digest
from gpuwarden.resources.job import JobRef
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.cluster.facts import PodRef
from gpuwarden_controller.cluster.pods.jobs import Member, job_of, member
from gpuwarden_controller.planning.moves.jobs import ANNOTATIONS, OwnerEvent, plan_job
from gpuwarden_controller.reconcile.events import Events
from gpuwarden_controller.reconcile.pods.writer import is_refusal, pod_subject, request_eviction
from gpuwarden_controller.reconcile.work_queue import WorkQueue, give_way

_JOBS_AT_ONCE = 4
# For all jobs together: enough to keep the API server busy, and too few to hold up a fence.
_WRITES_AT_ONCE = 4
_GIVE_WAY_SECONDS = 0.1
_REFUSED_SECONDS = 10.0


class JobReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        events: Events,
        lull: asyncio.Event,
    ) -> None:
        """Each write gives way for a moment, unless `lull` is set."""
        self._lull = lull
        self.queue: WorkQueue[JobRef] = WorkQueue(self.reconcile)
        self._search: WorkQueue[str] = WorkQueue(self._find_told_jobs)
        self._client = client
        self._caches = caches
        self._events = events
        self._writes = asyncio.Semaphore(_WRITES_AT_ONCE)

    async def run(self) -> None:
        self._search.add("pods")
        async with asyncio.TaskGroup() as group:
            group.create_task(self.queue.run(_JOBS_AT_ONCE))
            group.create_task(self._search.run(1))

    async def _find_told_jobs(self, _: str) -> None:
        """The last leader may have left a warning whose quarantine no longer names the job."""
        namespaces = {
            pod["metadata"]["namespace"]
            async for page in self._client.pages(kinds.POD, metadata_only=True)
            for pod in page["items"]
            if pod["metadata"].get("annotations", {}).keys() & ANNOTATIONS
        }
        for namespace in namespaces:
            async for page in self._client.pages(kinds.POD, namespace):
                for pod in page["items"]:
                    told = pod["metadata"].get("annotations", {}).keys() & ANNOTATIONS
                    if told and (job := job_of(pod)):
                        self.queue.add(job)

    async def reconcile(self, job: JobRef) -> float | None:
        await self._caches.until_current()
        query = {"labelSelector": job.selector}
        pods = [
            member(pod, job)
            async for page in self._client.pages(kinds.POD, job.namespace, query)
            for pod in page["items"]
            if job_of(pod) == job
        ]
        plan = plan_job(job, self._caches.fleet.statuses_with(job), pods, clock.now())
        if plan.event:
            self._announce(job, plan.event)
        failures = await self._write_all(
            [
                *(partial(self._evict, _ref(job, pod), why) for pod, why in plan.evict),
                *(partial(self._annotate, _ref(job, pod), new) for pod, new in plan.annotate),
            ]
        )
        if transient := [error for error in failures if error.transient and error.status != 429]:
            raise transient[0]
        waits = [(plan.wake_at - clock.now()).total_seconds()] if plan.wake_at else []
        return min(waits + [_REFUSED_SECONDS] * bool(failures), default=None)

    async def _write_all(self, writes: Sequence[Callable[[], Awaitable[None]]]) -> list[ApiError]:
        """One pod that refuses doesn't stop the rest."""
        waiting, failures = iter(writes), []

        async def work() -> None:
            for write in waiting:
                async with self._writes:
                    await give_way(self._lull, _GIVE_WAY_SECONDS)
                    try:
                        await write()
                    except ApiError as error:
                        failures.append(error)

        await asyncio.gather(*(work() for _ in range(_WRITES_AT_ONCE)))
        return [error for error in failures if error.status != 404]

    async def _annotate(self, pod: PodRef, annotations: Mapping[str, str | None]) -> None:
        # With the UID, a new pod of the same name refuses the patch.
        patch = {"metadata": {"uid": pod.uid, "annotations": annotations}}
        try:
            await self._client.patch(kinds.POD, pod.name, patch, pod.namespace)
        except ApiError as error:
            if error.status in (400, 403):
                self._refused(pod, "GPUWarningRefused", f"its job can't be told: {error}")
            raise

    async def _evict(self, pod: PodRef, why: str) -> None:
        try:
            await request_eviction(self._client, pod)
        except ApiError as error:
            if is_refusal(error):
                self._refused(pod, "GPUEvictionRefused", f"{why}, but it can't be evicted: {error}")
            raise
        self._events.emit(pod_subject(pod), "GPUEvictedWithJob", f"evicted, as it asked: {why}")

    def _refused(self, pod: PodRef, reason: str, message: str) -> None:
        self._events.emit_rarely(f"{pod.uid} {reason}", pod_subject(pod), reason, message)

    def _announce(self, job: JobRef, event: OwnerEvent) -> None:
        version, kind, name, uid = event.owner
        about = {"apiVersion": version, "kind": kind, "name": name, "uid": uid}
        once = digest(event.pod_uid, event.reason, length=16)
        self._events.emit(
            about | {"namespace": job.namespace}, event.reason, event.message, once=once
        )


def _ref(job: JobRef, pod: Member) -> PodRef:
    return PodRef(job.namespace, pod.name, pod.uid)
