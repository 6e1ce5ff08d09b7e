"""One plan in the making: the status so far, and what follows from it."""

from datetime import datetime
from typing import Any

from gpuwarden.policy import Mode
from gpuwarden.resources.quarantine import MAX_HISTORY, HistoryEntry, QuarantineStatus
from gpuwarden.text import clip
from gpuwarden_controller.cluster.budgets import Budgets
from gpuwarden_controller.cluster.facts import Gpu, PodRef, Use, View
from gpuwarden_controller.planning.writes import Announce, Write

_MAX_MESSAGE = 1000
_MAX_PODS_IN_HISTORY = 32


class Draft:
    def __init__(self, view: View, budgets: Budgets, now: datetime) -> None:
        self.view = view
        self.budgets = budgets
        self.now = now
        self.policy = view.policy
        self.before = view.quarantine.status if view.quarantine else QuarantineStatus()
        self.status = self.before
        self.wake_at: datetime | None = None
        self.events: list[Announce] = []
        self.pod_writes: list[Write] = []
        self.job_writes: list[Write] = []
        self.waiting_for = ""
        """What an eviction or a repair is waiting for, other than a budget."""
        self.needs_disruption_budgets = False
        self.observing = view.policy.mode is Mode.OBSERVE or view.halted is not None

    def set(self, **fields: Any) -> None:
        self.status = self.status.model_copy(update=fields)

    def reached(self, moment: datetime) -> bool:
        """Whether `moment` has come. If not, the plan wakes up then."""
        if moment > self.now and (self.wake_at is None or moment < self.wake_at):
            self.wake_at = moment
        return moment <= self.now

    def record(self, reason: str, message: str, warning: bool = True, **details: Any) -> None:
        """Add to the history, and announce it."""
        message = clip(message, _MAX_MESSAGE)
        details["pods"] = details.get("pods", ())[:_MAX_PODS_IN_HISTORY]
        entry = HistoryEntry(at=self.now, reason=reason, message=message, **details)
        self.set(history=(*self.status.history, entry)[-MAX_HISTORY:])
        self.events.append(Announce(reason, message, warning))

    def fresh_gpu(self) -> Gpu | None:
        """The GPU as its probe reports it, unless that probe has gone silent."""
        report = self.view.report
        return self.view.gpu if report and not self.reached(report.stale_at) else None

    def read_since(self, moment: datetime) -> bool:
        """Whether a report from `moment` or later has read this GPU's signals."""
        gpu, report = self.fresh_gpu(), self.view.report
        return bool(gpu and gpu.readable and report and report.seen_at >= moment)

    def pods_on(self, use: Use) -> list[PodRef]:
        return [pod for pod in use.pods if pod.uid in self.view.pods]

    def running_on(self, use: Use) -> list[PodRef]:
        return [pod for pod in self.pods_on(use) if not self.view.pods[pod.uid].terminating]

    def busy_uses(self) -> list[Use]:
        """The allocations that have work on them, whose grace therefore counts."""
        return [use for use in self.view.uses if use.other_consumers or self.running_on(use)]
