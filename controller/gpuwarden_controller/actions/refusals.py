"""When no hold of any size may be placed."""

from gpuwarden.policy import Mode
from gpuwarden_controller.cluster.facts import View
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.problems import Cause, Problem


def refuse_if_observing(fleet: Fleet, view: View) -> None:
    if view.halted:
        raise Problem(Cause.KNOWN_BAD_VERSION, view.halted)
    if view.policy.mode is Mode.OBSERVE:
        where = "" if fleet.policy.mode is Mode.OBSERVE else f" on {view.identity.node}"
        cure = "change its labels or the policy's overrides" if where else "set mode: enforce"
        detail = f"gpuwarden is in observe mode{where}, so it makes no rule; {cure}"
        raise Problem(Cause.OBSERVE_MODE, detail)
