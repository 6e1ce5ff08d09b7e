"""Decides which child, if any, may open each GPU."""

from collections import Counter

from gpuwarden.resources.base import Json
from gpuwarden_health.checks import Identity, NodeHealth, Silence
from gpuwarden_health.checks.gpu import GpuHealth
from gpuwarden_health.sources.host import Host
from gpuwarden_health.sources.nvml.child import job_for
from gpuwarden_health.sources.nvml.supervisor import Role

ALL = "all"
_ERRORS_BEFORE_REST = 3
_GONE = (Silence.LOST, Silence.MISSING, Silence.NO_DRIVER)


class Roster:
    def __init__(self, host: Host, node: NodeHealth) -> None:
        self.keep_off: frozenset[str] = frozenset()
        """UUIDs, or ALL, that the node's annotation names."""
        self._host, self._node = host, node
        self._stalled: list[str] = []
        self._errors: Counter[str] = Counter()

    @property
    def any_off_limits(self) -> bool:
        return ALL in self.keep_off or any(map(self.is_off_limits, self._node.gpus.values()))

    def is_off_limits(self, gpu: GpuHealth) -> bool:
        return bool(gpu.request.detach) or not self.keep_off.isdisjoint((gpu.identity.uuid, ALL))

    def stalled(self, uuid: str) -> None:
        """The latest culprit goes last, so that it can't hide the recovery of an earlier one."""
        self._stalled = [*(other for other in self._stalled if other != uuid), uuid]

    def answered(self, uuid: str, with_error: bool) -> None:
        self._errors[uuid] = self._errors[uuid] + 1 if with_error else 0
        if uuid in self._stalled:
            self._stalled.remove(uuid)

    def jobs(self, singly: bool) -> dict[Role, Json]:
        """A driver that can't open GPUs `singly` holds them all to the strictest one's terms."""
        if not singly and self.any_off_limits:
            return {}
        groups: dict[Role, list[Identity]] = {}
        for gpu in self._node.gpus.values():
            if role := self._role_of(gpu):
                groups.setdefault(role, []).append(gpu.identity)
        if not singly and Role.REST in groups:
            groups[Role.REST] += groups.pop(Role.WATCH, [])
        groups.get(Role.STALLED, []).sort(key=lambda card: self._stalled.index(card.uuid))
        probe = self._node.policy.probe
        return {
            role: job_for(
                "watch" if role is Role.WATCH else "visit",
                self._host,
                singly=singly,
                interval=probe.interval.total_seconds(),
                slow=probe.slow_interval.total_seconds(),
                cards=cards,
            )
            for role, cards in groups.items()
        }

    def _role_of(self, gpu: GpuHealth) -> Role | None:
        card = gpu.identity
        if self.is_off_limits(gpu):
            return None
        if gpu.silence is Silence.PASSED_THROUGH and self._host.is_passed_through(card.pci):
            return None
        if card.uuid in self._stalled:
            return Role.STALLED
        failing = gpu.silence in _GONE or self._errors[card.uuid] >= _ERRORS_BEFORE_REST
        return Role.REST if failing or gpu.reset_due else Role.WATCH
