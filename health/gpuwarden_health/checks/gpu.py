"""One GPU's open faults: what raises each, and what clears it."""

import math
from collections.abc import Iterator, Set

from pydantic.alias_generators import to_camel

from gpuwarden.faults import Action, FaultKind, Remedy, fault_class
from gpuwarden.names import digest
from gpuwarden.policy import NodePolicy
from gpuwarden.resources.report import GpuRequest
from gpuwarden_health.checks import signs, xids
from gpuwarden_health.checks.ecc import WINDOW, EccLedger
from gpuwarden_health.checks.occurrence import ECC, Occurrence
from gpuwarden_health.checks.readings import Identity, Reading, Silence, blind_spots
from gpuwarden_health.checks.signs import BY_NAME, Sign, Signals
from gpuwarden_health.checks.trends import Trends
from gpuwarden_health.checks.xids import Heard

_COOL_SECONDS = 10.0
_SILENCES = {
    Silence.LOST: (FaultKind.GPU_LOST, "the driver answers that the GPU is lost"),
    Silence.ERROR: (FaultKind.GPU_LOST, "every query fails, while other GPUs answer"),
    Silence.MISSING: (FaultKind.GPU_LOST, "the driver no longer lists the GPU"),
    Silence.TIMEOUT: (FaultKind.GPU_UNRESPONSIVE, "queries time out, while other GPUs answer"),
}
_GONE = {Silence.LOST, Silence.ERROR, Silence.MISSING}
_FATAL = (FaultKind.RESET_REQUIRED, FaultKind.REBOOT_REQUIRED)


