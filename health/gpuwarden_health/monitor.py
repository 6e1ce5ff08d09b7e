"""Connects this machine to the checks: NVML's children, the kernel log, the boot id and a timer."""

import asyncio
import time
from collections.abc import Callable, Iterable

import structlog

from gpuwarden.names import canonical_uuid
from gpuwarden.resources.base import Json
from gpuwarden_health.checks import Identity, NodeHealth, Reading, Silence
from gpuwarden_health.checks.gpu import GpuHealth
from gpuwarden_health.checks.intake import XidIntake
from gpuwarden_health.sources.host import Host
from gpuwarden_health.sources.kernel.follower import LogFollower
from gpuwarden_health.sources.nvml.assignments import Roster
from gpuwarden_health.sources.nvml.child import (
    LIBRARY_NOT_FOUND,
    driver_of,
    identity_of,
    job_for,
    outcome_of,
)
from gpuwarden_health.sources.nvml.discovery import Survey, needs_all_open
from gpuwarden_health.sources.nvml.supervisor import Crew, Role

log = structlog.get_logger()

# A little over the default interval, so that in a quiet second the poll is the only wake-up.
_IDLE_SECONDS = 1.1
_STIR_SECONDS = 5.0
_DEFER_SECONDS = 0.15
_EPOCH = time.time() - time.monotonic()


def clock() -> float:
    """Seconds since the epoch, unmoved by a step of the system's clock."""
    return _EPOCH + time.monotonic()


