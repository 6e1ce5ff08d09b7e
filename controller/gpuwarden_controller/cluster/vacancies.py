"""The free, untainted devices of each node, and which of those nodes a pod could move to."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from gpuwarden.faults import Action
from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.resources.base import Json
from gpuwarden_controller.cluster import dra_driver
from gpuwarden_controller.cluster.devices.foreign_taints import ForeignRules, taints_on
from gpuwarden_controller.cluster.facts import Name, Pod, PodRef, Room, Rule, View, name_of
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.cluster.pods.reader import PATIENCE_SECONDS
from gpuwarden_controller.cluster.pods.selectors import is_let_onto, wants_node

Shape = tuple[str, str]
"""A card's model, and which part of it a device is."""
_ENOUGH_NODES = 3
_NODES_LAST = timedelta(seconds=30)


class Vacancies:
    """A node is counted again only when it has changed, and somebody asks."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._free: defaultdict[Shape, dict[str, int]] = defaultdict(dict)
        self._nodes: dict[str, tuple[datetime, Json | None]] = {}
        fleet.recount.update(fleet.nodes)

    def candidates(
        self, view: View, ref: PodRef, pod: Pod
    ) -> tuple[int, Iterator[tuple[str, int]]]:
        """How many devices it needs, and the nodes that have them unpromised, by their labels."""
        fleet, home = self._fleet, view.identity.node
        self._recount(foreign := ForeignRules(fleet.rules).all)
        device = next(use.device for use in view.uses if ref in use.pods)
        shape = (view.gpu.model if view.gpu else "", dra_driver.part_of(device[2]))
        pool = (dra_driver.NAME, home)
        names = [(*pool, name) for name in fleet.allocations.names_in(pool)]
        own = [name for name in names if any(ref in use.pods for use in fleet.uses_of(name))]
        mine = set(map(name_of, view.identity.devices))
        freed = sum(name not in mine and self._is_usable(name, foreign) for name in own)
        free = self._free[shape] | {home: self._free[shape].get(home, 0) + freed}
        places = view.quarantine.status.places if view.quarantine else None
        promised = [
            place.node for place in places or () if place.uid == ref.uid and place.node in free
        ]
        need, spec = max(len(own), 1), pod.manifest.get("spec", {})
        return need, (
            (node, free[node])
            for node in dict.fromkeys([*promised, *free])
            if free[node] - fleet.budgets.promised(node, ref.uid) >= need
            and node in fleet.nodes
            and wants_node(spec, node, fleet.nodes[node].labels)
        )

    async def add_room(
        self, client: Client, view: View, pods: dict[PodRef, Pod | None], now: datetime
    ) -> None:
        """The cache has only nodes' metadata, so a candidate is read to see if it takes pods."""
        self._nodes = {
            name: seen for name, seen in self._nodes.items() if now < seen[0] + _NODES_LAST
        }
        here = {ref for use in view.uses for ref in use.pods}
        for ref, pod in pods.items():
            if pod is None or pod.room is not None or ref not in here:
                continue
            (need, candidates), nodes = self.candidates(view, ref, pod), {}
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    for name, free in candidates:
                        if name not in self._nodes:
                            found = await client.find(kinds.NODE, name)
                            self._nodes[name] = now, found and found["spec"]
                        spec = self._nodes[name][1]
                        if spec is not None and is_let_onto(pod.manifest.get("spec", {}), spec):
                            nodes[name] = free
                        if len(nodes) == _ENOUGH_NODES:
                            break
            pods[ref] = pod._replace(room=Room(need, nodes))

    def _recount(self, foreign: list[Rule]) -> None:
        fleet = self._fleet
        while fleet.recount:
            node = fleet.recount.pop()
            for counts in self._free.values():
                counts.pop(node, None)
            for shape, count in self._count(node, foreign).items():
                self._free[shape][node] = count

    def _count(self, node: str, foreign: list[Rule]) -> Counter[Shape]:
        fleet, counts = self._fleet, Counter[Shape]()
        cards: defaultdict[str, list[Name]] = defaultdict(list)
        for name, device in fleet.inventory.gpus_on(node):
            cards[device.pci or device.uuid or device.name].append(name)
        for names in cards.values():
            idle = [name for name in names if not fleet.uses_of(name)]
            shapes = [self._shape(name) for name in idle if self._is_usable(name, foreign)]
            # Beside the whole card, its other names are other ways to use the same hardware.
            if not any(dra_driver.is_whole_gpu(name[2]) for name in names):
                counts.update(shapes)
            elif idle == names:
                counts.update(set(shapes))
        return counts

    def _is_usable(self, name: Name, foreign: list[Rule]) -> bool:
        fleet, uuid = self._fleet, self._fleet.gpu_behind(name) or ""
        device, report = fleet.inventory.find(name), fleet.reports.get(name[1])
        gpu = report and report.gpu(uuid)
        found, policy = fleet.quarantines.get(uuid.lower()), fleet.policy_for(name[1])
        return device is not None and not (
            (found and (found.status.fence or found.status.holds or found.status.planned))
            or (gpu and any(policy.action_for(f.kind) is not Action.NOTE for f in gpu.faults))
            or any(taint.keeps_work_off for _, _, taint in taints_on([(name, device)], foreign))
        )

    def _shape(self, name: Name) -> Shape:
        report = self._fleet.reports.get(name[1])
        gpu = report.gpu(self._fleet.gpu_behind(name)) if report else None
        return gpu.model if gpu else "", dra_driver.part_of(name[2])
