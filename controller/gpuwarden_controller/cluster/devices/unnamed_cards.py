"""A GPU that hung before its probe first ran has told only the DRA driver its UUID."""

from collections.abc import Iterable
from itertools import islice

from gpuwarden.faults import NodeFaultKind
from gpuwarden.names import canonical_uuid
from gpuwarden.resources.report import MAX_GPUS, UNIDENTIFIED_GPU
from gpuwarden_controller.cluster.devices.inventory import Pool
from gpuwarden_controller.cluster.facts import Report


def cards_patch(report: Report | None, pools: Iterable[Pool]) -> dict[str, str | None]:
    """A merge patch for the report's `spec.cards`. It is empty if they are right."""
    if report is None:
        return {}
    wanted: dict[str, str] = {}
    blind = any(fault.kind == NodeFaultKind.PROBE_BLIND for fault in report.faults)
    if blind or UNIDENTIFIED_GPU in report.blind_spots:
        known = {name for gpu in report.gpus for name in (gpu.uuid, gpu.pci)}
        devices = (device for pool in pools for device in pool.devices.values() if device.pci)
        cards = {d.pci: uuid for d in devices if (uuid := canonical_uuid(d.uuid))}
        unknown = (card for card in sorted(cards.items()) if known.isdisjoint(card))
        wanted = dict(islice(unknown, MAX_GPUS))
    told = report.cards or {}
    return {} if wanted == told else {**dict.fromkeys(told), **wanted}
