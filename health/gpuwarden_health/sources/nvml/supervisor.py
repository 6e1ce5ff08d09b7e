"""Keeps a child running for each group of GPUs, and holds each child to its deadlines.

NVML can't let go of one GPU, and a stuck call can't be interrupted. So a GPU changes groups by a
change of processes; a watcher's successor starts before it stops, and no Xid falls between them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

import structlog

from gpuwarden.resources.base import Json
from gpuwarden_health.checks import Silence
from gpuwarden_health.sources.nvml.child import Child, init_error

log = structlog.get_logger()

# Killed children that haven't gone. From the first limit on, stalled GPUs get no new child.
STALLED_CAP, CAP = 3, 8
_START_SECONDS = 20.0
_HANDOVER_SECONDS = 3.0
_DYING_SECONDS = 1.0
_LONGEST_RETRY = 10.0


class Role(StrEnum):
    SURVEY = "survey"
    WATCH = "watch"
    REST = "rest"
    """GPUs that await a reset or have stopped answering: opened for each poll, and closed."""
    STALLED = "stalled"
    """GPUs that hung or crashed a child, kept where they can hold up no other."""


class Listener(Protocol):
    def sampled(self, role: Role, message: Json) -> None: ...
    def heard(self, xids: list[tuple[str, int, int]]) -> None: ...
    def failed(self, role: Role, code: int, reason: str, keys: list[str]) -> None: ...
    def cut_off(self, role: Role, silent: dict[str, Silence], culprit: str | None) -> None: ...
    def step(self) -> None: ...


@dataclass
class _Shift:
    role: Role
    since: float
    """When the child last started or was killed."""
    answered: dict[str, float] = field(default_factory=dict)
    stalled: list[str] = field(default_factory=list)
    polling: str | None = None
    started: bool = False
    ready: bool = False
    leave_by: float | None = None


class Crew:
    def __init__(self, listener: Listener, clock: Callable[[], float]) -> None:
        self.starts = 0
        self._listener = listener
        self._clock = clock
        self._shifts: dict[Child, _Shift] = {}
        self._current: dict[Role, Child] = {}
        self._retries: dict[Role, tuple[int, float]] = {}

    @property
    def abandoned(self) -> int:
        long_ago = self._clock() - _DYING_SECONDS
        return sum(child.killed and shift.since < long_ago for child, shift in self._shifts.items())

    def holds(self, key: str) -> bool:
        """Whether any process, even a dying one, may have this GPU open."""
        return any(
            shift.role is Role.SURVEY or key in _keys(child) or not child.job["singly"]
            for child, shift in self._shifts.items()
        )

    def stir(self, key: str) -> None:
        for child in self._current.values():
            if key in _keys(child):
                child.stir(key)

    def assign(self, jobs: Mapping[Role, Json]) -> None:
        now = self._clock()
        for role in Role:
            child, job = self._current.get(role), jobs.get(role)
            if child and child.job != job:
                shift = self._shifts[self._current.pop(role)]
                if job and role is Role.WATCH and shift.ready:
                    shift.leave_by = now + _HANDOVER_SECONDS
                else:
                    self._kill(child)
            if job and role not in self._current and now >= self._retries.get(role, (0, now))[1]:
                self._start(role, job)

    def enforce(self, timeout: float) -> float | None:
        """Deal with the children that are late. Returns the next deadline."""
        now = self._clock()
        deadlines = [retry_at for _, retry_at in self._retries.values() if retry_at > now]
        for child, shift in list(self._shifts.items()):
            if child.killed:
                continue
            allowed = timeout + child.job["interval"] if shift.started else _START_SECONDS
            oldest = min(shift.answered.values(), default=shift.since)
            deadlines.append(shift.leave_by or oldest + allowed)
            if now < deadlines[-1]:
                continue
            deadlines[-1] = now
            self._kill(child)
            if not shift.leave_by:
                late = [key for key, at in shift.answered.items() if now >= at + allowed]
                # If the library has one lock, all of its GPUs stall behind the first.
                culprit = next(iter(shift.stalled), shift.polling)
                log.warning("NVML gave no answer in time", role=shift.role, gpu=culprit)
                self._listener.cut_off(shift.role, dict.fromkeys(late, Silence.TIMEOUT), culprit)
        return min(deadlines, default=None)

    def dismiss(self) -> None:
        """Start afresh: nothing that these children still have to say counts."""
        for child in self._shifts:
            self._kill(child)
        self._retries.clear()

    def close(self) -> None:
        for child in self._shifts:
            child.close()

    def _start(self, role: Role, job: Json) -> None:
        now = self._clock()
        keys = [key for key, *_ in job["gpus"]]
        try:
            if self.abandoned >= (CAP if role in (Role.WATCH, Role.REST) else STALLED_CAP):
                self._postpone(role, job)
                self._listener.cut_off(role, dict.fromkeys(keys, Silence.TIMEOUT), None)
                return
            child = self._current[role] = Child(job, self._receive)
        except OSError as error:
            self._postpone(role, job)
            self._listener.failed(role, 0, f"can't start a child process: {error}", keys)
            return
        self._shifts[child] = _Shift(role, now, dict.fromkeys(keys, now))
        self.starts += 1

    def _postpone(self, role: Role, job: Json) -> None:
        failures = self._retries.get(role, (0, 0.0))[0]
        wait = min(0.1 * 2 ** min(failures, 10), _LONGEST_RETRY, max(job["slow"], 1.0))
        self._retries[role] = (failures + 1, self._clock() + wait)

    def _kill(self, child: Child) -> None:
        if not child.killed:
            shift = self._shifts[child]
            shift.since = self._clock()
            child.kill()
            if self._current.get(shift.role) is child:
                del self._current[shift.role]

    def _receive(self, child: Child, message: Json | None) -> None:
        shift, now = self._shifts[child], self._clock()
        current = self._current.get(shift.role) is child
        if message is None:
            self._ended(child, current)
        elif "xids" in message:
            self._listener.heard(message["xids"])
        elif not current:
            return
        elif "started" in message:
            shift.started, shift.since = True, now
            shift.answered = dict.fromkeys(shift.answered, now)
            return
        elif "polling" in message:
            shift.polling = message["polling"]
            return
        elif "failed" in message:
            self._kill(child)
            self._postpone(shift.role, child.job)
            self._listener.failed(shift.role, message["failed"], init_error(message), _keys(child))
        else:
            self._sampled(shift, message, now)
        self._listener.step()

    def _sampled(self, shift: _Shift, message: Json, now: float) -> None:
        shift.ready, shift.polling, shift.stalled = True, None, message["stalled"]
        shift.answered = dict.fromkeys(shift.stalled, now) | shift.answered
        shift.answered |= dict.fromkeys(message["samples"], now)
        self._retries.pop(shift.role, None)
        for child, other in self._shifts.items():
            if other.leave_by and other.role is shift.role:
                self._kill(child)
        self._listener.sampled(shift.role, message)

    def _ended(self, child: Child, unasked: bool) -> None:
        self._kill(child)
        shift = self._shifts.pop(child)
        if unasked:
            log.warning("an NVML child died", role=shift.role, gpu=shift.polling)
            self._postpone(shift.role, child.job)
            silent = {
                k: Silence.ERROR if k == shift.polling else Silence.UNREAD for k in _keys(child)
            }
            self._listener.cut_off(shift.role, silent, shift.polling)


def _keys(child: Child) -> list[str]:
    return [key for key, *_ in child.job["gpus"]]
