"""Connects this machine to the checks: NVML's children, the kernel log, the boot id and a timer."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable

import structlog

from gpuwarden.names import canonical_uuid
from gpuwarden.resources.base import Json
from gpuwarden_health.checks import Identity, NodeHealth, Reading, Silence
from gpuwarden_health.checks.gpu import GpuHealth
from gpuwarden_health.checks.intake import XidIntake
from gpuwarden_health.child import driver_of, identity_of, outcome_of
from gpuwarden_health.crew import Crew, Role
from gpuwarden_health.host import Host
from gpuwarden_health.log_follower import LogFollower
from gpuwarden_health.survey import Survey, needs_all_open

log = structlog.get_logger()

ALL = "all"
# A little over the default interval, so that in a quiet second the poll is the only wake-up.
_IDLE_SECONDS = 1.1
_ERRORS_BEFORE_REST = 3
_STIR_SECONDS = 5.0
_KINDS = {Role.SURVEY: "survey", Role.WATCH: "watch", Role.REST: "visit", Role.STALLED: "visit"}
_Groups = dict[Role | None, list[Identity]]
_EPOCH = time.time() - time.monotonic()


def clock() -> float:
    """Seconds since the epoch, unmoved by a step of the system's clock."""
    return _EPOCH + time.monotonic()


class Monitor:
    def __init__(
        self, host: Host, node: NodeHealth, cursor: str | None, on_step: Callable[[], None]
    ) -> None:
        self.node = node
        self.intake = XidIntake(node)
        self.crew = Crew(self, clock)
        self.keep_off: frozenset[str] = frozenset()
        """UUIDs, or ALL, that the node's annotation names."""
        self.init_error: int | None = None
        self.poll_seconds: dict[str, float] = {}
        self.settled = False
        """The cards have been identified, and the kernel log read up to date."""
        self._host = host
        self._on_step = on_step
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._start_boot(cursor)

    def _start_boot(self, cursor: str | None) -> None:
        before = self.node.boot_id
        self.node.boot(self._host.boot_id())
        self._log = LogFollower(
            self._host.kernel_log, cursor, before == self.node.boot_id, self.step
        )
        self._survey = Survey()
        self._count: int | None = None
        self._stalled: list[str] = []
        self._watched: set[str] = set()
        self._errors: Counter[str] = Counter()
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
        self._on_step()
        # Children are started afterwards, so that a report of a new fault doesn't wait for that.
        self._arm(now + 0.02 if self.intake.news else self._direct(now))
        self.intake.news.clear()

    def sampled(self, role: Role, message: Json) -> None:
        now = clock()
        if not self._catch_up(now):
            return
        self.init_error = None
        self.node.driver_version = driver_of(message) or self.node.driver_version
        if role is Role.SURVEY:
            self.node.driver_error = None
            self._identify(now, self._survey.take(now, message))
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
        if reason != self.node.driver_error and self.node.gpus:
            log.warning("NVML can't be used", reason=reason)
        self.init_error = code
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
            self._stalled = [*(uuid for uuid in self._stalled if uuid != culprit), culprit]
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
        self._errors[uuid] = self._errors[uuid] + 1 if isinstance(outcome, Silence) else 0
        if uuid in self._stalled:
            self._stalled.remove(uuid)
        if isinstance(outcome, Silence) and self._host.is_passed_through(gpu.identity.pci):
            return Silence.PASSED_THROUGH
        return outcome

    def _is_off_limits(self, gpu: GpuHealth) -> bool:
        return bool(gpu.request.detach) or not self.keep_off.isdisjoint((gpu.identity.uuid, ALL))

    def _role_of(self, gpu: GpuHealth) -> Role | None:
        uuid = gpu.identity.uuid
        if self._is_off_limits(gpu):
            return None
        if gpu.silence is Silence.PASSED_THROUGH and self._host.is_passed_through(gpu.identity.pci):
            return None
        if uuid in self._stalled:
            return Role.STALLED
        gone = gpu.silence in (Silence.LOST, Silence.MISSING, Silence.NO_DRIVER)
        failing = gone or self._errors[uuid] >= _ERRORS_BEFORE_REST
        return Role.REST if failing or gpu.reset_due else Role.WATCH

    def _direct(self, now: float) -> float:
        """Give each GPU to the right child. Returns when to look again."""
        deadline = self.crew.enforce(self.node.policy.probe.timeout.total_seconds())
        groups: _Groups = {}
        for gpu in self.node.gpus.values():
            groups.setdefault(self._role_of(gpu), []).append(gpu.identity)
        if not self._survey.singly:
            groups = self._all_or_nothing(groups)
        jobs = {r: self._job(r, cards) for r, cards in groups.items() if r and self.settled}
        # A survey opens every GPU.
        if ALL in self.keep_off or any(map(self._is_off_limits, self.node.gpus.values())):
            self._survey.settles_at = min(self._survey.settles_at, now)
        elif self._wants_survey(now):
            jobs[Role.SURVEY] = self._job(Role.SURVEY, [])
        self.crew.assign(jobs)
        if self._let_go(now):
            return now
        waits = [deadline, self.node.due(), None if self.settled else self._survey.settles_at]
        return min([now + _IDLE_SECONDS, *(wait for wait in waits if wait is not None)])

    def _all_or_nothing(self, groups: _Groups) -> _Groups:
        """This driver opens every GPU or none, so all must keep to the strictest one's terms."""
        if any(map(self._is_off_limits, self.node.gpus.values())):
            self.node.observe(
                clock(), {u: Silence.UNREAD for u, g in self.node.gpus.items() if not g.silence}
            )
            return {}
        if Role.REST in groups:
            groups[Role.REST] += groups.pop(Role.WATCH, [])
        return groups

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
            detached = gpu.silence is Silence.DETACHED
            if not self._is_off_limits(gpu):
                if detached:
                    changed[uuid] = Silence.UNREAD
            elif not (detached or self.crew.holds(uuid)):
                changed[uuid] = Silence.DETACHED
            elif gpu.silence is None:
                changed[uuid] = Silence.UNREAD
        if changed:
            self._watched.difference_update(changed)
            self.node.observe(now, changed)
        return bool(changed)

    def _job(self, role: Role, cards: list[Identity]) -> Json:
        probe = self.node.policy.probe
        if role is Role.STALLED:
            cards = sorted(cards, key=lambda card: self._stalled.index(card.uuid))
        interval = probe.interval.total_seconds()
        return {
            "kind": _KINDS[role],
            "gpus": [[card.uuid, card.pci, card.index] for card in cards],
            "singly": self._survey.singly,
            "last": self._survey.last if role is Role.SURVEY else [],
            "interval": min(interval, 0.25) if role is Role.SURVEY else interval,
            "slow": probe.slow_interval.total_seconds(),
            "driver_root": self._host.driver_root and str(self._host.driver_root),
        }

    def _arm(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(moment - clock(), self.step)
