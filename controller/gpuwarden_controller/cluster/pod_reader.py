"""Reads the pods on a GPU when a plan needs them. They are never cached: a cluster has too many.

No read may hold up a fence, or make a GPU look idle. A pod that can't be read counts as running.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden_controller.cluster import objects
from gpuwarden_controller.cluster.facts import Pod, PodRef

_PATIENCE_SECONDS = 2.0
_AT_ONCE = 8


async def read_pods(client: Client, refs: set[PodRef]) -> dict[PodRef, Pod | None]:
    """None for a pod that has gone or finished."""
    pods: dict[PodRef, Pod | None] = dict.fromkeys(refs, unread("no answer in time"))
    waiting = iter(refs)

    async def read() -> None:
        for ref in waiting:
            try:
                pods[ref] = objects.pod(
                    await client.get(kinds.POD, ref.name, ref.namespace), ref.uid
                )
            except ApiError as error:
                pods[ref] = unread(str(error))

    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await asyncio.gather(*(read() for _ in range(min(len(refs), _AT_ONCE))))
    return pods


def unread(why: str) -> Pod:
    return Pod(created=datetime.min.replace(tzinfo=UTC), unread=why)


async def add_disruption_budgets(client: Client, pods: dict[PodRef, Pod | None]) -> None:
    for namespace in {ref.namespace for ref in pods}:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                budgets = await client.list_all(kinds.DISRUPTION_BUDGET, namespace)
        except (ApiError, TimeoutError):
            budgets = None
        for ref, pod in pods.items():
            if pod and ref.namespace == namespace:
                if budgets is None or (budgets and pod.unread):
                    allowed = {f"{namespace}/*, which can't be checked": 0}
                else:
                    allowed = objects.disruptions_allowed(budgets, pod.labels)
                pods[ref] = pod._replace(disruptions_allowed=allowed)
