"""Maintenance holds as callers see them, and the nodes and devices that a request names."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.names import canonical_uuid
from gpuwarden.resources.maintenance import MaintenanceSpec
from gpuwarden.resources.quarantine import Target
from gpuwarden.text import counted
from gpuwarden.units import shown
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.answers import HoldInfo, MaintenanceInfo, Stage
from gpuwarden_controller.interface.problems import Cause, Problem
from gpuwarden_controller.interface.requests import HoldRequest
from gpuwarden_controller.queries import targets


class Scope(NamedTuple):
    nodes: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()
    selector: str | None = None

    @property
    def identity(self) -> list[str]:
        """A selector is the same request again, whichever nodes it matches by then."""
        return [f"-l {self.selector}"] if self.selector else [*self.nodes, *map(str, self.targets)]


async def scope_of_request(client: Client, fleet: Fleet, request: HoldRequest) -> Scope:
    if request.node:
        return Scope((node_with_gpus(fleet, request.node.lower()),))
    if request.targets:
        return scope_of_names(fleet, request.targets)
    if request.node_selector is None:
        return Scope(targets=(targets.of_request(fleet, request),))
    scope, expected = (
        await scope_of_selector(client, fleet, request.node_selector),
        request.expected_nodes,
    )
    if expected is not None and (more := sorted({*scope.nodes} - {*expected})):
        count = f"{counted(len(more), 'node')} that the preview lacked, such as {more[0]}"
        raise Problem(Cause.CONFLICT, f"the selector now matches {count}; preview it again")
    return scope


def scope_of_names(fleet: Fleet, names: Iterable[str]) -> Scope:
    """Each is a node, or a device as `targets.by_text` takes it."""
    nodes, found = set(), set()
    for name in names:
        if node := as_node(fleet, name):
            nodes.add(node_with_gpus(fleet, node))
        else:
            found.add(targets.by_text(fleet, name))
    return Scope(tuple(sorted(nodes)), tuple(sorted(found, key=str)))


def as_node(fleet: Fleet, text: str) -> str | None:
    """The node that `text` names, rightly or wrongly. None if it is meant for a device."""
    name = text.strip().lower()
    first, _, rest = name.partition("/")
    if name in fleet.nodes:
        return name
    if rest:
        return rest if first in ("node", "nodes") and first not in fleet.nodes else None
    return None if canonical_uuid(name) or name.startswith("device-") else name


def node_with_gpus(fleet: Fleet, name: str) -> str:
    if name not in fleet.nodes:
        near = targets.near(name, fleet.nodes)
        raise Problem(Cause.NOT_FOUND, f"no node is named {shown(name)}", near)
    if not fleet.maintenance.gpus_on(name):
        raise Problem(Cause.NOT_FOUND, f"no ResourceSlice or report has a GPU on node {name}")
    return name


async def scope_of_selector(client: Client, fleet: Fleet, selector: str) -> Scope:
    """The API server matches the labels, so a selector means just what it does to kubectl."""
    if not (selector := selector.strip()):
        sizes = [size for node in fleet.nodes if (size := len(fleet.maintenance.gpus_on(node)))]
        every = f"all {counted(sum(sizes), 'GPU')} on {counted(len(sizes), 'node')}"
        detail = f"the selector is empty, and would match {every}; give one such as rack=r7"
        raise Problem(Cause.INVALID, detail)
    try:
        pages = client.pages(kinds.NODE, query={"labelSelector": selector}, metadata_only=True)
        matched = [item["metadata"]["name"] async for page in pages for item in page["items"]]
    except ApiError as error:
        if error.status != 400:
            raise
        raise Problem(Cause.INVALID, f"{shown(selector)} is no label selector: {error}") from None
    # One whose driver is down just now is covered too, for the GPUs that it will have again.
    nodes = [node for node in matched if fleet.maintenance.gpus_on(node) or node in fleet.reports]
    if not any(map(fleet.maintenance.gpus_on, nodes)):
        count = f"{counted(len(matched), 'node')} and 0 GPUs"
        cure = "see `kubectl get nodes --show-labels`"
        raise Problem(Cause.NOT_FOUND, f"the selector {shown(selector)} matches {count}; {cure}")
    return Scope(tuple(sorted(nodes)), selector=selector)


def maintenance_info(
    fleet: Fleet, name: str, spec: MaintenanceSpec, now: datetime, waits_for: str | None = None
) -> HoldInfo:
    stage = Stage.ACTIVE if spec.begun(now) else Stage.PLANNED
    only = spec.targets[0] if len(spec.targets) == 1 and not spec.nodes else Target()
    node = spec.nodes[0] if len(spec.nodes) == 1 and not spec.targets else ""
    if only != Target():
        node = fleet.view(only.quarantine_name, only).identity.node
    return HoldInfo(
        id=name,
        gpu=only.gpu,
        device=only.device,
        node=node,
        effect=spec.effect,
        reason=spec.reason,
        by=spec.by,
        created_at=spec.created_at,
        expires_at=spec.expires_at,
        force=False,
        start=spec.start,
        node_selector=spec.node_selector,
        maintenance=MaintenanceInfo(
            stage=stage if waits_for is None else Stage.WAITING,
            nodes=spec.nodes,
            targets=tuple(map(str, spec.targets)),
            gpus=len(fleet.maintenance.under(spec)),
            waits_for=waits_for,
        ),
    )


def maintenance_holds(
    fleet: Fleet, now: datetime, names: Iterable[str] | None = None
) -> tuple[HoldInfo, ...]:
    """Those that have not ended, on the terms that are in force if there are any."""
    found = []
    for name in sorted(fleet.maintenance.by_name if names is None else names):
        hold = fleet.maintenance.by_name[name]
        if hold.terms and not hold.terms.ended(now):
            found.append(maintenance_info(fleet, name, hold.terms, now))
        elif not hold.spec.ended(now):
            why = hold.status.message or "no controller has accepted it yet"
            found.append(maintenance_info(fleet, name, hold.spec, now, why))
    return tuple(found)


def maintenance_on(fleet: Fleet, node: str, target: Target, now: datetime) -> tuple[HoldInfo, ...]:
    names = (hold.id for hold in fleet.maintenance.covering(node, target) if hold.active(now))
    return maintenance_holds(fleet, now, names)


def maintenance_at(
    fleet: Fleet, now: datetime, node: str | None, key: str | None = None
) -> tuple[HoldInfo, ...]:
    """Those that reach this node and this GPU. None is any."""

    def reaches(name: str) -> bool:
        hold = fleet.maintenance.by_name[name]
        spec = hold.terms or hold.spec
        places = (fleet.view(each.quarantine_name, each).identity.node for each in spec.targets)
        on_node = node is None or node in spec.nodes or node in places
        return on_node and (key is None or key in fleet.maintenance.under(spec))

    return maintenance_holds(fleet, now, filter(reaches, fleet.maintenance.by_name))


def covered(hold: HoldInfo, most: int = 4) -> str:
    """What a maintenance hold covers, in a few words."""
    assert hold.maintenance is not None
    names = [*hold.maintenance.nodes, *hold.maintenance.targets]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    selector = f"{hold.node_selector}: " if hold.node_selector else ""
    return f"{counted(hold.maintenance.gpus, 'GPU')} ({selector}{', '.join(names[:most])}{more})"