class Monitor:
    def __init__(
        self, host: Host, node: NodeHealth, cursor: str | None, on_step: Callable[[], bool]
    ) -> None:
        """`on_step` answers whether there is a new fault to report."""
        self.node = node
        self.intake = XidIntake(node)
        self.crew = Crew(self, clock)
        self.roster = Roster(host, node)
        self.misplaced = False
        """No library, no GPU ever seen and no driver root to wait on: this is no GPU node."""
        self.poll_seconds: dict[str, float] = {}
        self.settled = False
        """The cards have been identified, and the kernel log read up to date."""
        self._host = host
        self._on_step = on_step
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._directed_at = self._deferred_until = 0.0
        self._start_boot(cursor)

    def _start_boot(self, cursor: str | None) -> None:
        before = self.node.boot_id
        self.node.boot(self._host.boot_id())
        self._log = LogFollower(
            self._host.kernel_log, cursor, before == self.node.boot_id, self.step
        )
        self._survey = Survey()
        self._count: int | None = None
        self._watched: set[str] = set()
        self._stirred: dict[tuple[str, int], float] = {}
        self._raw_identities: dict[str, object] = {}
        self.settled = False

    @property
    def cursor(self) -> str | None:
        return self._log.cursor

    def close(self) -> None:
        self._closed = True
        self.crew.close()
        self._log.close()

    def step(self) -> None:
        """Bring everything up to date. Called after each message, and when a deadline comes."""
        if self._closed:
            return
        now = clock()
        self._catch_up(now)
        self.node.tick(now)
        # Starting children is costly, and mustn't hold up the report of a new fault.
        if self._on_step() and self.settled and self._directed_at >= self._deferred_until:
            self._deferred_until = now + _DEFER_SECONDS
        self._arm(self._deferred_until if now < self._deferred_until else self._direct(now))
        self.intake.news.clear()

    def sampled(self, role: Role, message: Json) -> None:
        now = clock()
        if not self._catch_up(now):
            return
        self.node.driver_version = driver_of(message) or self.node.driver_version
        if role is Role.SURVEY:
            self.node.driver_error = None
            self._identify(now, self._survey.take(now, message))
            if self._survey.count and not self._survey.unidentified:
                self.node.take_stock(card.uuid for card in self._survey.found.values() if card)
            return
        if message["count"] != self._count:
            self._count = message["count"]
            if self._count != self._survey.count:
                self._survey.hasten(0)
        outcomes: dict[str, Reading | Silence] = {}
        for uuid, sample in message["samples"].items():
            if uuid in self.node.gpus:
                outcomes[uuid] = self._outcome(now, role, self.node.gpus[uuid], sample)
        self.node.observe(now, outcomes)

    def heard(self, xids: list[tuple[str, int, int]]) -> None:
        now = clock()
        if self._catch_up(now):
            for uuid, code, count in xids:
                self.intake.from_events(now, canonical_uuid(uuid) or "", min(code, 10**9), count)

    def failed(self, role: Role, code: int, reason: str, keys: list[str]) -> None:
        if role is Role.SURVEY and self._survey.singly and needs_all_open({"failed": code}):
            self._survey.singly = False
            return
        self.misplaced = code == LIBRARY_NOT_FOUND and not (
            self.node.gpus or self._host.driver_root
        )
        if reason != self.node.driver_error and not self.misplaced:
            log.warning("NVML can't be used", reason=reason)
        if role is Role.SURVEY:
            self._survey.found = {}
            self._survey.end(clock())
        self._count = self._survey.count = None
        self._watched.difference_update(keys)
        self.node.lose_driver(clock(), reason, keys)

    def cut_off(self, role: Role, silent: dict[str, Silence], culprit: str | None) -> None:
        if role is Role.SURVEY:
            self._survey.end(clock(), culprit)
            return
        if role is Role.WATCH:
            self._watched.clear()
        if culprit:
            self.roster.stalled(culprit)
        self.node.observe(clock(), silent)

    def _catch_up(self, now: float) -> bool:
        """Read the boot id and the log. False if what the children said is of an earlier boot."""
        if self._host.boot_id() not in ("", self.node.boot_id):
            self.crew.dismiss()
            self._log.close()
            self._start_boot(self.cursor)
            return False
        if self.settled or now >= self._survey.settles_at:
            self._log.drain(now, self.intake)
            if not self.settled:
                self.intake.claim(now, filter(None, self._survey.found.values()))
            self.settled = True
            self._stir(now)
        unnamed = (self._survey.count or 0) > len(self.node.gpus) and self._survey.unidentified
        spots = {"kernel-log": self._log.file.error, "unidentified-gpu": unnamed}
        self.node.blind_spots = {spot for spot, there in spots.items() if there}
        return True

    def _stir(self, now: float) -> None:
        """Read a GPU after its Xid, unless its watcher does so anyway."""
        for uuid, code in self.intake.news:
            if now > self._stirred.get((uuid, code), 0):
                self._stirred = {key: at for key, at in self._stirred.items() if at > now}
                self._stirred[uuid, code] = now + _STIR_SECONDS
                self.crew.stir(uuid)

    def _identify(self, now: float, cards: Iterable[Identity]) -> None:
        self.node.identify(cards := list(cards))
        self.intake.claim(now, cards)

    def _outcome(self, now: float, role: Role, gpu: GpuHealth, sample: Json) -> Reading | Silence:
        uuid = gpu.identity.uuid
        if sample.get("identity") != self._raw_identities.get(uuid):
            card = identity_of(sample, gpu.identity) or gpu.identity
            self._identify(now, [card])
            if card.uuid == uuid:
                self._raw_identities[uuid] = sample.get("identity")
            else:
                return Silence.MISSING
        watching = sample["watching"] and role is Role.WATCH
        outcome = outcome_of(sample, watching and uuid in self._watched)
        (self._watched.add if watching else self._watched.discard)(uuid)
        self.poll_seconds[uuid] = sample["seconds"]
        self.roster.answered(uuid, with_error=isinstance(outcome, Silence))
        if isinstance(outcome, Silence) and self._host.is_passed_through(gpu.identity.pci):
            return Silence.PASSED_THROUGH
        return outcome

    def _direct(self, now: float) -> float:
        """Give each GPU to the right child. Returns when to look again."""
        self._directed_at = now
        deadline = self.crew.enforce(self.node.policy.probe.timeout.total_seconds())
        survey = self._survey
        jobs = self.roster.jobs(survey.singly) if self.settled else {}
        if self.roster.any_off_limits:  # A survey opens every GPU.
            survey.settles_at = min(survey.settles_at, now)
        elif self._wants_survey(now):
            slow = self.node.policy.probe.slow_interval.total_seconds()
            jobs[Role.SURVEY] = job_for(
                "survey",
                self._host,
                singly=survey.singly,
                interval=0.25,
                slow=slow,
                last=survey.last,
            )
        self.crew.assign(jobs)
        if self._let_go(now):
            return now
        waits = [deadline, self.node.due(), None if self.settled else survey.settles_at]
        return min([now + _IDLE_SECONDS, *(wait for wait in waits if wait is not None)])

    def _wants_survey(self, now: float) -> bool:
        missing = any(gpu.silence is Silence.MISSING for gpu in self.node.gpus.values())
        if not self.node.gpus:
            self._survey.hasten(min(5.0, self.node.policy.probe.slow_interval.total_seconds()))
        elif missing or "unidentified-gpu" in self.node.blind_spots:
            self._survey.hasten(max(5.0, self.node.policy.probe.slow_interval.total_seconds()))
        return self._survey.is_due(now)

    def _let_go(self, now: float) -> bool:
        """Mark the GPUs that are to be left alone as detached, once no process has them."""
        changed = {}
        for uuid, gpu in self.node.gpus.items():
            off_limits, detached = self.roster.is_off_limits(gpu), gpu.silence is Silence.DETACHED
            unpolled = off_limits or (not self._survey.singly and self.roster.any_off_limits)
            if off_limits and not detached and not self.crew.holds(uuid):
                changed[uuid] = Silence.DETACHED
            elif (detached and not off_limits) or (unpolled and gpu.silence is None):
                changed[uuid] = Silence.UNREAD
        if changed:
            self._watched.difference_update(changed)
            self.node.observe(now, changed)
        return bool(changed)

    def _arm(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(moment - clock(), self.step)
