"""Opens a fault history, which is a table or a list of events."""

import json
import re
from pathlib import Path

from bs4 import UnicodeDammit

from gpuwarden.errors import UserError
from gpuwarden.policy import documents
from gpuwarden_simulator.replay import event_list, spreadsheet
from gpuwarden_simulator.replay.history import BadLine, History, TimeFormat

_MAX_BYTES = 64 * 2**20
_JSON = re.compile(r'\s*(\[\s*([\[\]{"]|$)|\{)')
# Pasting and joining files leave these behind, and nobody can see them.
_INVISIBLE = str.maketrans("\xa0", " ", "\ufeff\u200b\x1a")


def read_history(path: Path, times: TimeFormat) -> History:
    data = documents.read(path, _MAX_BYTES)
    if len(data) > _MAX_BYTES:
        raise UserError(f"{path} is larger than 64 MiB; check that this is the right file")
    # Excel's plain "CSV" is in the Windows code page.
    decoded = UnicodeDammit(data or b"\n", user_encodings=[json.detect_encoding(data), "cp1252"])
    text = (decoded.unicode_markup or "").translate(_INVISIBLE).rstrip("\0")
    if "\0" in text:
        raise UserError(f"{path} is not text; if it is a workbook, save the sheet as CSV")
    is_json = _JSON.match(text) or (path.suffix.lower() == ".json" and text.strip())
    read = event_list.read if is_json else spreadsheet.read
    try:
        return History.of(path.name, *read(re.sub(r"\r+\n?", "\n", text), times))
    except BadLine as bad:
        raise bad.in_file(str(path)) from None
