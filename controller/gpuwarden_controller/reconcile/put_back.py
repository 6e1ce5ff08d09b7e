"""Undoes what no quarantine stands behind: after one is deleted, or gpuwarden is uninstalled."""

from collections.abc import Callable

from gpuwarden import names
from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden_controller.cluster import objects
from gpuwarden_controller.reconcile import placeholders
from gpuwarden_controller.reconcile.pods.writer import set_detached


async def put_back_replicas(
    client: Client, is_moving: Callable[[str], bool] = lambda uid: False
) -> int:
    """Returns how many there were. One that fails holds up no other, and is raised at the end."""
    count, failure = 0, None
    for pod in await client.list_all(kinds.POD, query={"labelSelector": names.DETACHED_LABEL}):
        if not (is_moving(pod["metadata"]["uid"]) or "deletionTimestamp" in pod["metadata"]):
            try:
                await set_detached(client, pod, False)
                count += 1
            except ApiError as error:
                failure = failure if error.status == 404 else error
    if failure:
        raise failure
    return count


async def remove_placeholders(client: Client) -> int:
    claims = await client.list_all(kinds.CLAIM, query={"labelSelector": names.QUARANTINE_LABEL})
    found = list(filter(None, map(objects.placeholder, claims)))
    for each in found:
        await placeholders.remove(client, each.name, each.namespace)
    return len(found)
