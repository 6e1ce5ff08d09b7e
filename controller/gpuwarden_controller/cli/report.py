"""`gpuwarden report`"""

import csv
import sys
from collections.abc import Sequence
from datetime import datetime, timedelta

from gpuwarden.kube.choice import Cluster
from gpuwarden.text import counted, printable
from gpuwarden.units import format_duration, format_time
from gpuwarden_controller.cli import terminal
from gpuwarden_controller.cli.session import open_session
from gpuwarden_controller.cli.terminal import Terminal
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.interface.report import Report, Tally
from gpuwarden_controller.interface.requests import checked_duration
from gpuwarden_controller.queries.report import Row, build_report, read_rows

_COLUMNS = ("incidents", "gpu-hours", "jobs", "to recover")
_BARS = "▁▂▃▄▅▆▇█"
_SHOWN = 10


async def show(cluster: Cluster, since_text: str, output: str) -> int:
    span = checked_duration("--since", since_text)
    async with open_session(cluster) as session:
        now = clock.now()
        rows = await read_rows(session.client, now - span)
    if output == "csv":
        write_csv(rows)
        return 0
    report = build_report(rows, session.fleet, now - span, now)
    if output == "json":
        terminal.print_json(report)
    else:
        print_report(Terminal(), report)
    return 0


def write_csv(rows: Sequence[Row]) -> None:
    out = csv.writer(sys.stdout)
    out.writerow(Row._fields)
    out.writerows([_cell(value) for value in row] for row in rows)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return format_time(value)
    text = " ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    text = printable(text)
    # A spreadsheet would run these as formulas, and round a serial number or drop its first zero.
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.isdigit()
    return f"'{text}" if risky else text


def print_report(out: Terminal, report: Report) -> None:
    total, span = report.total, format_duration(report.until - report.since)
    out.line(terminal.text(f"{counted(total.incidents, 'incident')} in the last {span}", "bold"))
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
    for title, tallies in groups.items():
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
