"""Takes Xids from NVML and from the kernel log, gives each to its card, and counts it once."""

from collections import Counter
from collections.abc import Iterable

from gpuwarden_health.checks.kernel_lines import LoggedXid, Named
from gpuwarden_health.checks.node import NodeHealth
from gpuwarden_health.checks.readings import Identity
from gpuwarden_health.checks.xids import CONTAINED, DOUBLE_BIT, OFF_THE_BUS, Heard

# How long an Xid from one source waits for its twin from the other.
_PAIRING_SECONDS = 3.0
_MAX_KEYS = 1024


class XidIntake:
    def __init__(self, node: NodeHealth) -> None:
        self.counts: Counter[tuple[str, int]] = Counter()
        """By UUID and code."""
        self.news: set[tuple[str, int]] = set()
        """What has come since the caller last cleared this."""
        self._node = node
        self._names: dict[str, str] = {}
        self._unpaired: dict[tuple[str, int], tuple[int, float]] = {}
        self._unclaimed: dict[tuple[str, int], tuple[Heard, float]] = {}

    def from_events(self, now: float, uuid: str, code: int, count: int = 1) -> None:
        if fresh := self._pair(now, uuid, code, count):
            self._pass_on(now, uuid, code, fresh)

    def from_log(self, now: float, lines: list[LoggedXid | Named], heard: Heard) -> None:
        slots = {gpu.identity.pci: uuid for uuid, gpu in self._node.gpus.items()}
        counts: dict[tuple[str, int, float], int] = {}
        stamps = (line.seconds for line in reversed(lines) if isinstance(line, LoggedXid))
        latest = next(stamps, None)
        for line in lines:
            if isinstance(line, Named):
                if len(self._names) < _MAX_KEYS or line.pci in self._names:
                    self._names[line.pci] = line.uuid
                continue
            pci, code, seconds = line
            owner = self._names.get(pci) or slots.get(pci, pci)
            if code == OFF_THE_BUS and pci not in slots and pci in self._names:
                # NVML can't name a card that fell off before the probe first saw it.
                self._node.identify([Identity(slots.setdefault(pci, owner), pci)])
            # Only for these two does it matter how far apart they were.
            timed = code in (DOUBLE_BIT, CONTAINED) and seconds is not None and latest is not None
            ago = max(0.0, round(latest - seconds, 2)) if timed else 0.0  # type: ignore[operator]
            counts[owner, code, ago] = counts.get((owner, code, ago), 0) + 1
        for (owner, code, ago), count in counts.items():
            fresh = self._pair(now, owner, code, -count) if heard is Heard.LIVE else count
            if fresh:
                self._pass_on(now, owner, code, fresh, ago, heard)

    def claim(self, now: float, identities: Iterable[Identity]) -> None:
        """These cards have just been seen in their slots."""
        for card in identities:
            if self._names.get(card.pci, card.uuid) != card.uuid:
                del self._names[card.pci]
            for owner, code in list(self._unclaimed):
                if owner in (card.uuid, card.pci):
                    heard, at = self._unclaimed.pop((owner, code))
                    self._pass_on(now, card.uuid, code, 1, now - at, heard)

    def _pair(self, now: float, uuid: str, code: int, count: int) -> int:
        """How many of these are new. Events count upwards and the log downwards."""
        balance, at = self._unpaired.pop((uuid, code), (0, now))
        if now > at + _PAIRING_SECONDS:
            balance = 0
        twins = min(abs(balance), abs(count)) if balance * count < 0 else 0
        if balance + count:
            self._unpaired[uuid, code] = (balance + count, at if twins == abs(count) else now)
            if len(self._unpaired) > _MAX_KEYS:
                del self._unpaired[next(iter(self._unpaired))]
        return abs(count) - twins

    def _pass_on(
        self,
        now: float,
        uuid: str,
        code: int,
        count: int,
        ago: float = 0,
        heard: Heard = Heard.LIVE,
    ) -> None:
        if uuid not in self._node.gpus:
            if len(self._unclaimed) < _MAX_KEYS:
                self._unclaimed[uuid, code] = (heard, now - ago)
            return
        self._node.xid(now, uuid, code, ago, heard)
        self.news.add((uuid, code))
        if len(self.counts) < _MAX_KEYS or (uuid, code) in self.counts:
            self.counts[uuid, code] += count
