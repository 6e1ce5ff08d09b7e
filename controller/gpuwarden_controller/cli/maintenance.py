"""How a maintenance hold is printed, and which ones `untaint` means."""

from collections.abc import Sequence

from gpuwarden.units import format_time, shown
from gpuwarden_controller.cli.terminal import Terminal, relative
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.answers import HoldInfo
from gpuwarden_controller.interface.problems import Cause, Problem
from gpuwarden_controller.queries.maintenance import covered, maintenance_at, maintenance_holds


def span(hold: HoldInfo) -> str:
    """Its effect, and when."""
    later = hold.start if hold.start and hold.start > clock.now() else None
    start = f" from {format_time(later)} ({relative(later)})" if later else ""
    end = f" until {format_time(hold.expires_at)}" if hold.expires_at else ", with no end"
    return f"{hold.effect}{start}{end}"


def print_maintenance(out: Terminal, holds: Sequence[HoldInfo]) -> None:
    rows = []
    for hold in holds:
        if about := hold.maintenance:
            waits = f"; it waits, as {about.waits_for}" if about.waits_for else ""
            what = f"{covered(hold)}, {span(hold)}, by {hold.by or 'someone'}: {hold.reason}"
            rows.append((hold.id, about.stage, what + waits))
    out.section("Maintenance", rows)


def holds_on_node(fleet: Fleet, node: str, by: str | None) -> list[str]:
    """Those that name this node alone. `by` is None for anyone's."""
    reaching = maintenance_at(fleet, clock.now(), node)
    own = [h for h in reaching if h.node == node and h.maintenance and h.maintenance.nodes]
    return _chosen(own, by, f"node {node}", reaching)


def holds_by_selector(fleet: Fleet, selector: str, by: str | None) -> list[str]:
    every = maintenance_holds(fleet, clock.now())
    own = [hold for hold in every if hold.node_selector == selector.strip()]
    return _chosen(own, by, f"the selector {shown(selector)}", ())


def _chosen(
    own: Sequence[HoldInfo], by: str | None, what: str, reaching: Sequence[HoldInfo]
) -> list[str]:
    if ids := [hold.id for hold in own if by in (None, hold.by)]:
        return ids
    others = ", ".join(sorted({hold.by or "someone" for hold in own}))
    cure = f"--all lifts those of {others}" if own else part_of(reaching)
    cure = cure or "`gpuwarden status` lists the holds"
    raise Problem(Cause.NOT_FOUND, f"you have no hold on {what}; {cure}")


def part_of(holds: Sequence[HoldInfo]) -> str:
    """Lifting one GPU or node must not return a whole rack to service unasked."""
    wider = (f"`gpuwarden untaint {h.id}` lifts {covered(h)}" for h in holds if h.maintenance)
    text = ", and ".join(wider)
    return text and f"maintenance is lifted whole: {text}"
