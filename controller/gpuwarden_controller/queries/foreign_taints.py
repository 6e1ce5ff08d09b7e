"""Taints that gpuwarden did not make: the driver's own, and other people's rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpuwarden_controller.cluster.devices.inventory import Pool
from gpuwarden_controller.cluster.facts import Name, Published, Rule, Taint
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.answers import ForeignRule, ForeignTaint


class ForeignRules:
    def __init__(self, fleet: Fleet) -> None:
        self._all = sorted(rule for rule in fleet.rules.values() if not rule.quarantine)
        self._by_pool: defaultdict[str, list[Rule]] = defaultdict(list)
        for rule in self._all:
            self._by_pool[rule.selector[1]].append(rule)

    def near(self, pools: list[Pool]) -> list[Rule]:
        """Those that may match a device in these pools."""
        if not self._all:
            return []
        names = dict.fromkeys(["", *(pool.key[1] for pool in pools)])
        return [rule for name in names for rule in self._by_pool.get(name, ())]

    def described(self) -> Iterator[ForeignRule]:
        for rule in self._all:
            selector = "/".join(part or "*" for part in rule.selector)
            yield ForeignRule(name=rule.name, selector=selector, taint=spelled(rule.taint))


def spelled(taint: Taint | ForeignTaint) -> str:
    return f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"


def keeps_work_off(taint: Taint | ForeignTaint) -> bool:
    return taint.effect in ("NoSchedule", "NoExecute")


def taints_on(
    devices: Iterable[tuple[Name, Published]], rules: list[Rule]
) -> Iterator[tuple[str | None, str, Taint]]:
    """The rule's name (None for the driver), the device's name, and the taint."""
    for name, published in devices:
        for taint in published.taints:
            yield None, name[2], taint
        for rule in rules:
            if all(part in ("", own) for part, own in zip(rule.selector, name, strict=True)):
                yield rule.name, name[2], rule.taint
