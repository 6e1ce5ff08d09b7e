"""Measures the probe, with all its processes, on eight simulated H100s and a real API server.

CPU time is counted, not wall time. It includes the simulated driver, which runs in the probe's
children and is Python where the real one is C. Linux only: PSS comes from /proc.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, NamedTuple

import orjson
import psutil
import typer

from gpuwarden.errors import UserError
from gpuwarden.faults import FaultKind
from gpuwarden.runtime.commands import run_program
from gpuwarden_simulator.gpus import Machine
from gpuwarden_simulator.sandbox.cluster import open_sandbox
from gpuwarden_simulator.sandbox.daemons import Daemon
from gpuwarden_simulator.sandbox.plane.binaries import DEFAULT_KUBERNETES, find_binaries

MEMORY_MIB, CPU_PERCENT, FLOOD_PERCENT = 55, 0.5, 6.0
XIDS_A_SECOND = 10_000
_BURSTS_A_SECOND = 50
_WRITES = "gpuwarden_probe_report_writes_total"

app = typer.Typer(add_completion=False)


class Figures(NamedTuple):
    phase: str
    processes: int
    first_mib: float
    most_mib: float
    cpu_percent: float
    writes: int
    xids: int


def _family(probe: Daemon) -> list[psutil.Process]:
    parent = psutil.Process(probe.pid)
    return [parent, *parent.children(recursive=True)]


def _memory_mib(probe: Daemon) -> float:
    """The PSS that they would have in a pod of their own, with no neighbour to share libraries."""
    private, shared = 0, dict[str, int]()
    for process in _family(probe):
        with suppress(psutil.NoSuchProcess):
            for area in process.memory_maps():
                private += area.private_clean + area.private_dirty
                size = area.shared_clean + area.shared_dirty
                shared[area.path] = max(shared.get(area.path, 0), size)
    return (private + sum(shared.values())) / 2**20


def _cpu_seconds(probe: Daemon) -> float:
    parent, *_ = family = _family(probe)
    ended = parent.cpu_times().children_user + parent.cpu_times().children_system
    # A process's CPU clock counts in nanoseconds, where /proc counts in ticks of 10 ms.
    return ended + sum(time.clock_gettime(~process.pid << 3 | 2) for process in family)


async def _measure(
    phase: str, probe: Daemon, seconds: int, each_burst: Callable[[int], None]
) -> Figures:
    async def counters() -> list[int]:
        return [
            int(await probe.metric(name) or 0) for name in (_WRITES, "gpuwarden_gpu_xids_total")
        ]

    await asyncio.sleep(3)
    before = await counters()
    memory = []
    cpu, started = _cpu_seconds(probe), time.monotonic()
    for burst in range(seconds * _BURSTS_A_SECOND):
        if burst % (2 * _BURSTS_A_SECOND) == 0:
            memory.append(_memory_mib(probe))
        each_burst(burst)
        await asyncio.sleep(started + (burst + 1) / _BURSTS_A_SECOND - time.monotonic())
    percent = 100 * (_cpu_seconds(probe) - cpu) / (time.monotonic() - started)
    await asyncio.sleep(2)
    writes, xids = (now - then for now, then in zip(await counters(), before, strict=True))
    return Figures(phase, len(_family(probe)), memory[0], max(memory), percent, writes, xids)


def _load(machine: Machine) -> Callable[[int], None]:
    def vary(burst: int) -> None:
        if burst % 5 == 0:
            step = burst // 5
            machine.set_signals(
                step % 8, temperature=60 + step % 17, clock_reasons=4 * (step % 3 % 2)
            )

    return vary


def _flood(machine: Machine) -> Callable[[int], None]:
    xids = [(13, 31, 43, 45)[n % 4] for n in range(XIDS_A_SECOND // _BURSTS_A_SECOND)]
    return lambda burst: machine.raise_xids(burst % 8, xids)


async def _fatal_xid_is_seen(
    machine: Machine, faulty: Callable[[], Awaitable[bool]]
) -> float | None:
    """The seconds until one Xid 119, with no other sign, is reported from amid the flood."""
    flood, sent = _flood(machine), 0.0
    for burst in range(10 * _BURSTS_A_SECOND):
        if burst == _BURSTS_A_SECOND:
            sent = time.monotonic()
            machine.raise_xids(3, [*[13] * 100, 119, *[13] * 100])
        flood(burst)
        pause = asyncio.create_task(asyncio.sleep(1 / _BURSTS_A_SECOND))
        seen = sent and await faulty()
        took = time.monotonic() - sent
        await pause
        if seen:
            return took
    return None


async def _run(seconds: int) -> None:
    binaries = await find_binaries(DEFAULT_KUBERNETES, None)
    async with open_sandbox(binaries, controllers=False, kubelet=False) as sandbox:
        node = await sandbox.add_node(count=8)
        machine = node.machine
        probe = await sandbox.start_probe(node, policy="")

        async def report_size() -> int:
            report = await sandbox.report(node)
            return len(orjson.dumps(report.to_json())) if report else 0

        async def needs_reset() -> bool:
            report = await sandbox.report(node)
            gpus = report.status.gpus if report and report.status else ()
            return any(f.kind == FaultKind.RESET_REQUIRED for gpu in gpus for f in gpu.faults)

        rows = [await _measure("healthy, under load", probe, seconds, _load(machine))]
        healthy_size = await report_size()
        rows.append(await _measure("10,000 Xids a second", probe, seconds, _flood(machine)))
        took = await _fatal_xid_is_seen(machine, needs_reset)
        rows.append(await _measure("one GPU awaits a reset", probe, seconds, _load(machine)))
        for minor in range(8):
            for fault in ("memory-failed", "reset-required", "reset-pending", "ecc-uncorrectable"):
                machine.inject(minor, fault)
            machine.raise_xids(minor, range(1, 79))
        await asyncio.sleep(3)
        faulty_size = await report_size()

    print(f"{'':24}{'processes':>10}{'PSS MiB':>9}{'most':>7}{'% core':>8}{'writes':>8}{'Xids':>9}")
    for row in rows:
        print("{:24}{:10}{:9.1f}{:7.1f}{:8.2f}{:8}{:9}".format(*row))
    print(f"report: {healthy_size:,} bytes healthy, {faulty_size:,} with every GPU broken")
    if took is not None:
        print(f"a fatal Xid amid the flood was in the report after {took * 1000:.0f} ms")
    targets = {
        f"at most {MEMORY_MIB} MiB when healthy": rows[0].most_mib <= MEMORY_MIB,
        f"at most {CPU_PERCENT:g}% of a core when healthy": rows[0].cpu_percent <= CPU_PERCENT,
        "only heartbeats when healthy": rows[0].writes <= seconds // 300 + (seconds >= 290),
        "memory flat in the flood": rows[1].most_mib <= rows[0].most_mib + 3,
        f"at most {FLOOD_PERCENT:g}% of a core in the flood": rows[1].cpu_percent <= FLOOD_PERCENT,
        "every Xid of the flood is counted": rows[1].xids == seconds * XIDS_A_SECOND,
        "a fatal Xid in the flood is seen": took is not None,
    }
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':7}{target}")


@app.command()
def main(
    seconds: Annotated[int, typer.Option(min=1, help="For each of three phases.")] = 60,
) -> None:
    """Prints the figures, and which targets they meet."""
    if sys.platform != "linux":
        raise UserError("the probe's benchmark reads /proc; run it on Linux")
    asyncio.run(_run(seconds))


if __name__ == "__main__":
    run_program(app, "probe_bench")
