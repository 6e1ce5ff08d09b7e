"""Reads the cards' histories, and joins what one cause did to several GPUs into one incident."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from sys import intern
from typing import NamedTuple

from gpuwarden.faults import FaultKind, Remedy, fault_class, severity_rank
from gpuwarden.kube.client import Client
from gpuwarden.resources.history import CardHistory, Incident
from gpuwarden_controller.cluster.histories import read_histories

_HOUR = timedelta(hours=1)
# The GPUs of a node show one cause within a few samples of each other, in any order.
_TOGETHER = timedelta(minutes=5)
_OF_THE_NODE = (FaultKind.REBOOT_PENDING, FaultKind.PROBE_BLIND, FaultKind.NETWORK_DEGRADED)
# These count towards no repeat while a GPU beside it is broken.
_CATCHING = (FaultKind.LINK_DEGRADED, FaultKind.GPU_UNRESPONSIVE)
_ENDS_IN_A_REBOOT = (Remedy.RESET, Remedy.REBOOT, Remedy.REPLACE)


class Row(NamedTuple):
    """One GPU's part in an incident."""

    started_at: datetime
    ended_at: datetime | None
    node: str
    gpu: str
    serial: str
    model: str
    fault: str
    outcome: str
    evicts: bool
    observed: bool
    jobs: tuple[str, ...]
    message: str
    xids: tuple[int, ...]
    bystander: bool
    """Its node or a neighbour was the cause."""

    def hours(self, since: datetime, until: datetime) -> float:
        """How long it was open within that time."""
        span = min(self.ended_at or until, until) - max(self.started_at, since)
        return max(0.0, span / _HOUR)

    def hours_lost(self, since: datetime, until: datetime) -> float:
        return 0.0 if self.observed else self.hours(since, until)


Outage = list[Row]
"""One incident. The GPU that caused it comes first."""


class Past(NamedTuple):
    outages: list[Outage]
    """Oldest first."""
    unread: tuple[str, ...] = ()
    """The names of the histories that this version can't parse."""

    def during(self, since: datetime, until: datetime) -> list[Outage]:
        """Those that were open at any moment of that time."""
        return [
            outage
            for outage in self.outages
            if any(r.started_at <= until and (r.ended_at or until) >= since for r in outage)
        ]


async def read_past(client: Client, since: datetime) -> Past:
    unread: list[str] = []
    cards = read_histories(client, on_unreadable=unread.append)
    rows = [row async for card in cards for row in rows_of(card, since)]
    return Past(grouped(rows), tuple(unread))


def rows_of(card: CardHistory, since: datetime) -> list[Row]:
    return [
        Row(
            i.started_at,
            i.ended_at,
            intern(i.node),
            card.gpu,
            card.serial,
            intern(card.model),
            intern(i.fault),
            intern(i.outcome or "open"),
            i.evicts,
            i.observed,
            i.jobs,
            intern(i.message),
            i.xids,
            _is_bystander(i),
        )
        for i in card.incidents
        if i.ended_at is None or i.ended_at >= since
    ]


def _is_bystander(incident: Incident) -> bool:
    return incident.fault in _OF_THE_NODE or (incident.fault in _CATCHING and not incident.repeat)


def grouped(rows: Iterable[Row]) -> list[Outage]:
    by_node: defaultdict[str, list[Outage]] = defaultdict(list)
    # Causes go first, as a neighbour may have been seen a moment before its cause.
    for row in sorted(rows, key=lambda row: (row.bystander, row.started_at, row.gpu)):
        earlier = by_node[row.node] if row.bystander and row.node else ()
        if fitting := [outage for outage in earlier if _explains(outage[0], row)]:
            min(fitting, key=lambda outage: severity_rank(outage[0].fault)).append(row)
        else:
            by_node[row.node].append([row])
    outages = (outage for found in by_node.values() for outage in found)
    return sorted(outages, key=lambda outage: (outage[0].started_at, outage[0].gpu))


def _explains(cause: Row, row: Row) -> bool:
    if row.started_at < cause.started_at - _TOGETHER or cause.gpu == row.gpu:
        return False
    if cause.ended_at and cause.ended_at < row.started_at:
        return False
    if cause.fault == row.fault:
        return row.started_at <= cause.started_at + _TOGETHER
    # A reboot for a reset that failed may come hours after the fault.
    spreads = row.fault == FaultKind.REBOOT_PENDING or row.fault in _CATCHING
    return spreads and fault_class(cause.fault).remedy in _ENDS_IN_A_REBOOT
