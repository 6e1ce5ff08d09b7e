"""Reads a table of node, GPU, fault, start and end, as a spreadsheet would save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gpuwarden.names import canonical_pci, canonical_uuid
from gpuwarden.units import shown
from gpuwarden_simulator.replay.history import BadLine, Incident
from gpuwarden_simulator.replay.symptoms import names_another_part
from gpuwarden_simulator.replay.times import Cell, TimeFormat, TimeUnit, read_times

_UNITS = {unit.value: unit for unit in TimeUnit} | {unit[0]: unit for unit in TimeUnit}
_UNITS |= {"min": TimeUnit.MINUTES, "sec": TimeUnit.SECONDS, "hrs": TimeUnit.HOURS}
del _UNITS["m"]
_WHEN = rf"(at|on|date|time|datetime|timestamp)?(utc)?(in)?(?P<unit>{'|'.join(_UNITS)})?"
# Matched against a heading's letters. Of several headings, the earliest pattern's wins.
_HEADINGS = {
    "node": ("node(name|id)?", "(host|server|machine)(name|id)?"),
    "GPU": ("gpu(index|idx|id|uuid|no|nr|num|number|minor)?", "(device|card)(index|id)?|uuid"),
    "fault": (
        "fault(type|kind|name|description|desc)?",
        "(failure|error)(type|kind|name|description)?|xid(code)?",
        "description|desc|problem|issue|reason|type",
    ),
    "start": (f"(fault)?(start(ed)?|begin|began|from|opened){_WHEN}",),
    "end": (f"(fault)?(end(ed)?|stop|until|to|finish(ed)?|resolved|cleared|closed){_WHEN}",),
}
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_NOTHING = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "n/a", "na", "#n/a", "null", "none"}
_NOTHING |= {"nan", "nat", "unknown", "\\n"}
_STILL_OPEN = _NOTHING | {"open", "ongoing"}
_ERROR_CELL = re.compile(r"#(N/A|#+|[A-Z/0]+[!?])")
_FOOTER = re.compile(r"(grand )?totals?\b.*|\(?\d+ rows?\)?", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Header(NamedTuple):
    row: _Row
    delimiter: str
    columns: dict[str, int]


def read(text: str, given: TimeFormat) -> tuple[list[Incident], list[str]]:
    header = _find_header(text)
    records = [
        (row.line, _fields(row, header))
        for row in _rows(text, header.delimiter)
        if row.line > header.row.line and not _is_decoration(row, header)
    ]
    times = [Cell(line, f[name]) for line, f in records for name in ("start", "end") if f[name]]
    given = given._replace(unit=given.unit or _unit_of(header))
    seconds, notes = read_times(times, given, "," if header.delimiter == ";" else ".")
    incidents = []
    for line, fields in records:
        start, end = seconds[Cell(line, fields["start"])], seconds.get(Cell(line, fields["end"]))
        if end is not None and end < start:
            problem = f"it ends ({shown(fields['end'])}) before it starts"
            raise BadLine(line, f"{problem} ({shown(fields['start'])}); correct one of the two")
        gpu, fault = _gpu(line, fields["GPU"]), fields["fault"]
        on_gpu = not names_another_part(fault)
        incidents.append(Incident(line, fields["node"].lower(), gpu, fault, start, end, on_gpu))
    return incidents, notes


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Those that hold anything, each with the line that it starts on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cleaned := [_clean(cell) for cell in cells]):
                yield _Row(line, cleaned)
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadLine(line, f"this is not CSV ({error}); check its quotes") from None


def _clean(cell: str) -> str:
    """Exports write ="007" to keep a spreadsheet from reading text as a number."""
    return re.sub(r'^="(.*)"$', r"\1", " ".join(unicodedata.normalize("NFKC", cell).split()))


def _letters(heading: str) -> str:
    return re.sub("[^a-z]", "", heading.lower())


def _columns(row: _Row) -> dict[str, int]:
    columns = {}
    for name, patterns in _HEADINGS.items():
        for pattern in reversed(patterns):
            for at, cell in reversed(list(enumerate(row.cells))):
                if re.fullmatch(pattern, _letters(cell)) and not re.search(r"\d", cell):
                    columns[name] = at
    return columns


def _find_header(text: str) -> _Header:
    candidates = [
        _Header(row, delimiter, _columns(row))
        for delimiter in _DELIMITERS
        for row in islice(_rows(text, delimiter), _TITLE_ROWS)
    ]
    if not candidates:
        raise BadLine(1, "the file is empty; begin it with the header node,gpu,fault,start,end")
    best = max(candidates, key=lambda header: len(header.columns))
    if len(best.columns) < 2:
        problem = "no header was found; begin the file with node,gpu,fault,start,end"
        raise BadLine(candidates[0].row.line, problem)
    for name in _HEADINGS:
        if name not in best.columns and name != "GPU":
            problem = f"the header has no '{name}' column; it needs node, gpu, fault, start and end"
            raise BadLine(best.row.line, problem)
    for name in ("start", "end"):
        rivals = [cell for cell in best.row.cells if name in _columns(_Row(0, [cell]))]
        if len(rivals) > 1:
            problem = f"both {shown(rivals[0])} and {shown(rivals[1])} give the {name}"
            raise BadLine(best.row.line, f"{problem}; keep one column, with date and time")
    return best


def _unit_of(header: _Header) -> TimeUnit | None:
    found = re.fullmatch(_HEADINGS["start"][0], _letters(header.row.cells[header.columns["start"]]))
    return _UNITS.get(found["unit"]) if found else None


def _is_decoration(row: _Row, header: _Header) -> bool:
    """A comment, a header that is repeated, or a total."""
    first = next(filter(None, row.cells))
    if _FOOTER.fullmatch(first):
        return not any(row.cells[header.columns["fault"] :][:1])
    # A spreadsheet's errors begin with # too, and a row with one must not vanish.
    is_comment = first.startswith("#") and not _ERROR_CELL.fullmatch(first)
    return is_comment or row.cells == header.row.cells


def _fields(row: _Row, header: _Header) -> dict[str, str]:
    width = len(header.row.cells)
    if any(row.cells[width:]):
        problem = f"{len(row.cells)} cells, under a header of {width}"
        raise BadLine(row.line, f"{problem}; put quotes around a value with {header.delimiter!r}")
    cells = row.cells + [""] * width
    fields = {"GPU": ""} | {name: cells[at] for name, at in header.columns.items()}
    for name in ("node", "fault", "start"):
        blanks = _NOTHING if name == "start" else {""}
        if fields[name].lower() in blanks or _ERROR_CELL.fullmatch(fields[name]):
            raise BadLine(row.line, f"the {name} is missing; fill it in, or delete the row")
    return fields | ({"end": ""} if fields["end"].lower() in _STILL_OPEN else {})


def _gpu(line: int, text: str) -> str:
    if text.lower() in _NOTHING:
        return ""
    if index := re.fullmatch(
        r"(?:gpu|nvidia)?[-_ #']*(\d{1,4})(?:[.,]0+)?(?:e\+0+)?", text.lower()
    ):
        if not text.startswith("-"):
            return str(int(index[1]))
    elif name := canonical_uuid(text) or canonical_pci(text):
        return name
    problem = f"{shown(text)} is not a GPU; give its index, UUID or PCI address, or leave it empty"
    raise BadLine(line, problem)
