"""`gpuwarden report`"""

import sys
from datetime import timedelta

from gpuwarden.kube.choice import Cluster
from gpuwarden.text import counted, listed
from gpuwarden.units import format_duration
from gpuwarden_controller.cli import terminal
from gpuwarden_controller.cli.session import EXIT_NO, open_session
from gpuwarden_controller.cli.terminal import Terminal
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.interface.report import Report, Tally
from gpuwarden_controller.interface.requests import checked_duration
from gpuwarden_controller.queries.report.incidents import read_past
from gpuwarden_controller.queries.report.spreadsheet import as_csv
from gpuwarden_controller.queries.report.totals import build_report

_COLUMNS = ("incidents", "gpu-hours", "jobs", "to recover")
_BARS = "▁▂▃▄▅▆▇█"
_SHOWN = 10


async def show(cluster: Cluster, since_text: str, output: str) -> int:
    span = checked_duration("--since", since_text)
    async with open_session(cluster) as session:
        now = clock.now()
        past = await read_past(session.client, now - 2 * span)
    if output == "csv":
        sys.stdout.write(as_csv(past.during(now - span, now), now - span, now))
    elif output == "json":
        terminal.print_json(build_report(past, session.fleet, now - span, now))
    else:
        print_report(Terminal(), build_report(past, session.fleet, now - span, now))
    if past.unread and output != "table":
        terminal.warn(_missing(past.unread))
    return EXIT_NO if past.unread else 0


def _missing(unread: tuple[str, ...]) -> str:
    return (
        f"This leaves out {counted(len(unread), 'card')} whose GPUHistory can't be read: "
        f"{listed(unread, 5)}. Upgrade gpuwarden, or mend or delete them with kubectl."
    )


def _print_change(out: Terminal, report: Report) -> None:
    before, total = report.previous, report.total
    if report.availability is not None:
        was = ""
        if before and before.availability is not None:
            was = f" ({report.availability - before.availability:+.3f} points)"
        out.line(f"Availability {report.availability:.3f}%{was}")
    if before:
        out.line(
            f"Against the {format_duration(report.until - report.since)} before: "
            f"{total.incidents - before.incidents:+,} incidents, "
            f"{total.gpu_hours - before.gpu_hours:+,.1f} GPU-hours lost, "
            f"{total.jobs - before.jobs:+,} jobs hit"
        )


def print_report(out: Terminal, report: Report) -> None:
    total, span = report.total, format_duration(report.until - report.since)
    out.line(terminal.text(f"{counted(total.incidents, 'incident')} in the last {span}", "bold"))
    if report.unread:
        out.line(terminal.text(_missing(report.unread), "bold red"))
    _print_change(out, report)
    if not total.incidents:
        return
    hours, recovery = f"{total.gpu_hours:,.1f}", _figures(total)[-1]
    usual = f"; a GPU was back after {recovery} (median)" if recovery else ""
    out.line(
        f"{report.open} still open, {hours} GPU-hours lost, {counted(total.jobs, 'job')} hit{usual}"
    )
    if would := report.would_have:
        blocked = ", ".join(f"{count} by {name}" for name, count in would.blocked.items())
        out.section(
            "Instead of observing, enforcing would have",
            [
                ("fenced", f"{counted(would.fenced, 'GPU')}, for {would.gpu_hours:,.1f} GPU-hours"),
                (
                    "evicted",
                    f"{counted(would.jobs_evicted, 'job')} from {counted(would.evicted, 'GPU')}",
                ),
                ("been blocked", blocked or "by no budget"),
            ],
        )
    counts = [period.incidents for period in report.over_time]
    bars = "".join(_BARS[count * 7 // max(counts)] if count else "·" for count in counts)
    each = format_duration(timedelta(seconds=report.period_seconds))
    out.section(f"Incidents in each {each}, at most {max(counts)}", [(bars,)])
    groups = {"fault": report.by_fault, "model": report.by_model, "node": report.by_node[:_SHOWN]}
    groups["namespace"] = report.by_namespace[:_SHOWN]
    for title, tallies in groups.items():
        if tallies:
            out.line()
        out.table(((tally.name, *_figures(tally)) for tally in tallies), title, *_COLUMNS)
    out.line()
    cards = (
        (c.name, c.serial, c.node, ", ".join(f"{n} {fault}" for fault, n in c.faults.items()))
        for c in report.worst_cards[:_SHOWN]
    )
    out.table(cards, "worst cards", "serial", "node", "faults")


def _figures(tally: Tally) -> tuple[str, str, str, str]:
    hours = tally.hours_to_recover
    recovery = "" if hours is None else format_duration(timedelta(minutes=round(hours * 60)))
    return f"{tally.incidents:,}", f"{tally.gpu_hours:,.1f}", f"{tally.jobs:,}", recovery
