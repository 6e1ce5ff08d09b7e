"""The incidents as CSV, with a row for each GPU of each."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime

from gpuwarden.text import printable
from gpuwarden.units import format_time
from gpuwarden_controller.queries.report.incidents import Outage, Row

_OWN = tuple(field for field in Row._fields if field != "bystander")


def as_csv(outages: Iterable[Outage], since: datetime, now: datetime) -> str:
    out = csv.writer(text := io.StringIO())
    out.writerow([*_OWN, "gpu_hours", "incident"])
    for number, outage in enumerate(outages, 1):
        for row in outage:
            cells = (_cell(getattr(row, field)) for field in _OWN)
            out.writerow([*cells, f"{row.hours_lost(since, now):.2f}", number])
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, tuple) and all(isinstance(each, int) for each in value):
        return " ".join(map(str, value))
    text = " ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    text = printable(text)
    # A spreadsheet would run these as formulas, and round a serial number or drop its first zero.
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.isdigit()
    return f"'{text}" if risky else text
