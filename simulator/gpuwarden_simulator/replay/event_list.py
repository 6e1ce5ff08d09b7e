"""Reads a JSON list of fault_start and fault_end events, as in the InfiniteHBD trace."""

import json
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from gpuwarden.units import shown
from gpuwarden_simulator.replay.history import BadLine, Incident
from gpuwarden_simulator.replay.times import Cell, TimeFormat, TimeUnit, read_times

_GAP = re.compile(r"[\s,]*")
_STARTS = {"fault_start": True, "fault_end": False}


class _Fault(NamedTuple):
    node: str
    part: str
    description: str


class _Event(NamedTuple):
    time: Cell
    starts: bool
    fault: _Fault


def read(text: str, given: TimeFormat) -> tuple[list[Incident], list[str]]:
    events = [_event(line, value) for line, value in _values(text)]
    given = given._replace(unit=given.unit or TimeUnit.DAYS)
    seconds, _ = read_times([event.time for event in events], given, ".")
    # Where an end and a start share a time, pairing first with first gives the same hours.
    events.sort(key=lambda event: (seconds[event.time], not event.starts))
    incidents: list[Incident] = []
    unended: defaultdict[_Fault, deque[int]] = defaultdict(deque)
    for time, starts, fault in events:
        if starts:
            unended[fault].append(len(incidents))
            node, part, description = fault
            incidents.append(
                Incident(time.line, node, "", description, seconds[time], None, part == "gpu")
            )
        elif unended[fault]:
            at = unended[fault].popleft()
            incidents[at] = incidents[at]._replace(end=seconds[time])
        else:
            problem = f"{shown(fault.description)} ends on {shown(fault.node)} before it starts"
            raise BadLine(time.line, f"{problem}; add its fault_start, or delete this event")
    return incidents, []


def _values(text: str) -> Iterator[tuple[int, object]]:
    """Each value with its line, from a list or from one object a line."""
    # Numbers stay text, so that times are read in one place.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    text = text.rstrip()
    at = len(text) - len(text.lstrip())
    listed = text[at] == "["
    at, line, counted = at + listed, 1, 0
    while (at := _skip_gap(text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if listed and at == len(text) - 1 and text[at] == "]":
            return
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise BadLine(error.lineno, f"this is not JSON ({error.msg}); correct it") from None
        except RecursionError:
            raise BadLine(line, "this is nested too deeply; give a flat list of events") from None
        yield line, value
    if listed:
        raise BadLine(text.count("\n") + 1, "the list has no closing ]; is the file cut short?")


def _skip_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _event(line: int, value: object) -> _Event:
    def field(holder: object, key: str) -> object:
        fields = {k.lower(): v for k, v in holder.items()} if isinstance(holder, dict) else {}
        if fields.get(key.lower()) in (None, ""):
            shape = "node_id, event_time, event_type and fault_type with Class and Desc"
            raise BadLine(line, f"this event has no {key}; each needs {shape}")
        return fields[key.lower()]

    def word(holder: object, key: str) -> str:
        if not isinstance(found := field(holder, key), str):
            raise BadLine(line, f"{key} is {shown(found)}; give text or a number")
        return " ".join(unicodedata.normalize("NFKC", found).split())

    node, time, kind = (word(value, key) for key in ("node_id", "event_time", "event_type"))
    if kind.lower() not in _STARTS:
        raise BadLine(line, f"event_type is {shown(kind)}; give fault_start or fault_end")
    about = field(value, "fault_type")
    fault = _Fault(node.lower(), word(about, "Class").lower(), word(about, "Desc"))
    return _Event(Cell(line, time), _STARTS[kind.lower()], fault)
