"""Adds up the cards' histories: what failed, how often, and at what cost."""

import heapq
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from sys import intern
from typing import NamedTuple

from gpuwarden.faults import FaultKind
from gpuwarden.kube.client import Client
from gpuwarden.resources.history import CardHistory
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.cluster.histories import read_histories
from gpuwarden_controller.interface.report import CardTally, Report, Tally, WouldHave

_HOUR = timedelta(hours=1)
_PERIODS = (_HOUR, 6 * _HOUR, 24 * _HOUR, 7 * 24 * _HOUR, 70 * 24 * _HOUR)
_MOST_PERIODS = 60
_WORST = 20
_NOT_THE_CARDS = (FaultKind.REBOOT_PENDING, FaultKind.PROBE_BLIND, FaultKind.NETWORK_DEGRADED)


class Row(NamedTuple):
    """One incident. These are the columns of the CSV."""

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
        )
        for i in card.incidents
        if i.ended_at is None or i.ended_at >= since
    ]


async def read_rows(client: Client, since: datetime) -> list[Row]:
    """The incidents that were open at any time from `since`, oldest first."""
    rows = [row async for card in read_histories(client) for row in rows_of(card, since)]
    return sorted(rows, key=lambda row: row.started_at)


def build_report(rows: Sequence[Row], fleet: Fleet, since: datetime, now: datetime) -> Report:
    def by(
        column: Callable[[Row], str], most: int | None = None, rows: Sequence[Row] = rows
    ) -> dict[str, list[Row]]:
        groups: defaultdict[str, list[Row]] = defaultdict(list)
        for row in rows:
            groups[column(row) or "unknown"].append(row)
        worst = sorted(groups, key=lambda k: (-len(groups[k]), -_hours(groups[k], since, now), k))
        return {name: groups[name] for name in worst[:most]}

    def tallies(groups: dict[str, list[Row]]) -> tuple[Tally, ...]:
        return tuple(_tally(name, group, since, now) for name, group in groups.items())

    own = [row for row in rows if row.fault not in _NOT_THE_CARDS]
    period = next((p for p in _PERIODS if (now - since) / p <= _MOST_PERIODS), _PERIODS[-1])
    return Report(
        since=since,
        until=now,
        total=_tally("all", rows, since, now),
        open=sum(row.ended_at is None for row in rows),
        by_fault=tallies(by(lambda row: row.fault)),
        by_model=tallies(by(lambda row: row.model)),
        by_node=tallies(by(lambda row: row.node, _WORST)),
        worst_cards=tuple(
            CardTally(
                **dict(_tally(uuid, group, since, now)),
                serial=group[-1].serial,
                model=group[-1].model,
                node=group[-1].node,
                faults=dict(Counter(row.fault for row in group).most_common()),
            )
            for uuid, group in by(lambda row: row.gpu, _WORST, own).items()
        ),
        over_time=_over_time(rows, since, now, period),
        period_seconds=period.total_seconds(),
        would_have=_would_have(rows, fleet, since, now),
    )


def _span(row: Row, since: datetime, until: datetime) -> float:
    return max(0.0, (min(row.ended_at or until, until) - max(row.started_at, since)) / _HOUR)


def _hours(rows: Sequence[Row], since: datetime, until: datetime) -> float:
    return round(sum(_span(row, since, until) for row in rows if not row.observed), 2)


def _tally(name: str, rows: Sequence[Row], since: datetime, now: datetime) -> Tally:
    back = (row for row in rows if row.outcome in ("recovered", "released"))
    waits = [((row.ended_at or now) - row.started_at) / _HOUR for row in back]
    return Tally(
        name=name,
        incidents=len(rows),
        gpu_hours=_hours(rows, since, now),
        jobs=len({job for row in rows for job in row.jobs}),
        hours_to_recover=round(statistics.median(waits), 2) if waits else None,
    )


def _over_time(
    rows: Sequence[Row], since: datetime, now: datetime, period: timedelta
) -> tuple[Tally, ...]:
    count = max(1, math.ceil((now - since) / period))

    def place(moment: datetime) -> int:
        return min(max(0, (moment - since) // period), count - 1)

    began: list[list[Row]] = [[] for _ in range(count)]
    during: list[list[Row]] = [[] for _ in range(count)]
    for row in rows:
        began[place(row.started_at)].append(row)
        for at in range(place(row.started_at), place(row.ended_at or now) + 1):
            during[at].append(row)
    tallies = []
    for at in range(count):
        start = since + at * period
        own = _tally(format_time(start), began[at], since, now)
        hours = _hours(during[at], start, min(now, start + period))
        tallies.append(own.model_copy(update={"gpu_hours": hours}))
    return tuple(tallies)


def _would_have(
    rows: Sequence[Row], fleet: Fleet, since: datetime, now: datetime
) -> WouldHave | None:
    """Plays the incidents, in order, against the budgets. One that is blocked takes no place."""
    observed = [row for row in rows if row.observed]
    if not observed:
        return None
    window = fleet.policy.budget.window
    held: defaultdict[Budget, list[datetime]] = defaultdict(list)
    blocked, hours, evicted = Counter[str](), 0.0, list[Row]()
    fenced = 0

    def takes(budget: Budget, row: Row, until: datetime) -> bool:
        ends = held[budget]
        while ends and ends[0] <= row.started_at:
            heapq.heappop(ends)
        if row.observed and len(ends) >= fleet.budgets.limit(budget):
            blocked[budget] += 1
            return False
        heapq.heappush(ends, until)
        return True

    for row in rows:
        wait = fleet.policy_for(row.node).release_after * row.observed
        back = (row.ended_at or now) + wait
        if not takes(Budget.EVICT_CLASS if row.evicts else Budget.FENCE_ONLY, row, back):
            continue
        spends = row.evicts and row.jobs and takes(Budget.EVICTIONS, row, row.started_at + window)
        if row.observed:
            fenced, hours = fenced + 1, hours + _span(row._replace(ended_at=back), since, now)
            evicted += [row] if spends else []
    return WouldHave(
        fenced=fenced,
        evicted=len(evicted),
        jobs_evicted=len({job for row in evicted for job in row.jobs}),
        gpu_hours=round(hours, 2),
        blocked=dict(blocked),
    )
