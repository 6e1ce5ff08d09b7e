"""Carries out a plan's writes, in order, and shows each to the caches at once."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import assert_never

from gpuwarden import names
from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.kube.kinds import Kind
from gpuwarden.resources.base import Json
from gpuwarden_controller.cluster import objects
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.cluster.facts import Quarantine, View
from gpuwarden_controller.planning import writes as w
from gpuwarden_controller.reconcile import bodies, placeholders
from gpuwarden_controller.reconcile.events import Events, blaming, subject
from gpuwarden_controller.reconcile.pods.writer import PodWriter, pod_subject
from gpuwarden_controller.reconcile.remedies.runner import RepairRunner
from gpuwarden_controller.reconcile.rule_pacing import RulePacing


class Writer:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        events: Events,
        repairs: RepairRunner | None,
        on_write: Callable[[View, w.Write], None],
    ) -> None:
        self._on_write = on_write
        self._client = client
        self._caches = caches
        self._events = events
        self._repairs = repairs
        self._pacing = RulePacing()
        self.pods = PodWriter(client, caches.fleet, events)

    async def carry_out(self, view: View, plan: w.Plan) -> None:
        self.pods.forget_departed(view)
        quarantine = view.quarantine
        pod_failure: ApiError | None = None
        for write in plan.writes:
            match write:
                case w.NotifyPod():
                    await self.pods.notify(view, write)
                case w.TellOfMaintenance():
                    await self.pods.tell_of_maintenance(view, write)
                case w.EvictPod() | w.DetachPod():
                    try:
                        if isinstance(write, w.EvictPod):
                            await self.pods.evict(view, write)
                        else:
                            await self.pods.detach(view, write)
                    except ApiError as error:
                        pod_failure = pod_failure if error.status == 404 else error
                        continue
                case w.CreateQuarantine():
                    body = bodies.quarantine(view.key, write)
                    quarantine = objects.quarantine(await self._create(kinds.QUARANTINE, body))
                case w.DeleteRule(rule):
                    async with self._turn(rule.selector[1]):
                        await self._delete(kinds.RULE, rule.name, rule.uid)
                case w.DeletePlaceholder(found):
                    uid = await placeholders.remove(self._client, found.name, found.namespace)
                    self._caches.mirrors[kinds.CLAIM].deleted(
                        f"{found.namespace}/{found.name}", uid
                    )
                case w.DeleteEviction(name):
                    await self._client.delete(kinds.EVICTION, name)
                case w.DeleteJob(job):
                    assert self._repairs is not None
                    await self._repairs.delete(job)
                case w.AskProbe(node, uuid, request):
                    wanted = request.model_dump(mode="json") if request else None
                    patch = {"spec": {"gpus": {uuid: wanted}}}
                    self._saw(kinds.REPORT, await self._client.patch(kinds.REPORT, node, patch))
                case _:
                    assert quarantine is not None
                    quarantine = await self._write_for(quarantine, view, write)
            self._on_write(view, write)
        if pod_failure:
            raise pod_failure

    def _turn(self, pool: str) -> AbstractAsyncContextManager[None]:
        return self._pacing.turn(pool) if self._caches.fleet.paces_rules else nullcontext()

    async def _delete(self, kind: Kind, name: str, uid: str, version: str | None = None) -> None:
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        await self._client.delete(kind, name, options={"preconditions": preconditions})
        self._caches.mirrors[kind].deleted(name, uid)

    async def _write_for(
        self,
        quarantine: Quarantine,
        view: View,
        write: w.SaveStatus
        | w.SaveHolds
        | w.DeleteQuarantine
        | w.PutRule
        | w.RecordEviction
        | w.CreateJob
        | w.PutPlaceholder
        | w.Announce,
    ) -> Quarantine:
        """The writes that need the quarantine. Returns it as it then stands."""
        name, client = quarantine.name, self._client
        meta: Json = {"name": name, "resourceVersion": quarantine.version}
        match write:
            case w.SaveStatus(planned):
                status = planned.with_unknown_of(quarantine.status)
                body = {
                    "metadata": meta,
                    "spec": quarantine.spec.to_json(),
                    "status": status.to_json(),
                }
                saved = self._saw(
                    kinds.QUARANTINE, await client.replace(kinds.QUARANTINE, body, "status")
                )
                return quarantine._replace(
                    version=saved["metadata"]["resourceVersion"], status=status
                )
            case w.SaveHolds(spec):
                patch = {"metadata": meta, "spec": {"holds": spec.to_json()["holds"]}}
                self._saw(kinds.QUARANTINE, await client.patch(kinds.QUARANTINE, name, patch))
            case w.DeleteQuarantine():
                await self._delete(kinds.QUARANTINE, name, quarantine.uid, quarantine.version)
            case w.PutRule():
                put = client.replace if write.replaces else client.create
                async with self._turn(write.device.pool):
                    self._saw(kinds.RULE, await put(kinds.RULE, bodies.rule(write, quarantine)))
            case w.RecordEviction():
                meta = {"name": write.name, "labels": names.MANAGED_BY}
                await self._create(kinds.EVICTION, {"metadata": meta, "spec": write.spec.to_json()})
            case w.PutPlaceholder():
                meta = bodies.owned_by(quarantine, write.name) | {
                    "namespace": self._caches.namespace
                }
                self._saw(kinds.CLAIM, await placeholders.place(client, meta, write.devices))
            case w.CreateJob():
                assert self._repairs is not None
                await self._repairs.create(view, quarantine, write)
            case w.Announce(reason, message, warning, pod, why):
                about = pod_subject(pod) if pod else subject(kinds.QUARANTINE, name, quarantine.uid)
                self._events.emit(
                    about, reason, message, warning, blaming(name, why) if why else {}
                )
            case _:
                assert_never(write)
        return quarantine

    async def _create(self, kind: Kind, body: Json) -> Json:
        return self._saw(kind, await self._client.create(kind, body))

    def _saw(self, kind: Kind, item: Json) -> Json:
        self._caches.mirrors[kind].wrote(item)
        return item
