"""Dates and numbers as spreadsheets write them. What could mean two things is refused."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from gpuwarden.units import Word, shown
from gpuwarden_simulator.replay.history import DAY, HOUR, BadLine


class DateOrder(Word):
    DMY = "dmy"
    MDY = "mdy"


class TimeUnit(Word):
    DAYS = "days"
    HOURS = "hours"
    MINUTES = "minutes"
    SECONDS = "seconds"


class TimeFormat(NamedTuple):
    """What the user has said about the file's times."""

    order: DateOrder | None = None
    unit: TimeUnit | None = None


class Cell(NamedTuple):
    line: int
    text: str


_SECONDS = dict(zip(TimeUnit, (DAY, HOUR, 60.0, 1.0), strict=True))
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"(?:,? (?:at )?|t)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)? ?"
    r"(?:(?P<sign>[-+])(?P<east>\d\d?):?(?P<east_minutes>\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|((?:19|20)\d\d)([01]\d)([0-3]\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_NAMED_MONTH = re.compile(
    r"(?:(?P<before>\d\d?)(?:st|nd|rd|th|\.)?[- ])?(?P<month>[a-z]{3,9})\.?,?[- ]"
    r"(?:(?P<after>\d\d?)(?:st|nd|rd|th)?,?[- ])?(?P<year>\d{4}|\d\d)"
)
_NUMBER = re.compile(r"\+?(?=[.,]?\d)[\d.,' ]{1,30}(e[-+]?\d\d?)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Spreadsheets count days from here. Between 1954 and 2119, such a count can stand beside dates.
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC).timestamp()
_SERIAL_DATES = (20_000, 80_000)
_UNIX_SECONDS, _UNIX_MILLISECONDS = 1e8, 1e11


def read_times(
    cells: Sequence[Cell], given: TimeFormat, decimal_mark: str = ""
) -> tuple[dict[Cell, float], list[str]]:
    """Seconds for each cell, and notes on how they were read.

    They are read together because one value, such as 13/01/2024, can settle all the others.
    """
    texts = {cell: " ".join(cell.text.lower().lstrip("'").split()) for cell in cells}
    numbers = {
        cell: text
        for cell, text in texts.items()
        if _NUMBER.fullmatch(text)
        and not any(date.fullmatch(text) for date in (_YEAR_FIRST, _YEAR_LAST))
    }
    dates = {cell: _WEEKDAY.sub("", text) for cell, text in texts.items() if cell not in numbers}
    order = given.order or _date_order(dates)
    seconds = {cell: _date(cell, text, order) for cell, text in dates.items()}
    notes = []
    if order and any(_YEAR_LAST.match(text) for text in dates.values()):
        notes.append(f"Dates are read {'day' if order is DateOrder.DMY else 'month'} first.")
    mark = _decimal_mark(numbers, decimal_mark)
    values = {cell: _number(cell, text, mark) for cell, text in numbers.items()}
    if values:
        counted, note = _from_numbers(values, given.unit, beside_dates=bool(dates))
        seconds |= counted
        notes.append(note)
    return seconds, notes


def _date_order(dates: dict[Cell, str]) -> DateOrder | None:
    found = {cell: match for cell, text in dates.items() if (match := _YEAR_LAST.match(text))}
    for match in found.values():
        first, second = int(match[1]), int(match[3])
        if min(first, second) <= 12 < max(first, second) <= 31:
            return DateOrder.DMY if first > 12 else DateOrder.MDY
    for cell, match in found.items():
        # No locale puts the month first and separates with dots.
        if match[2] != "." and int(match[1]) != int(match[3]):
            problem = f"{shown(cell.text)} could be day first or month first"
            raise BadLine(cell.line, f"{problem}; add --dates dmy or --dates mdy")
    return DateOrder.DMY if found else None


