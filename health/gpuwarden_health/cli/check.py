"""`gpuwarden-probe check`: this machine's GPUs, as a table or as JSON."""

import asyncio
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from pydantic.alias_generators import to_camel
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gpuwarden.errors import UserError
from gpuwarden.faults import fault_class
from gpuwarden.policy.file import PolicyFile
from gpuwarden.resources.base import Json
from gpuwarden.text import counted, printable
from gpuwarden_health.checks import NodeHealth, Silence, stored
from gpuwarden_health.checks.gpu import GpuHealth
from gpuwarden_health.checks.kernel_lines import LoggedXid
from gpuwarden_health.checks.readings import SIGNALS
from gpuwarden_health.cli import snapshot
from gpuwarden_health.sources.host import Host

_EXIT_CODES = {"healthy": 0, "faulty": 1, "blind": 3}
_COLOURS = {"healthy": "green", "faulty": "bold red", "blind": "yellow"}


def run(host: Host, policy_path: Path | None, as_json: bool, record: Path | None) -> int:
    policy = PolicyFile(policy_path).policy
    taken = asyncio.run(snapshot.take(host, policy.probe.timeout.total_seconds()))
    result = _describe(taken, taken.judge(policy, time.time()))
    if as_json:
        print(json.dumps(result, indent=2))
    elif result["gpus"]:
        _show(result)
    if result["blind"]:
        print(f"gpuwarden-probe: {printable(result['blind'])}", file=sys.stderr)
    if record:
        try:
            record.write_text(taken.recording().model_dump_json(indent=1, exclude_defaults=True))
        except OSError as error:
            raise UserError(f"can't write {record}: {error.strerror}; check the path") from None
    return _EXIT_CODES[result["health"]]


def _describe(taken: snapshot.Snapshot, node: NodeHealth) -> Json:
    gpus = [_describe_gpu(gpu, taken) for gpu in node.gpus.values()]
    answering = any(gpu.silence is None for gpu in node.gpus.values())
    # A card that only the kernel log names is one of those that NVML lists and can't name.
    from_log = sum(gpu.identity.index is None for gpu in node.gpus.values())
    for index, silence in list(taken.unidentified().items())[from_log:]:
        lost = silence is Silence.LOST and (answering or len(taken.samples) == 1)
        fault = {"kind": "gpu-lost", "action": "evict", "message": "the driver can't reach it"}
        gpus.append(
            {
                "index": index,
                "health": "faulty" if lost else "blind",
                "silence": silence,
                "readings": {},
                "faults": [fault | {"clears": fault_class("gpu-lost").clears}] if lost else [],
                "blindSpots": [],
                "loggedXids": [],
            }
        )
    states = {gpu["health"] for gpu in gpus} or {"blind"}
    blind = node.blind if gpus or taken.error else "the driver lists no GPU; check nvidia-smi"
    if blind and gpus and not node.gpus:
        blind = "no GPU answers; check nvidia-smi and the kernel log"
    return {
        "health": next(state for state in ("faulty", "blind", "healthy") if state in states),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "driverVersion": node.driver_version,
        "blind": blind,
        "blindSpots": sorted(node.blind_spots),
        "kernelLogError": taken.log_error,
        "gpus": sorted(gpus, key=lambda gpu: gpu.get("index", len(gpus))),
    }


def _describe_gpu(gpu: GpuHealth, taken: snapshot.Snapshot) -> Json:
    report = stored.to_report(gpu).to_json()
    readings = {name: getattr(gpu.reading, name, None) for name in SIGNALS}
    logged = (line for line in taken.lines if isinstance(line, LoggedXid))
    for fault in report["faults"]:
        del fault["id"], fault["since"]
        kind = fault["kind"]
        fault |= {"action": gpu.policy.action_for(kind), "clears": fault_class(kind).clears}
    del report["baselines"], report["sight"]
    return report | {
        "health": "faulty" if gpu.serious else "blind" if gpu.silence else "healthy",
        "silence": gpu.silence,
        "readings": {
            to_camel(name): value for name, value in readings.items() if value is not None
        },
        "loggedXids": sorted({line.code for line in logged if line.pci == gpu.identity.pci}),
    }


def _show(result: Json) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    headers = ("GPU", "UUID", "PCI", "Model", "°C", "Mem °C", "ECC cor/unc", "Health")
    table = Table(*(Column(name, no_wrap=True) for name in headers), box=None, pad_edge=False)
    remarks: list[str] = []
    spots: dict[str, list[str]] = {}
    for gpu in result["gpus"]:
        readings, index = gpu["readings"], str(gpu.get("index", "?"))
        shown = [str(readings.get(name, "-")) for name in ("temperature", "memoryTemperature")]
        counts = (str(readings.get(name, "-")) for name in ("eccCorrected", "eccUncorrectable"))
        health = gpu["health"] + (f" ({gpu['silence']})" if gpu["silence"] else "")
        identity = (gpu.get(name) or "-" for name in ("uuid", "pci", "model"))
        table.add_row(
            index, *identity, *shown, "/".join(counts), Text(health, _COLOURS[gpu["health"]])
        )
        remarks += (
            f"GPU {index}: {fault['kind']} ({fault['action']}): {fault['message']}. "
            f"It clears when {fault['clears']}."
            for fault in gpu["faults"]
        )
        if gpu["loggedXids"]:
            remarks.append(
                f"GPU {index}: Xids in the log: {', '.join(map(str, gpu['loggedXids']))}"
            )
        if gpu["blindSpots"]:
            spots.setdefault(", ".join(gpu["blindSpots"]), []).append(index)
    remarks += (f"Blind spots on GPU {', '.join(on)}: {what}" for what, on in spots.items())
    if result["kernelLogError"]:
        remarks.append(f"Blind spot: {result['kernelLogError']}; run as root, or give --kmsg")
    driver = result["driverVersion"] or "unknown"
    remarks.append(f"{counted(len(result['gpus']), 'GPU')}, driver {driver}: {result['health']}")
    # UUIDs get copied from here, so no column is ever cut to fit.
    console.width = 250
    console.print(table)
    console.print()
    for remark in remarks:
        console.print(printable(remark))
