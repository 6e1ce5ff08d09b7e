"""Reads what stands behind a pod: its disruption budgets, and whatever would recreate it."""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta

from gpuwarden import names
from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.resources.base import Json, parse_time
from gpuwarden.text import clip
from gpuwarden_controller.cluster.facts import Pod, PodRef, ReplicaSet, Sibling, Workload
from gpuwarden_controller.cluster.pods.parsing import TEMPLATE_HASH, owner_of
from gpuwarden_controller.cluster.pods.reader import PATIENCE_SECONDS
from gpuwarden_controller.cluster.pods.selectors import selects
from gpuwarden_controller.cluster.pods.status import (
    condition_of,
    containers_of,
    has_finished,
)

_RECREATE = ("StatefulSet", "ReplicaSet", "ReplicationController", "DaemonSet")
_STUCK = ("CrashLoopBackOff", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")
_KILLED = (137, 143)
_FAILURES = "batch.kubernetes.io/job-index-failure-count"


async def add_workloads(client: Client, pods: dict[PodRef, Pod | None], now: datetime) -> None:
    """What can't be read in time counts against a move."""
    budgets: dict[str, list[Json] | None] = {}
    for ref, pod in pods.items():
        if pod and pod.workload is None:
            if ref.namespace not in budgets:
                budgets[ref.namespace] = await _budgets_in(client, ref.namespace)
            found = budgets[ref.namespace]
            if found is None or (found and pod.unread):
                allowed = {f"{ref.namespace}/*, which can't be checked": 0}
            else:
                allowed = disruptions_allowed(found, pod.labels)
            workload = await _workload_of(client, ref.namespace, pod, now)
            pods[ref] = pod._replace(disruptions_allowed=allowed, workload=workload)


async def _budgets_in(client: Client, namespace: str) -> list[Json] | None:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await client.list_all(kinds.DISRUPTION_BUDGET, namespace)
    except (ApiError, TimeoutError):
        return None


def disruptions_allowed(budgets: list[Json], labels: Mapping[str, str]) -> dict[str, int]:
    """What each PodDisruptionBudget that covers a pod allows. One that lags allows nothing."""
    allowed = {}
    for budget in budgets:
        meta, status = budget["metadata"], budget.get("status", {})
        if selects(budget["spec"].get("selector"), labels):
            current = status.get("observedGeneration", 0) >= meta.get("generation", 0)
            count = status.get("disruptionsAllowed", 0) if current else 0
            allowed[f"{meta['namespace']}/{meta['name']}"] = count
    return allowed


async def _workload_of(client: Client, namespace: str, pod: Pod, now: datetime) -> Workload:
    if pod.unread:
        return Workload(why_not="it can't be read", unread=pod.unread)
    owner = owner_of(dict(pod.manifest))
    if owner is None:
        return Workload(False, "nothing would recreate it")
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            if pod.template_hash:
                return Workload(True, replica_set=await _replica_set(client, namespace, owner, now))
            if (owner["apiVersion"], owner["kind"]) == ("batch/v1", kinds.JOB.name):
                job = await client.get(kinds.JOB, owner["name"], namespace)
                fails = job is None or would_fail(
                    job, pod.manifest["metadata"].get("annotations", {})
                )
                return Workload(not fails, "its Job would fail" * fails)
    except (ApiError, TimeoutError) as error:
        why = f"its {owner['kind']} can't be read: {str(error) or 'no answer in time'}"
        # A refusal won't pass, so no move waits for that.
        return Workload(why_not=why, unread=why * (getattr(error, "status", 0) != 403))
    if owner["kind"] in _RECREATE or (pod.job and pod.job.kind != "Labelled"):
        return Workload(True)
    return Workload(why_not=f"its {clip(owner['kind'], 63)} may not recreate it")


def would_fail(job: Json, annotations: Mapping[str, str]) -> bool:
    """If this one of its pods were evicted. Even a JobSet may not restart a Job that fails."""
    spec = job["spec"]
    for rule in spec.get("podFailurePolicy", {}).get("rules", ()):
        if any(each["type"] == "DisruptionTarget" for each in rule.get("onPodConditions") or ()):
            if rule["action"] != "Count":
                return bool(rule["action"] != "Ignore")
            break
        if (codes := rule.get("onExitCodes")) and rule["action"].startswith("Fail"):
            listed = codes["operator"] == "In"
            if any((code in codes["values"]) == listed for code in _KILLED):
                return True
    if "backoffLimitPerIndex" in spec:
        failures = annotations.get(_FAILURES, "0")
        return (
            not failures.isdecimal()
            or len(failures) > 9
            or int(failures) >= spec["backoffLimitPerIndex"]
        )
    return bool(job.get("status", {}).get("failed", 0) >= spec["backoffLimit"])


async def _replica_set(
    client: Client, namespace: str, owner: Json, now: datetime
) -> ReplicaSet | None:
    """Its pods are listed, as its status goes on counting one that it has just let go of."""
    found = await client.get(kinds.REPLICA_SET, owner["name"], namespace)
    parent = found and owner_of(found)
    if not (found and parent and parent["kind"] == kinds.DEPLOYMENT.name):
        return None
    deployment = await client.get(kinds.DEPLOYMENT, parent["name"], namespace)
    strategy = deployment["spec"]["strategy"] if deployment else {}
    surge = strategy.get("rollingUpdate", {}).get("maxSurge", 0)
    labels = found["spec"]["selector"].get("matchLabels", {})
    shared = ",".join(f"{key}={value}" for key, value in labels.items() if key != TEMPLATE_HASH)
    settled = now - timedelta(seconds=found["spec"].get("minReadySeconds", 0))
    siblings = [
        _sibling(pod, settled if "minReadySeconds" in found["spec"] else None)
        for pod in await client.list_all(kinds.POD, namespace, {"labelSelector": shared})
        if (owner_of(pod) or {}).get("uid") == found["metadata"]["uid"]
        and "deletionTimestamp" not in pod["metadata"]
        and not has_finished(pod)
    ]
    refusal = condition_of(found, "ReplicaFailure").get("message", "")
    surges = bool(str(surge).strip("0%"))
    return ReplicaSet(
        owner["name"], found["spec"]["replicas"], surges, tuple(siblings), clip(refusal, 256)
    )


def _sibling(pod: Json, ready_by: datetime | None) -> Sibling:
    ready, scheduled = condition_of(pod, "Ready"), condition_of(pod, "PodScheduled")
    ready_at, scheduled_at = (
        parse_time(each.get("lastTransitionTime") or pod["metadata"]["creationTimestamp"])
        for each in (ready, scheduled)
    )
    containers = containers_of(pod)
    reasons = (each["state"].get("waiting", {}).get("reason") for each in containers)
    crashes = any(each.get("restartCount", 0) > 1 for each in containers)
    is_ready = ready.get("status") == "True"
    return Sibling(
        pod["metadata"]["uid"],
        names.DETACHED_LABEL in pod["metadata"].get("labels", {}),
        is_ready and (ready_by is None or ready_at <= ready_by),
        scheduled_at if scheduled.get("reason") == "Unschedulable" else None,
        scheduled_at if pod["spec"].get("nodeName") else None,
        ""
        if is_ready
        else next((r for r in reasons if r in _STUCK), "it keeps crashing" * crashes),
    )
