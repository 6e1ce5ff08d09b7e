"""Answers "why did my job die?" and "why is this GPU out?", from records that outlive both."""

from gpuwarden.kube.client import Client
from gpuwarden.names import canonical_uuid
from gpuwarden.resources.base import Stored
from gpuwarden.units import shown
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.answers import GpuDetail, GpuInfo, ProbeInfo
from gpuwarden_controller.interface.problems import Cause, Problem
from gpuwarden_controller.queries import listings, targets
from gpuwarden_controller.queries.describe import gpu_detail, probe_info
from gpuwarden_controller.queries.pod_history import Stay, all_stays
from gpuwarden_controller.queries.states import Overview

_MOST_STAYS = 20


class NodeStory(Stored):
    name: str
    probe: ProbeInfo
    needs: str
    gpus: tuple[GpuInfo, ...]


class PodStory(Stored):
    stays: tuple[Stay, ...]
    """The newest last."""
    gpus: tuple[GpuDetail, ...]


async def explain(
    client: Client, fleet: Fleet, text: str, namespace: str | None
) -> GpuDetail | NodeStory | PodStory:
    """`text` may start with pod/, job/, node/ or gpu/. Otherwise its kind is guessed."""
    text = text.strip()
    kind, _, rest = text.lower().partition("/")
    if rest and kind in ("pod", "pods", "job", "jobs"):
        return await _pod(client, fleet, rest, namespace)
    if rest and kind in ("node", "nodes"):
        return _node(fleet, rest)
    if rest and kind == "gpu":
        return await _gpu(client, fleet, rest)
    if not rest and kind in fleet.nodes and not namespace:
        return _node(fleet, kind)
    likely_a_gpu = kind in fleet.nodes or "/" in rest or "gpu" in rest[:3] or canonical_uuid(text)
    try:
        return await _gpu(client, fleet, text)
    except Problem as no_gpu:
        try:
            return await _pod(client, fleet, text.lower(), namespace)
        except Problem as no_pod:
            if likely_a_gpu:
                raise no_gpu from None
            if near := targets.near(kind, fleet.nodes) if not (rest or no_pod.near) else ():
                raise Problem(Cause.NOT_FOUND, f"nothing is named {shown(text)}", near) from None
            raise


async def _gpu(client: Client, fleet: Fleet, text: str) -> GpuDetail:
    key = text.strip().lower()
    # A GPU that has left the cluster is known only to the records of its evictions.
    recorded = (spec.target for spec in fleet.evictions.values() if spec.quarantine == key)
    target = next(recorded, None) or targets.by_text(fleet, text)
    return await gpu_detail(client, fleet, target)


def _node(fleet: Fleet, name: str) -> NodeStory:
    if name not in fleet.nodes:
        detail = f"no node is named {shown(name)}"
        raise Problem(Cause.NOT_FOUND, detail, targets.near(name, fleet.nodes))
    now = clock.now()
    entries = [(name, entry) for row in Overview(fleet).rows(now, only=name) for entry in row.gpus]
    return NodeStory(
        name=name,
        probe=probe_info(fleet.reports.get(name), now),
        needs=fleet.nodes[name].needs,
        gpus=listings.described(fleet, entries, now),
    )


async def _pod(client: Client, fleet: Fleet, text: str, namespace: str | None) -> PodStory:
    given, _, name = text.rpartition("/")
    namespace = given or namespace
    known = [
        (stay.pod.partition("/")[2], key, target, stay)
        for key, target, stay in all_stays(fleet)
        if namespace in (None, stay.pod.partition("/")[0])
    ]
    # The pods of a Job or a Deployment start with its name.
    found = [row for row in known if row[0] == name]
    found = found or [row for row in known if row[0].startswith(f"{name}-")]
    if not found:
        detail = (
            f"no pod of {shown(text)} is on a GPU, or was on one that gpuwarden took out of "
            "service; records last for the policy's retention"
        )
        raise Problem(Cause.NOT_FOUND, detail, targets.near(name, {row[0] for row in known}))
    found.sort(key=lambda row: (row[3].at is None, row[3].at and row[3].at.timestamp(), row[0]))
    found = found[-_MOST_STAYS:]
    gpus = {key: target for _, key, target, _ in found}
    return PodStory(
        stays=tuple(row[3] for row in found),
        gpus=tuple([await gpu_detail(client, fleet, target) for target in gpus.values()]),
    )