def _date(cell: Cell, text: str, order: DateOrder | None) -> float:
    clock = _CLOCK.search(text)
    try:
        year, month, day = _calendar_day(text[: clock.start()] if clock else text, order)
        midnight = datetime(year, month, day, tzinfo=UTC)
        return (midnight + (_time_of_day(clock) if clock else timedelta(0))).timestamp()
    except (ValueError, OverflowError):
        problem = f"{shown(cell.text)} is not a date"
        if order and _YEAR_LAST.match(text):
            problem += f" with the {'day' if order is DateOrder.DMY else 'month'} first"
        raise BadLine(cell.line, f"{problem}; write it like 2025-03-31 14:05") from None


def _calendar_day(text: str, order: DateOrder | None) -> tuple[int, int, int]:
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in found.groups() if part)
        return year, month, day
    if found := _YEAR_LAST.fullmatch(text):
        day, month, year = int(found[1]), int(found[3]), int(found[4])
        if order is DateOrder.MDY:
            day, month = month, day
    elif (found := _NAMED_MONTH.fullmatch(text)) and bool(found["before"]) != bool(found["after"]):
        day, year = int(found["before"] or found["after"]), int(found["year"])
        month = _MONTHS.index(found["month"][:3]) + 1
    else:
        raise ValueError(text)
    return year + 2000 if year < 100 else year, month, day


def _time_of_day(clock: re.Match[str]) -> timedelta:
    """From midnight UTC. A time without a zone is taken as UTC."""
    hour, minute = int(clock["hour"]), int(clock["minute"])
    second = float((clock["second"] or "0").replace(",", "."))
    if hour > (12 if clock["half"] else 23) or minute > 59 or second >= 61:
        raise ValueError(clock[0])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    east = timedelta(hours=int(clock["east"] or 0), minutes=int(clock["east_minutes"] or 0))
    local = timedelta(hours=hour, minutes=minute, seconds=second)
    return local + east if clock["sign"] == "-" else local - east


def _decimal_mark(numbers: dict[Cell, str], usual: str) -> str:
    """`usual` is the mark that the file's format implies, if any."""
    doubtful = None
    for cell, text in numbers.items():
        marks = re.findall("[.,]", text)
        if len(marks) > 1 and len(set(marks)) == 1:
            return "," if marks[0] == "." else "."
        if marks and not _GROUPED.fullmatch(text):
            return str(marks[-1])
        if marks and marks[0] != usual:
            doubtful = doubtful or cell
    if doubtful:
        problem = f"{shown(doubtful.text)} could have a decimal mark or a thousands mark"
        raise BadLine(doubtful.line, f"{problem}; write it without one, or with four decimals")
    return usual or "."


def _number(cell: Cell, text: str, mark: str) -> float:
    groups, point = "[' .]" if mark == "," else "[' ,]", re.escape(mark)
    if not re.fullmatch(rf"\+?(\d{{1,3}}({groups}\d{{3}})+|\d*)({point}\d*)?(e.*)?", text):
        problem = f"{shown(cell.text)} is not a number with '{mark}' as its decimal mark"
        raise BadLine(cell.line, f"{problem}; write all times the same way")
    return float(re.sub(groups, "", text).replace(",", "."))


def _from_numbers(
    values: dict[Cell, float], unit: TimeUnit | None, beside_dates: bool
) -> tuple[dict[Cell, float], str]:
    least = min(values.values())
    if unit is None and least >= _UNIX_SECONDS:
        scale = 0.001 if least >= _UNIX_MILLISECONDS else 1.0
        return {cell: n * scale for cell, n in values.items()}, "Numbers are read as Unix time."
    low, high = _SERIAL_DATES
    for cell, number in values.items():
        if beside_dates and (unit not in (None, TimeUnit.DAYS) or not low <= number <= high):
            problem = f"{shown(cell.text)} is a number among dates"
            raise BadLine(cell.line, f"{problem}; write it like 2025-03-31 14:05")
    scale = _SECONDS[unit or TimeUnit.DAYS]
    seconds = {cell: _SERIAL_EPOCH + number * scale for cell, number in values.items()}
    hint = "" if unit else "; --time-unit changes that"
    return seconds, f"Times that are plain numbers are read as {unit or TimeUnit.DAYS}{hint}."
