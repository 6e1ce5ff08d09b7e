"""One open fault, and what must happen before it can clear."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gpuwarden.faults import FaultKind
from gpuwarden.resources.report import Fault
from gpuwarden.text import clip

MAX_XIDS = 16
ECC = (FaultKind.ECC_UNCORRECTABLE, FaultKind.ECC_UNRESET)
_UNSEEN = "; a reset by hand can't be seen here, so it takes a repair Job, a reboot or a release"


@dataclass
class Occurrence:
    id: str
    kind: FaultKind
    since: float
    message: str
    evidence: dict[str, int] = field(default_factory=dict)
    xids: tuple[int, ...] = ()
    remedy: str | None = None
    reset_seen: bool = False
    recurred: bool = False
    """An Xid came during or after a repair, so that repair proves nothing."""
    unread_xid: bool = False
    """An Xid came since the last reading, so a reset seen in the next may have been before it."""
    repeat: bool = False
    """That Xid was nothing new."""
    last_seen: float = -math.inf

    @property
    def needs_reset(self) -> bool:
        if self.kind is FaultKind.RESET_PENDING:
            return bool(self.xids)
        return self.kind in (*ECC, FaultKind.RESET_REQUIRED)

    @property
    def witnessed(self) -> bool:
        """Raised by something that the probe saw happen, and not by the state that it found."""
        if self.kind is FaultKind.ECC_UNCORRECTABLE:
            return True
        return bool(self.xids) and self.message.partition(":")[0] == f"Xid {self.xids[0]}"

    def add_xid(self, code: int) -> None:
        self.repeat = code in self.xids and (self.repeat or not self.unread_xid)
        self.reset_seen, self.unread_xid = False, True
        if code not in self.xids and len(self.xids) < MAX_XIDS:
            self.xids = (*self.xids, code)

    @property
    def read_and_needs_reset(self) -> bool:
        """Until the reading that follows its Xid, it isn't known which counters and flags rose."""
        return self.needs_reset and (self.repeat or not self.unread_xid)

    def to_report(self, reset_would_show: bool) -> Fault:
        hint = _UNSEEN if self.read_and_needs_reset and not reset_would_show else ""
        return Fault(
            id=self.id,
            kind=self.kind.value,
            since=datetime.fromtimestamp(int(self.since), UTC),
            message=clip(self.message, 256 - len(hint)) + hint,
            xids=self.xids,
            evidence=self.evidence,
            remedy=self.remedy,
        )

    @classmethod
    def from_report(cls, fault: Fault) -> "Occurrence":
        return cls(
            id=fault.id,
            kind=FaultKind(fault.kind),
            since=fault.since.timestamp(),
            message=fault.message.removesuffix(_UNSEEN),
            evidence=dict(fault.evidence),
            xids=fault.xids,
            remedy=fault.remedy,
        )
