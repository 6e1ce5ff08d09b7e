"""Tolerations: how long a job asked for, and how long Kubernetes would really give it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuwarden_controller.cluster.facts import Taint, Toleration, Use

_NONE = timedelta(0)
_AS_GOOD_AS_FOREVER = 10 * 365 * 86400
# The warning reaches the pod a few writes after the countdown is decided.
_TIME_TO_WARN = timedelta(milliseconds=250)


class Grace(NamedTuple):
    """None is without limit."""

    owed: timedelta | None
    honoured: bool
    """Kubernetes' evictor would wait that long by itself."""


class Schedule(NamedTuple):
    """One device's eviction."""

    rule_at: datetime | None
    """When its NoExecute rule is due; None if a toleration without limit withholds it."""
    deadlines: dict[Use, datetime | None]


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )


def _tolerated_for(tolerations: Iterable[Toleration], taint: Taint) -> timedelta | None:
    matches = [t.seconds for t in tolerations if tolerates(t, taint)]
    limits = [seconds for seconds in matches if seconds is not None]
    shortest = min(limits, default=0)
    if len(limits) < len(matches) or shortest > _AS_GOOD_AS_FOREVER:
        return None
    return timedelta(seconds=max(shortest, 0))


def grace_of(use: Use, taint: Taint) -> Grace:
    """The allocation tells, not the version: the evictor reads only copies that name NoExecute."""
    asked = _tolerated_for(use.asked, taint)
    native = _tolerated_for((t for t in use.copied if t.effect), taint)
    honoured = native is None or (asked is not None and asked <= native)
    return Grace(native if honoured else asked, honoured)


def countdown_start(now: datetime, someone_has_grace: bool) -> datetime:
    """A rule's timeAdded is in whole seconds. Round up if that keeps a job's last second."""
    if someone_has_grace:
        now += _TIME_TO_WARN + timedelta(seconds=1)
    return now.replace(microsecond=0)


def schedule(uses: Iterable[Use], taint: Taint, start: datetime, now: datetime) -> Schedule:
    """Hold the rule back until the latest deadline that Kubernetes would not honour.

    The rule is dated `start` whenever it is made, so no job gets both our wait and its own.
    """
    graces = {use: grace_of(use, taint) for use in uses}
    ours = [grace.owed for grace in graces.values() if not grace.honoured]
    wait = max((owed for owed in ours if owed is not None), default=_NONE)
    deadlines = {
        use: None if grace.owed is None else start + max(grace.owed, wait)
        for use, grace in graces.items()
    }
    if None in ours:
        return Schedule(None, deadlines)
    return Schedule(start + wait if wait else min(start, now), deadlines)
