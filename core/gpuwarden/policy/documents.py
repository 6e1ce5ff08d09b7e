"""Reads the YAML files that people write, and names the place of every mistake."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from gpuwarden.errors import UserError
from gpuwarden.units import shown

MAX_BYTES = 1 << 20
_MAX_VALUES = 50_000
_MAX_DEPTH = 40
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

M = TypeVar("M", bound=BaseModel)
_Keys = tuple[str, ...]


def load(path: Path, model: type[M]) -> M:
    return parse(read(path), model, str(path))


def read(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise UserError(f"can't read {path}: {error.strerror}; check the path") from None


def decode(data: bytes, name: str) -> str:
    """Text in any encoding that YAML and JSON allow: UTF-8, UTF-16 or UTF-32."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}:{line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def parse(data: bytes, model: type[M], name: str) -> M:
    tree = _tree(data, name)
    try:
        return model.model_validate({} if tree.root is None else tree.root)
    except ValidationError as error:
        raise UserError(tree.describe(error)) from None


def values(data: bytes, name: str) -> Any:
    """As written, with None for an empty file and for each key that has no value."""
    return _tree(data, name).root


def _tree(data: bytes, name: str) -> "_Tree":
    if len(data) > MAX_BYTES:
        raise UserError(f"{name}: larger than 1 MiB; check that this is the right file")
    # Text pasted from a web page brings no-break spaces; DOS editors end a file with Ctrl-Z.
    text = decode(data, name).replace("\xa0", " ").rstrip("\x1a")
    try:
        return _Tree(yaml.parse(text, _LOADER), name)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabbed = "\t" in "".join(text.splitlines()[line - 1 : line])
        cure = "indent with spaces, not tabs" if tabbed else "check its indentation and quotes"
        raise UserError(f"{name}:{line}: not valid YAML ({error.problem}); {cure}") from None
    except yaml.YAMLError:
        raise UserError(f"{name}: holds control characters; save it as plain text") from None


def _scalar(event: yaml.ScalarEvent) -> Any:
    """JSON's types only: YAML 1.1 would read `1:30` as 90, `010` as 8 and `no` as false."""
    text = event.value
    if event.style or event.tag:
        return text
    if text.lower() in ("", "~", "null"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?[0-9]{1,17}\.[0-9]*[1-9]", text) else text


class _Tree:
    """Builds plain values from parser events, so that size is bounded before it is spent."""

    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self._events = events
        self._name = name
        self._lines: dict[_Keys, int] = {(): 1}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self.root: Any = None
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, ())
                if value is not None and self.root is not None:
                    raise self._refuse(event, "a second document starts here; keep one in a file")
                self.root = self.root if value is None else value

    def describe(self, failure: ValidationError) -> str:
        error = failure.errors()[0]
        keys = tuple(str(part) for part in error["loc"] if part != "[key]")
        place = (*keys, error["ctx"]["key"]) if error["type"] == "bad_key" else keys
        while place not in self._lines:
            place = place[:-1]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] in ("model_type", "dict_type"):
            message = f"expected lines of 'key: value', found {shown(error['input'])}"
        elif error["type"] not in ("bad_key", "value_error", "missing"):
            message = f"{message[0].lower()}{message[1:]}, found {shown(error['input'])}"
        where = f"{'.'.join(keys)}: " if keys else ""
        return f"{self._name}:{self._lines[place]}: {where}{message}"

    def _refuse(self, event: yaml.Event, message: str) -> UserError:
        return UserError(f"{self._name}:{_line(event)}: {message}")

    def _value(self, event: yaml.Event, keys: _Keys) -> Any:
        if len(keys) > _MAX_DEPTH:
            raise self._refuse(event, f"nested more than {_MAX_DEPTH} deep; check the file")
        self._lines.setdefault(keys, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(event, f"alias *{event.anchor} has no anchor before it")
            value, size = self._anchors[event.anchor]
            self._grow(event, size)
            return value
        before = self._size
        self._grow(event, 1)
        if isinstance(event, yaml.ScalarEvent):
            self._grow(event, len(event.value) // 100)
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(e, (*keys, str(i))) for i, e in enumerate(self._children())]
        else:
            value = self._mapping(keys)
        if isinstance(event, yaml.NodeEvent) and event.anchor:
            self._anchors[event.anchor] = (value, self._size - before)
        return value

    def _grow(self, event: yaml.Event, size: int) -> None:
        self._size += size
        if self._size > _MAX_VALUES:
            raise self._refuse(event, f"expands to over {_MAX_VALUES:,} values; use fewer aliases")

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, keys: _Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refuse(event, "a key must be a plain name")
            key = event.value
            if key in own:
                first = self._lines[(*keys, key)]
                raise self._refuse(
                    event, f"key {shown(key)} is repeated (first on line {first}); keep one"
                )
            self._lines[(*keys, key)] = _line(event)
            own[key] = self._value(next(self._events), (*keys, key))
        bases = own.get("<<", [])
        bases = bases if isinstance(bases, list) else [bases]
        if all(isinstance(base, dict) for base in bases):
            own.pop("<<", None)
            for base in bases:
                own = base | own
        return own


def _line(event: yaml.Event) -> int:
    return int(event.start_mark.line) + 1 if event.start_mark else 1
