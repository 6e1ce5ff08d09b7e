"""What every section works with: the cluster, its load, the controller and the figures."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from gpuwarden import names
from gpuwarden.kube import kinds
from gpuwarden.resources.base import Json
from gpuwarden.text import clip
from gpuwarden_simulator.bench.bodies import NAMESPACE
from gpuwarden_simulator.bench.figures import Figures
from gpuwarden_simulator.bench.load import Load, MadeUpGpu
from gpuwarden_simulator.bench.pacing import for_each
from gpuwarden_simulator.bench.rule_watch import RuleWatch
from gpuwarden_simulator.bench.sizes import Sizes
from gpuwarden_simulator.sandbox import chart
from gpuwarden_simulator.sandbox.cluster import Sandbox
from gpuwarden_simulator.sandbox.daemons import Daemon, lay_over
from gpuwarden_simulator.sandbox.narration import Narrator
from gpuwarden_simulator.sandbox.waiting import NotSeen, until

# The defaults, with open budgets.
POLICY: Json = {"budget": {"quarantined": "100%", "evictions": "100%"}}
_NOTICE = (names.EVICT_AT_ANNOTATION, names.REASON_ANNOTATION, names.WARNED_BY_ANNOTATION)
_PROGRESS_SECONDS = 15.0


class Controller(NamedTuple):
    daemon: Daemon
    process: psutil.Process
    seconds_to_ready: float

    def mebibytes(self) -> float:
        return float(self.process.memory_info().rss / 2**20)


def cpu_seconds(*processes: psutil.Process) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


async def until_quiet(*daemons: Daemon, patience: float = 5.0) -> None:
    """Waits until they and their children are idle for a moment, or for `patience` seconds."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        parents = [psutil.Process(daemon.pid) for daemon in daemons]
        family = [*parents, *(child for parent in parents for child in parent.children())]
        before = cpu_seconds(*family)
        await asyncio.sleep(0.2)
        if abs(cpu_seconds(*family) - before) < 0.025:
            return


@dataclass
class Rig:
    sandbox: Sandbox
    sizes: Sizes
    load: Load
    rules: RuleWatch
    figures: Figures
    say: Narrator

    def control_plane_cpu_seconds(self) -> float:
        components = self.sandbox.plane.components.values()
        return cpu_seconds(*(psutil.Process(component.pid) for component in components))

    async def grow(self, nodes: int) -> None:
        if len(self.load.nodes) >= nodes:
            return
        self.say.did(f"load the cluster up to {nodes:,} nodes")
        told = time.monotonic()

        async def add(place: int) -> None:
            nonlocal told
            await self.load.add_node(place)
            if time.monotonic() > told + _PROGRESS_SECONDS:
                told = time.monotonic()
                self.say.quote(f"{len(self.load.nodes):,} of {nodes:,}")

        await for_each(range(len(self.load.nodes), nodes), add)

    @asynccontextmanager
    async def controller(self, policy: Json | None = None) -> AsyncIterator[Controller]:
        """A process of its own, under the chart's account, that is the leader and is idle."""
        text = json.dumps(lay_over(POLICY, policy or {}))
        began = time.monotonic()
        daemon = await self.sandbox.start_controller(policy=text)
        controller = Controller(daemon, psutil.Process(daemon.pid), time.monotonic() - began)

        async def leads() -> bool:
            lease = await self.sandbox.client.get(kinds.LEASE, names.LEASE, chart.NAMESPACE)
            return bool(lease and lease["spec"].get("holderIdentity"))

        await until(leads, "the controller to lead")
        await until_quiet(daemon)
        try:
            yield controller
        finally:
            if not daemon.running:
                raise NotSeen(f"the controller exited: {clip(daemon.process.tail(1), 600)}")
        await daemon.stop()
        complaints = [line for line in daemon.log().splitlines() if '"level": "info"' not in line]
        if complaints:
            self.say.quote(f"warnings in the controller's log: {len(complaints)}. The first:")
            self.say.quote(clip(complaints[0], 600))

    async def wipe(self, failed: Sequence[MadeUpGpu] = ()) -> None:
        """Back to a healthy fleet with no quarantines. No controller may be running."""
        client = self.sandbox.client

        async def mend(gpu: MadeUpGpu) -> None:
            await self.load.mend(gpu, forget=True)
            if pod := gpu.node.jobs.get(gpu.index_):
                unwarned = {"metadata": {"annotations": dict.fromkeys(_NOTICE)}}
                await client.patch(kinds.POD, pod, unwarned, NAMESPACE)

        async def empty(kind: kinds.Kind) -> None:
            await client.request("DELETE", await client.path(kind), timeout=300)

        await for_each(failed, mend)
        await for_each((kinds.RULE, kinds.QUARANTINE, kinds.EVICTION, kinds.HISTORY), empty)
        await self.rules.until_none()
        self.load.spread_heartbeats()