class GpuHealth:
    def __init__(self, identity: Identity, policy: NodePolicy) -> None:
        self.identity = identity
        self.policy = policy
        self.faults: dict[FaultKind, Occurrence] = {}
        self.reading: Reading | None = None
        self.architecture: int | None = None
        """The last one read: a GPU that needs a reset may refuse to say."""
        self.blind_spots: tuple[str, ...] = ()
        self.silence: Silence | None = Silence.UNREAD
        self.silent_since = self.answered_at = -math.inf
        self.request = GpuRequest()
        self.ecc = EccLedger()
        self.trends = Trends()
        self.signs: set[str] = set()
        """The signs behind the open faults. One that can't be read stays."""
        self.muted: set[str] = set()
        """Signs and silences that a person acknowledged. They raise nothing until they end."""
        self.corrected = 0
        """The corrected count while a reset is awaited: if it falls, there was one."""
        self.fell_off = False
        """The log says so, of a time when the probe was away. It counts if the GPU is silent."""
        self.old_xid = 0
        """A fatal Xid from before the probe first ran, which the first reading weighs."""
        self._restarted = False
        self._held: dict[FaultKind, float] = {}
        self._raised = 0

    @property
    def reset_due(self) -> bool:
        return any(fault_class(fault.kind).remedy is Remedy.RESET for fault in self.serious)

    @property
    def serious(self) -> list[Occurrence]:
        return [f for f in self.faults.values() if self.policy.action_for(f.kind) != Action.NOTE]

    @property
    def reset_would_show(self) -> bool:
        flags = (BY_NAME[name].ends_with_reset for name in self.signs)
        return bool(self.ecc.baseline or self.corrected or any(flags))

    def xid(self, now: float, code: int, at: float, heard: Heard) -> None:
        meaning = xids.meaning_of(code, self.policy.xids)
        self._judge_ecc(now, at)
        if code == xids.CONTAINED and heard is not Heard.OLD:
            self.ecc.contained(at)
        if meaning is None:
            return
        kind = meaning.kind
        if kind is FaultKind.GPU_LOST and heard is not Heard.LIVE:
            self.fell_off = True
        elif heard is Heard.OLD and kind is not FaultKind.MEMORY_FAILED:
            # The volatile count speaks for old memory errors.
            self.old_xid = code if kind in _FATAL else self.old_xid
        elif code == xids.DOUBLE_BIT and kind in ECC and kind not in self.faults:
            self.ecc.double_bit(at)
        else:
            self.muted.discard(kind)
            fault = self._raise(now, kind, f"Xid {code}: {meaning.text}")
            fault.add_xid(code)
            fault.remedy = fault.remedy or meaning.remedy
            fault.recurred |= bool(self.request.detach) or fault.id in self.request.repaired
            if kind is FaultKind.GPU_LOST and self.silence in _SILENCES:
                fault.last_seen = -math.inf
            self._judge_ecc(now, at)

    def read(self, now: float, reading: Reading, neighbours: Set[str], troubled: Set[str]) -> None:
        self.reading, self.silence, self.answered_at = reading, None, now
        self.architecture = reading.architecture or self.architecture
        self.blind_spots, self.fell_off = blind_spots(reading), False
        for kind in (FaultKind.GPU_LOST, FaultKind.GPU_UNRESPONSIVE):
            self.muted.discard(kind)
            self._held.pop(kind, None)
        trends = self.trends.read(now, reading, self.policy.probe, neighbours, troubled)
        signals = vars(reading) | trends
        on = signs.read_signs(signals)
        gone = self._drop_signs(on, signals, reading)
        if self._counters_fell(now, reading) or any(sign.ends_with_reset for sign in gone):
            self._see_reset(by_driver=any(sign.name == "asks_reset" for sign in gone))
        self._raise_signs(now, [BY_NAME[name] for name in on if on[name]], signals)
        self._weigh_old_xid(now, reading)
        self._judge_ecc(now, now)
        for fault in list(self.faults.values()):
            fault.unread_xid = False
            if self._is_over(now, fault, reading):
                del self.faults[fault.kind]
        awaited = any(fault.needs_reset for fault in self.faults.values())
        self.corrected = (self.corrected or reading.ecc_corrected or 0) if awaited else 0

    def fall_silent(self, now: float, silence: Silence) -> None:
        if silence != self.silence and not {silence, self.silence} <= _GONE:
            self.silent_since = now
            self._held.clear()
        self.silence = silence
        if silence in _SILENCES and (lost := self.faults.get(FaultKind.GPU_LOST)):
            lost.last_seen = -math.inf

    def judge_silence(self, now: float, witnessed: bool, alone: bool) -> None:
        """`witnessed`: another GPU has answered since this one fell silent."""
        if self.fell_off and self.silence in (*_SILENCES, Silence.NO_DRIVER):
            self.fell_off = False
            self.xid(now, xids.OFF_THE_BUS, now, Heard.LIVE)
        if self.silence not in _SILENCES:
            return
        kind, message = _SILENCES[self.silence]
        if witnessed:
            self._held.setdefault(kind, now)
        else:
            self._held.pop(kind, None)
        at_once = self.silence is Silence.LOST and (witnessed or alone)
        if (at_once or self._sustained(now, kind)) and kind not in self.muted:
            self._raise(now, kind, message).last_seen = -math.inf

    def tick(self, now: float) -> None:
        self._judge_ecc(now, now)

    def due(self) -> Iterator[float]:
        if self.ecc.suspicion:
            yield self.ecc.suspicion.at + WINDOW + 0.001
        for kind, since in self._held.items():
            if kind not in self.faults and kind not in self.muted:
                yield since + (self._sustain if kind not in signs.TWO_SAMPLES else self._interval)
        lasting = {BY_NAME[name].kind for name in self.signs}
        for fault in self.faults.values():
            if self.silence is None and fault.kind not in lasting:
                yield fault.last_seen + self._calm(fault.kind)

    def reboot(self) -> None:
        self.silence, self.fell_off, self.old_xid = Silence.UNREAD, False, 0
        self.ecc = EccLedger(None if self.ecc.baseline is None else 0)
        self._held.clear()
        self._restarted = True
        self.muted -= {sign.name for sign in signs.SIGNS if sign.kind in _FATAL}
        for fault in self.faults.values():
            fault.reset_seen, fault.last_seen = True, -math.inf

    def obey(self, request: GpuRequest) -> None:
        before, self.request = self.request, request
        new_repair = request.detach and request.detach != before.detach
        for fault in list(self.faults.values()):
            repaired = fault.id in request.repaired
            if new_repair or (fault.id in before.repaired and not repaired):
                fault.recurred = False
            if fault.id in request.acknowledged:
                self._acknowledge(fault.kind)
            elif repaired and not fault.recurred and fault.kind is not FaultKind.REBOOT_REQUIRED:
                self._restarted |= not fault.reset_seen
                fault.reset_seen = True

    @property
    def _sustain(self) -> float:
        return self.policy.probe.sustain.total_seconds()

    @property
    def _interval(self) -> float:
        return self.policy.probe.interval.total_seconds()

    def _sustained(self, now: float, kind: FaultKind) -> bool:
        return kind in self._held and now >= self._held[kind] + self._sustain

    def _calm(self, kind: FaultKind) -> float:
        """How long a fault's signs must stay away before it clears."""
        if fault_class(kind).action is Action.NOTE:
            return self.policy.probe.note_for.total_seconds()
        if kind is FaultKind.GPU_LOST:  # Only after an Xid 79 that no failed query has followed.
            return max(self._sustain, self._interval)
        return min(self._sustain, _COOL_SECONDS) if fault_class(kind).thermal else 0.0

    def _raise(self, now: float, kind: FaultKind, message: str) -> Occurrence:
        if kind not in self.faults:
            self._raised += 1
            unique = digest(self.identity.uuid, repr(now), str(self._raised), length=10)
            self.faults[kind] = Occurrence(f"{kind}-{unique}", kind, now, message)
        self.faults[kind].last_seen = now
        return self.faults[kind]

    def _acknowledge(self, kind: FaultKind) -> None:
        del self.faults[kind]
        behind = {name for name in self.signs if BY_NAME[name].kind is kind}
        self.signs -= behind
        self.muted |= behind - {"link_down", "pcie_narrow"}
        self._held.pop(kind, None)
        if kind in ECC:
            self.ecc.settle()
        elif kind is FaultKind.LINK_DEGRADED:
            self.trends.links = 0
        elif kind is FaultKind.PCIE_DEGRADED:
            self.trends.widest = 0
        elif kind in (FaultKind.GPU_LOST, FaultKind.GPU_UNRESPONSIVE):
            self.muted.add(kind)

    def _drop_signs(self, on: dict[str, bool], signals: Signals, reading: Reading) -> list[Sign]:
        gone = []
        for sign in (BY_NAME[name] for name in self.signs | self.muted):
            if sign.name in on:
                if not (on[sign.name] or sign.lingers(signals)):
                    gone.append(sign)
            elif self._restarted and not reading.failed:
                # No longer supported, as after a change of driver or mode: it would stay for ever.
                self.signs.discard(sign.name)
        self._restarted &= bool(reading.failed)
        self.signs -= {sign.name for sign in gone}
        self.muted -= {sign.name for sign in gone}
        return gone

    def _raise_signs(self, now: float, on: list[Sign], signals: Signals) -> None:
        on = [sign for sign in on if sign.name not in self.muted]
        before, self._held = self._held, {s.kind: self._held.get(s.kind, now) for s in on}
        for sign in on:
            kind = sign.kind
            early = kind in signs.SUSTAINED and not self._sustained(now, kind)
            early |= kind in signs.TWO_SAMPLES and kind not in before
            if kind in self.faults or not early:
                fault = self._raise(now, kind, sign.message.format_map(signals))
                if sign.name not in self.signs:
                    fault.evidence = _evidence(signals, *sign.signals) | fault.evidence
                self.signs.add(sign.name)
        for name in self.signs:
            self._raise(now, BY_NAME[name].kind, name)

    def _counters_fell(self, now: float, reading: Reading) -> bool:
        fell = reading.ecc_corrected is not None and reading.ecc_corrected < self.corrected
        if fell:
            self.corrected = 0
        if reading.ecc_uncorrectable is not None:
            fell |= self.ecc.read(now, reading.ecc_uncorrectable, reading.watched)
        return fell

    def _see_reset(self, by_driver: bool) -> None:
        for fault in self.faults.values():
            # A wedged GPU repeats its Xid up to the reset: the driver's word settles the order.
            if fault.needs_reset and (not fault.unread_xid or (by_driver and fault.repeat)):
                fault.reset_seen = True

    def _weigh_old_xid(self, now: float, reading: Reading) -> None:
        code, self.old_xid = self.old_xid, 0
        if code and reading.recovery_action is None:
            message = f"Xid {code} was logged before the probe first ran, and no reset is known of"
            self._raise(now, FaultKind.RESET_PENDING, message).add_xid(code)

    def _judge_ecc(self, now: float, at: float) -> None:
        if self.ecc.suspicion is None:
            return
        certain = FaultKind.ECC_UNCORRECTABLE in self.faults
        if verdict := self.ecc.verdict(math.inf if certain else at):
            kind = FaultKind.ECC_UNCORRECTABLE if certain else verdict.kind
            message = "the uncorrectable ECC count rose, and no Xid 94 says that it was contained"
            if verdict.from_xid:
                message = "Xid 48: double-bit ECC error, and no Xid 94 says that it was contained"
            elif kind is FaultKind.ECC_UNRESET:
                message = "uncorrectable ECC errors were counted while nobody watched for Xids"
            fault = self._raise(now, kind, message)
            if verdict.from_xid and xids.DOUBLE_BIT not in fault.xids:
                fault.xids = (xids.DOUBLE_BIT, *fault.xids[:15])
            if self.ecc.baseline:
                fault.evidence.setdefault("eccUncorrectable", self.ecc.baseline)

    def _is_over(self, now: float, fault: Occurrence, reading: Reading) -> bool:
        kinds = {BY_NAME[name].kind for name in self.signs}
        if fault.kind in kinds or fault.kind is FaultKind.MEMORY_FAILED:
            return False
        if not (fault.needs_reset or fault.kind is FaultKind.REBOOT_REQUIRED):
            return now >= fault.last_seen + self._calm(fault.kind)
        if fault.kind in ECC and (
            reading.ecc_uncorrectable or "ecc_uncorrectable" in reading.failed
        ):
            return False
        return fault.reset_seen and kinds.isdisjoint(_FATAL) and "device" not in reading.failed


def _evidence(signals: Signals, *names: str) -> dict[str, int]:
    return {to_camel(name): int(value) for name in names if (value := signals[name]) is not None}
