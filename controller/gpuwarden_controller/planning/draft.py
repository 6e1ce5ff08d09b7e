"""One plan in the making: the status so far, and what follows from it."""

from collections.abc import Sequence
from datetime import datetime

from gpuwarden.policy import Mode
from gpuwarden.resources.quarantine import MAX_HISTORY, Countdown, HistoryEntry, QuarantineStatus
from gpuwarden.resources.report import Fault
from gpuwarden.text import clip, printable
from gpuwarden_controller.cluster.budgets import Budgets
from gpuwarden_controller.cluster.facts import PodRef, Use, View
from gpuwarden_controller.planning.writes import Announce, Write

_MAX_MESSAGE = 1000
_MAX_PODS_IN_HISTORY = 32


class _EditableStatus(QuarantineStatus, frozen=False):
    pass


class Draft:
    def __init__(self, view: View, budgets: Budgets, now: datetime) -> None:
        self.view = view
        self.budgets = budgets
        self.now = now
        self.policy = view.policy
        self.before = view.quarantine.status if view.quarantine else QuarantineStatus()
        self.status = _EditableStatus.model_construct(**dict(self.before))
        fresh = view.report and now < view.report.stale_at and not view.identity.retired
        self.fresh_gpu = view.gpu if fresh else None
        """The GPU as its probe reports it, unless that probe is silent or the GPU has left."""
        self.wake_at: datetime | None = None
        self.events: list[Announce] = []
        self.pod_writes: list[Write] = []
        self.job_writes: list[Write] = []
        self.waiting_for = ""
        """What an eviction or a repair is waiting for, other than a budget."""
        self.needs_disruption_budgets = False
        self.observing = view.policy.mode is Mode.OBSERVE or view.halted is not None

    def finished_status(self) -> QuarantineStatus:
        return QuarantineStatus.model_construct(**dict(self.status))

    @property
    def countdown(self) -> Countdown | None:
        """The one that pods are warned of. It may be that of a hold which has yet to start."""
        return self.status.countdown or self.status.planned

    @property
    def countdown_before(self) -> Countdown | None:
        return self.before.countdown or self.before.planned

    def plan_again_at(self, moment: datetime) -> None:
        """The earliest such moment wins, and one that has come is ignored."""
        if moment > self.now:
            self.wake_at = min(moment, self.wake_at or moment)

    def record(
        self,
        reason: str,
        message: str,
        warning: bool = True,
        *,
        by: str | None = None,
        fault: Fault | None = None,
        pods: Sequence[str] = (),
        claim: str | None = None,
    ) -> None:
        """Add to the history, and announce it."""
        message, pods = clip(printable(message), _MAX_MESSAGE), tuple(pods[:_MAX_PODS_IN_HISTORY])
        by = by and printable(by)
        entry = HistoryEntry(
            at=self.now, reason=reason, message=message, by=by, fault=fault, pods=pods, claim=claim
        )
        self.status.history = (*self.status.history, entry)[-MAX_HISTORY:]
        self.events.append(Announce(reason, message, warning))

    def read_since(self, moment: datetime) -> bool:
        """Whether a report from `moment` or later has read this GPU's signals."""
        gpu, report = self.fresh_gpu, self.view.report
        return bool(gpu and gpu.readable and report and report.seen_at >= moment)

    def pods_on(self, use: Use) -> list[PodRef]:
        return [pod for pod in use.pods if pod.uid in self.view.pods]

    def running_on(self, use: Use) -> list[PodRef]:
        return [pod for pod in self.pods_on(use) if not self.view.pods[pod.uid].terminating]

    def busy_uses(self) -> list[Use]:
        """The allocations that have work on them, whose grace therefore counts."""
        return [use for use in self.view.uses if use.other_consumers or self.running_on(use)]
