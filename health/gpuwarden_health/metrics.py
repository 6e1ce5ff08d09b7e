"""Prometheus metrics, read from the probe's state when they are scraped."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gpuwarden.resources.report import Sight
from gpuwarden_health.checks import signs, stored
from gpuwarden_health.monitor import Monitor
from gpuwarden_health.probe import Probe

_THROTTLES = {
    "power-cap": 0x4,
    "hardware-slowdown": 0x8,
    "software-thermal": signs.SOFTWARE_THERMAL,
    "hardware-thermal": signs.HARDWARE_THERMAL,
    "power-brake": signs.POWER_BRAKE,
}
# A metric's name, description and label, and the signal behind each of the label's values.
_READINGS = (
    (
        "temperature_celsius",
        "Temperature.",
        "sensor",
        {"gpu": "temperature", "memory": "memory_temperature"},
    ),
    (
        "temperature_limit_celsius",
        "Absolute temperature limits.",
        "limit",
        {name: f"{name}_limit" for name in ("operating", "slowdown", "shutdown", "memory")},
    ),
    (
        "ecc_errors",
        "ECC errors since the last reset.",
        "type",
        {"corrected": "ecc_corrected", "uncorrectable": "ecc_uncorrectable"},
    ),
)


class ProbeMetrics(Collector):
    def __init__(self, probe: Probe) -> None:
        self._probe = probe

    def collect(self) -> Iterator[Metric]:
        probe = self._probe
        yield _flag("policy_error", "The policy file is refused.", probe.policy.error)
        yield _flag("state_error", "The state file can't be written.", probe.memory.failing)
        writes = CounterMetricFamily(
            "gpuwarden_probe_report_writes", "Writes of the GPUReport.", labels=["result"]
        )
        writes.add_metric(["ok"], probe.publisher.writes)
        writes.add_metric(["error"], probe.publisher.failures)
        yield writes
        if probe.monitor:
            yield from _of_node(probe.monitor)
            yield from _of_gpus(probe.monitor)


def _flag(name: str, description: str, on: object) -> Metric:
    return GaugeMetricFamily(f"gpuwarden_probe_{name}", description, value=bool(on))


def _of_node(monitor: Monitor) -> Iterator[Metric]:
    yield _flag("blind", "No GPU can be read.", monitor.settled and monitor.node.blind)
    spots = GaugeMetricFamily(
        "gpuwarden_probe_blind_spot", "What can't be read on this node.", labels=["signal"]
    )
    for spot in monitor.node.blind_spots:
        spots.add_metric([spot], 1)
    yield spots
    yield GaugeMetricFamily(
        "gpuwarden_probe_abandoned_workers",
        "Killed NVML processes that are stuck in the driver.",
        value=monitor.crew.abandoned,
    )
    yield CounterMetricFamily(
        "gpuwarden_probe_worker_starts", "NVML processes started.", value=monitor.crew.starts
    )


def _of_gpus(monitor: Monitor) -> Iterator[Metric]:
    families: list[Metric] = []

    def gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"gpuwarden_gpu_{name}", description, labels=["gpu", *labels])
        families.append(family)
        return family

    info = gauge("info", "Identity.", "pci", "index", "minor", "model", "driver")
    sight = gauge("sight", "Whether the GPU is being read.", "sight")
    faults = gauge("fault", "Open faults.", "fault", "action")
    spots = gauge("blind_spot", "Signals that can't be read.", "signal")
    throttled = gauge("throttled", "Why the clocks are held down.", "reason")
    seconds = gauge("poll_seconds", "How long the last poll took.")
    readings = [(gauge(name, text, label), row) for name, text, label, row in _READINGS]
    node = monitor.node
    for uuid, gpu in node.gpus.items():
        card = gpu.identity
        facts = (card.pci, card.index, card.minor, card.model, node.driver_version)
        info.add_metric([uuid, *("" if fact is None else str(fact) for fact in facts)], 1)
        for state in Sight:
            sight.add_metric([uuid, state], stored.sight_of(gpu) is state)
        for kind in gpu.faults:
            faults.add_metric([uuid, kind, node.policy.action_for(kind)], 1)
        for spot in gpu.blind_spots:
            spots.add_metric([uuid, spot], 1)
        if gpu.silence or gpu.reading is None:
            continue
        seconds.add_metric([uuid], monitor.poll_seconds.get(uuid, 0.0))
        for family, row in readings:
            for label, signal in row.items():
                if (value := getattr(gpu.reading, signal)) is not None:
                    family.add_metric([uuid, label], value)
        if (reasons := gpu.reading.clock_reasons) is not None:
            for reason, bit in _THROTTLES.items():
                throttled.add_metric([uuid, reason], bool(reasons & bit))
    yield from families
    xids = CounterMetricFamily("gpuwarden_gpu_xids", "Xids heard.", labels=["gpu", "xid"])
    for (uuid, code), count in monitor.intake.counts.items():
        if uuid in node.gpus:
            xids.add_metric([uuid, str(code)], count)
    yield xids
