"""One look at this machine's GPUs and kernel log, with no memory of an earlier one."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from gpuwarden.names import canonical_pci
from gpuwarden.policy import NodePolicy
from gpuwarden.resources.base import Json
from gpuwarden_health.checks import Heard, NodeHealth, Silence
from gpuwarden_health.checks.intake import XidIntake
from gpuwarden_health.checks.kernel_lines import LoggedXid, Named
from gpuwarden_health.sources.host import Host
from gpuwarden_health.sources.kernel.log import KernelLog
from gpuwarden_health.sources.nvml.child import (
    Child,
    driver_of,
    identity_of,
    init_error,
    job_for,
    outcome_of,
)
from gpuwarden_health.sources.nvml.discovery import needs_all_open
from gpuwarden_health.sources.nvml.recording import RecordedGpu, RecordedXid, Recording

# A condition counts as sustained if it is in two samples this far apart.
_GAP_SECONDS = 0.5
_START_SECONDS = 20.0
_MAX_LOG_LINES = 1024


@dataclass
class Snapshot:
    driver: str = ""
    error: str | None = None
    error_code: int = 0
    samples: list[list[Json]] = field(default_factory=list)
    """Up to two for each GPU, by index. A GPU that hangs has none."""
    refused: bool = False
    """The driver may answer if all of its GPUs are opened together."""
    lines: list[LoggedXid | Named] = field(default_factory=list)
    log_error: str | None = None

    def judge(self, policy: NodePolicy, now: float) -> NodeHealth:
        probe = policy.probe.model_copy(update={"sustain": timedelta(seconds=_GAP_SECONDS)})
        node = NodeHealth(policy.model_copy(update={"probe": probe}))
        node.driver_version = self.driver
        cards = [(identity_of(taken[0]), taken) for taken in self.samples if taken]
        node.identify(card for card, _ in cards if card)
        XidIntake(node).from_log(now, self.lines, Heard.OLD)
        for turn in (0, -1):
            outcomes = {card.uuid: outcome_of(taken[turn], False) for card, taken in cards if card}
            missing = dict.fromkeys(node.gpus, Silence.MISSING)
            node.observe(now - turn * 2 * _GAP_SECONDS, missing | outcomes)
        if self.error:
            node.lose_driver(now, self.error, list(node.gpus))
        if self.log_error:
            node.blind_spots.add("kernel-log")
        return node

    def unidentified(self) -> dict[int, Silence]:
        """By index, why a GPU that the driver lists didn't say who it is."""
        found = {}
        for index, taken in enumerate(self.samples):
            if not (taken and identity_of(taken[0])):
                outcome = outcome_of(taken[0], False) if taken else Silence.TIMEOUT
                found[index] = outcome if isinstance(outcome, Silence) else Silence.ERROR
        return found

    def recording(self) -> Recording:
        names: dict[str, str] = {}
        xids = []
        for line in self.lines:
            if isinstance(line, Named):
                names[line.pci] = line.uuid
            else:
                xids.append(RecordedXid(pci=line.pci, code=line.code, uuid=names.get(line.pci)))
        return Recording(
            format="gpuwarden-recording/1",
            driver=self.driver,
            init_error=self.error_code,
            gpus=tuple(_recorded(t[-1]) if t else RecordedGpu(hung=True) for t in self.samples),
            xids=tuple(xids),
        )


async def take(host: Host, timeout: float) -> Snapshot:
    snapshot = await _read_gpus(host, timeout, singly=True)
    if snapshot.refused:
        snapshot = await _read_gpus(host, timeout, singly=False)
    log = KernelLog(host.kernel_log)
    # Only the latest of each Xid on each GPU is kept, however long the log.
    kept: dict[object, LoggedXid | Named] = {}
    for line in (line for lines in log.read() for line in lines):
        key = line if isinstance(line, Named) else line[:2]
        if isinstance(line, LoggedXid):
            kept.pop(key, None)
        if len(kept) < _MAX_LOG_LINES:
            kept.setdefault(key, line)
    log.close()
    snapshot.lines, snapshot.log_error = list(kept.values()), log.error
    return snapshot


async def _read_gpus(host: Host, timeout: float, singly: bool) -> Snapshot:
    snapshot = Snapshot()
    messages: asyncio.Queue[Json | None] = asyncio.Queue()
    job = job_for("survey", host, singly=singly, interval=_GAP_SECONDS, slow=0)
    child = Child(job, lambda _, message: messages.put_nowait(message))
    try:
        await asyncio.wait_for(messages.get(), _START_SECONDS)
        async with asyncio.timeout(timeout + _GAP_SECONDS):
            while _take_in(snapshot, await messages.get()):
                pass
    except TimeoutError:
        if not snapshot.samples:
            snapshot.error = "NVML gave no answer in time; see whether nvidia-smi hangs too"
    finally:
        child.close()
    return snapshot


def _take_in(snapshot: Snapshot, message: Json | None) -> bool:
    """Whether there is more to wait for."""
    if message is None:
        snapshot.error = "the NVML library crashed; see whether nvidia-smi does too"
        return False
    if "failed" in message or "samples" in message:
        snapshot.refused = needs_all_open(message)
    if "failed" in message:
        snapshot.error, snapshot.error_code = init_error(message), message["failed"]
        return False
    if "samples" not in message:
        return True
    snapshot.driver = driver_of(message)
    snapshot.samples = snapshot.samples or [[] for _ in range(message["count"])]
    for index, sample in message["samples"].items():
        snapshot.samples[int(index)][1:] = [sample]
    return any(len(taken) < 2 for taken in snapshot.samples)


def _recorded(sample: Json) -> RecordedGpu:
    identity = sample.get("identity", {})
    return RecordedGpu(
        **identity | {"pci": canonical_pci(identity.get("pci", ""))},
        events=sample["watching"],
        values=sample["values"],
        errors=sample["errors"],
        peers=tuple(map(canonical_pci, sample.get("peers", ()))),
    )
