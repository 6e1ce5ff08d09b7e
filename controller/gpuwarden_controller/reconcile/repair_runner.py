"""Makes and deletes repair Jobs, and asks how far each has got."""

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.cluster.facts import Job, JobRun, Quarantine, View
from gpuwarden_controller.cluster.repair_pods import job_run
from gpuwarden_controller.planning.repair import current_job_name
from gpuwarden_controller.planning.writes import CreateJob, JobKind
from gpuwarden_controller.reconcile import repair_jobs
from gpuwarden_controller.reconcile.repair_jobs import RepairSite


class RepairRunner:
    def __init__(self, client: Client, caches: Caches, site: RepairSite) -> None:
        self._client = client
        self._caches = caches
        self._site = site
        self._refused: dict[str, str] = {}
        """Why the API server would not make a Job, until the next plan has heard."""

    async def create(self, view: View, quarantine: Quarantine, write: CreateJob) -> None:
        client = self._client
        try:
            if write.kind is JobKind.VERIFY:
                version = await client.version_of(kinds.CLAIM_TEMPLATE)
                template = repair_jobs.claim_template(view, quarantine, self._site, version)
                try:
                    await client.create(kinds.CLAIM_TEMPLATE, template)
                except ApiError as error:
                    if error.status != 409:
                        raise
            body = repair_jobs.job(write, view, quarantine, self._site)
            self._caches.mirrors[kinds.JOB].wrote(await client.create(kinds.JOB, body))
        except ApiError as error:
            if error.transient or error.status == 409:
                raise
            self._refused[write.name] = str(error)
            self._caches.fleet.dirty.add(view.key)

    async def delete(self, job: Job) -> None:
        # In the foreground, the Job stays until its pod is gone, and so keeps its repair slot.
        options = {"propagationPolicy": "Foreground", "preconditions": {"uid": job.uid}}
        left = await self._client.delete(kinds.JOB, job.name, self._site.namespace, options)
        if left and left.get("kind") == kinds.JOB.name:
            self._caches.mirrors[kinds.JOB].wrote(left)

    async def read_run(self, view: View) -> JobRun | None:
        """Few repairs run at once, so their pods are read and not cached."""
        name = current_job_name(view.quarantine.status.repair if view.quarantine else None)
        job = next((job for job in view.jobs if job.name == name), None)
        if job is None:
            refusal = self._refused.pop(name or "", None)
            return JobRun(False, refusal, hopeless=True) if refusal else None
        client, namespace = self._client, self._site.namespace
        try:
            own = {"labelSelector": f"batch.kubernetes.io/controller-uid={job.uid}"}
            pod = next(iter(await client.list_all(kinds.POD, namespace, own)), None)
            run = job_run(pod, [])
            if run.started or run.hopeless:
                return run
            about = pod["metadata"]["uid"] if pod else job.uid
            query = {"fieldSelector": f"involvedObject.uid={about},type=Warning"}
            return job_run(pod, await client.list_all(kinds.EVENT, namespace, query))
        except ApiError as error:
            return JobRun(False, f"its pod can't be read: {error}")
