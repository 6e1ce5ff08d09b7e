"""Runs the sections in an order that lets one cluster grow through all their sizes."""

import asyncio
from collections.abc import Set
from pathlib import Path

from gpuwarden.errors import UserError
from gpuwarden_simulator.bench import burst, job, latency, storm, upkeep, write_count
from gpuwarden_simulator.bench.figures import Figures
from gpuwarden_simulator.bench.load import Load
from gpuwarden_simulator.bench.rig import Rig
from gpuwarden_simulator.bench.rule_watch import RuleWatch
from gpuwarden_simulator.bench.sizes import Section, Sizes
from gpuwarden_simulator.sandbox.binaries import find_binaries
from gpuwarden_simulator.sandbox.cluster import open_sandbox
from gpuwarden_simulator.sandbox.narration import Narrator


async def run(
    sections: Set[Section],
    sizes: Sizes,
    figures: Figures,
    say: Narrator,
    kubernetes: str,
    kube_bin: Path | None,
) -> None:
    binaries = await find_binaries(kubernetes, kube_bin)
    figures.machine["kubernetes"] = binaries.version
    say.did("start etcd and the API server")
    async with open_sandbox(binaries, controllers=False, kubelet=False) as sandbox:
        await write_count.start_counting(sandbox)
        try:
            async with asyncio.TaskGroup() as tasks:
                load, rules = Load(sandbox.client, sizes, tasks), RuleWatch(sandbox.client)
                watching = tasks.create_task(rules.mirror.run())
                try:
                    await _measure(Rig(sandbox, sizes, load, rules, figures, say), sections)
                finally:
                    load.stop()
                    watching.cancel()
        except* UserError as failures:
            first: BaseException = failures
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            raise first from None
    figures.complete = True
    figures.save()


async def _measure(rig: Rig, sections: Set[Section]) -> None:
    sizes = rig.sizes
    if Section.LATENCY in sections:
        await rig.grow(sizes.few_nodes)
        few = await latency.measure(rig, "few")
    for section, module in ((Section.STORM, storm), (Section.BURST, burst), (Section.JOB, job)):
        if section in sections:
            await rig.grow(sizes.storm_nodes)
            await module.measure(rig)
    if Section.LATENCY in sections:
        await rig.grow(sizes.nodes)
        many = await latency.measure(rig, "many")
        what = f"  median against that at {sizes.few_nodes:,} nodes"
        rig.figures.add("latency.scaling", what, many / few, "x", 1.5)
    if sections & {Section.START, Section.STEADY, Section.CHURN}:
        await rig.grow(sizes.nodes)
        async with rig.controller(upkeep.SHORT_MEMORY) as controller:
            if Section.START in sections:
                upkeep.report_start(rig, controller)
            if Section.STEADY in sections:
                await upkeep.measure_steady(rig, controller)
            if Section.CHURN in sections:
                await upkeep.measure_churn(rig, controller)
