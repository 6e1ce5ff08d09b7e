"""Opens a fault history, and tells its format from its contents."""

import re
from pathlib import Path

from gpuwarden.errors import UserError
from gpuwarden.policy.documents import decode
from gpuwarden_simulator.replay import event_list, spreadsheet
from gpuwarden_simulator.replay.history import BadLine, History
from gpuwarden_simulator.replay.times import TimeFormat

_MAX_BYTES = 64 * 2**20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(\[\s*([\[\]{"]|$)|\{)')


def read_history(path: Path, times: TimeFormat) -> History:
    text = _text_of(path)
    is_json = _JSON.match(text) or (path.suffix.lower() == ".json" and text.strip())
    read = event_list.read if is_json else spreadsheet.read
    try:
        return History.of(path.name, *read(text, times))
    except BadLine as bad:
        raise bad.in_file(str(path)) from None


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"can't read {path}: {error.strerror}; check the path") from None
    if len(data) > _MAX_BYTES:
        raise UserError(f"{path} is larger than 64 MiB; check that this is the right file")
    if data.startswith(_WORKBOOKS):
        raise UserError(f"{path} is a workbook or an archive; save the sheet as CSV")
    try:
        text = decode(data, str(path))
    except UserError:
        # Excel's plain "CSV" is in the Windows code page.
        text = data.decode("cp1252", errors="replace")
    if "\0" in text.rstrip("\0"):
        raise UserError(f"{path} is not text; give a CSV file or a JSON list of events")
    text = re.sub("[\ufeff\u200b]", "", text.rstrip("\0\x1a"))
    return re.sub(r"\r*\n|\r", "\n", re.sub("[\xa0\u202f]", " ", text))
