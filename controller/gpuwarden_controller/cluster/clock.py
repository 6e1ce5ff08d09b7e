"""The controller's one clock. Planning is handed its readings."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
