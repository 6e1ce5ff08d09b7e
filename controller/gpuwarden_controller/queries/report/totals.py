"""Adds up the cards' histories: what failed, how often, and at what cost."""

import heapq
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from gpuwarden.units import format_time
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.report import CardTally, Previous, Report, Tally, WouldHave
from gpuwarden_controller.planning.causes.demands import HOLD_CAUSE
from gpuwarden_controller.queries.report.incidents import Outage, Past, Row

_HOUR = timedelta(hours=1)
_PERIODS = (_HOUR, 6 * _HOUR, 24 * _HOUR, 7 * 24 * _HOUR, 70 * 24 * _HOUR)
_MOST_PERIODS = 60
_WORST = 20
Groups = dict[str, list[Outage]]


def build_report(past: Past, fleet: Fleet, since: datetime, now: datetime) -> Report:
    """`past` must reach back over the period before `since` too."""
    outages = past.during(since, now)

    def worst(groups: Groups, most: int | None) -> Groups:
        order = sorted(groups, key=lambda k: (-len(groups[k]), -_hours(groups[k], since, now), k))
        return {name: groups[name] for name in order[:most]}

    def by(column: Callable[[Row], str], among: Iterable[Outage] = outages) -> Groups:
        groups: Groups = defaultdict(list)
        for outage in among:
            groups[column(outage[0]) or "unknown"].append(outage)
        return groups

    def tallies(groups: Groups, most: int | None = None) -> tuple[Tally, ...]:
        return tuple(_tally(name, group, since, now) for name, group in worst(groups, most).items())

    own = [o for o in outages if not (o[0].bystander or o[0].fault == HOLD_CAUSE)]
    period = next((p for p in _PERIODS if (now - since) / p <= _MOST_PERIODS), _PERIODS[-1])
    total = _tally("all", outages, since, now)
    rows = sorted((row for outage in outages for row in outage), key=lambda row: row.started_at)
    return Report(
        since=since,
        until=now,
        total=total,
        availability=_availability(fleet, total, now - since),
        previous=_previous(past, fleet, since, now - since),
        unread=past.unread,
        open=sum(any(row.ended_at is None for row in outage) for outage in outages),
        by_fault=tallies(by(lambda row: row.fault)),
        by_model=tallies(by(lambda row: row.model)),
        by_node=tallies(by(lambda row: row.node), _WORST),
        by_namespace=tallies(_by_namespace(outages), _WORST),
        worst_cards=tuple(
            CardTally(
                **dict(_tally(uuid, group, since, now)),
                serial=group[-1][0].serial,
                model=group[-1][0].model,
                node=group[-1][0].node,
                faults=dict(Counter(outage[0].fault for outage in group).most_common()),
            )
            for uuid, group in worst(by(lambda row: row.gpu, own), _WORST).items()
        ),
        over_time=_over_time(outages, since, now, period),
        period_seconds=period.total_seconds(),
        would_have=_would_have(rows, fleet, since, now),
    )


def _availability(fleet: Fleet, total: Tally, span: timedelta) -> float | None:
    """No history says how large the fleet was, so today's size stands in."""
    if not (offered := fleet.budgets.fleet_size * (span / _HOUR)):
        return None
    # Rounded down, so that a loss never reads as 100.
    return max(0, math.floor(round(100_000 * (1 - total.gpu_hours / offered), 6))) / 1000


def _previous(past: Past, fleet: Fleet, until: datetime, span: timedelta) -> Previous | None:
    """A period that the histories have partly forgotten would look better than it was."""
    if not span or 2 * span > fleet.policy.history:
        return None
    total = _tally("previous", past.during(until - span, until), until - span, until)
    return Previous(**dict(total), availability=_availability(fleet, total, span))


def _by_namespace(outages: Iterable[Outage]) -> Groups:
    """Of each incident, a namespace is given only the GPUs that its jobs were on."""
    groups: Groups = defaultdict(list)
    for outage in outages:
        parts: defaultdict[str, Outage] = defaultdict(list)
        for row in outage:
            for namespace in {job.partition("/")[0] for job in row.jobs}:
                jobs = tuple(job for job in row.jobs if job.startswith(f"{namespace}/"))
                parts[namespace].append(row._replace(jobs=jobs))
        for namespace, part in parts.items():
            groups[namespace].append(part)
    return groups


def _hours(outages: Iterable[Outage], since: datetime, until: datetime) -> float:
    return round(sum(row.hours_lost(since, until) for outage in outages for row in outage), 2)


def _tally(name: str, outages: Sequence[Outage], since: datetime, now: datetime) -> Tally:
    back = (outage[0] for outage in outages if outage[0].outcome in ("recovered", "released"))
    waits = [((row.ended_at or now) - row.started_at) / _HOUR for row in back]
    return Tally(
        name=name,
        incidents=len(outages),
        gpu_hours=_hours(outages, since, now),
        jobs=len({job for outage in outages for row in outage for job in row.jobs}),
        hours_to_recover=round(statistics.median(waits), 2) if waits else None,
    )


def _over_time(
    outages: Sequence[Outage], since: datetime, now: datetime, period: timedelta
) -> tuple[Tally, ...]:
    count = max(1, math.ceil((now - since) / period))

    def place(moment: datetime) -> int:
        return min(max(0, (moment - since) // period), count - 1)

    began: list[list[Outage]] = [[] for _ in range(count)]
    during: list[list[Row]] = [[] for _ in range(count)]
    for outage in outages:
        began[place(outage[0].started_at)].append(outage)
        for row in outage:
            for at in range(place(row.started_at), place(row.ended_at or now) + 1):
                during[at].append(row)
    tallies = []
    for at in range(count):
        start = since + at * period
        own = _tally(format_time(start), began[at], since, now)
        hours = _hours([during[at]], start, min(now, start + period))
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
            fenced, hours = fenced + 1, hours + row._replace(ended_at=back).hours(since, now)
            evicted += [row] if spends else []
    return WouldHave(
        fenced=fenced,
        evicted=len(evicted),
        jobs_evicted=len({job for row in evicted for job in row.jobs}),
        gpu_hours=round(hours, 2),
        blocked=dict(blocked),
    )
