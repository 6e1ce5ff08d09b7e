"""Any time that Kubernetes stores can be read, added to and written again."""

from datetime import UTC, datetime, timedelta

import pytest

from gpuwarden.resources.base import parse_time
from gpuwarden.resources.quarantine import Hold
from gpuwarden.units import format_time

NOW, DECADE = datetime(2030, 1, 1, tzinfo=UTC), timedelta(days=3650)


@pytest.mark.parametrize(
    ("text", "ahead"),
    [
        ("9999-12-31T23:59:59-08:00", True),
        ("9999-12-31T23:59:59.999999999Z", True),
        ("0001-01-01T00:00:00+14:00", False),
        ("0001-01-01T00:00:00Z", False),
        ("0000-01-01T00:00:00Z", False),
    ],
)
def test_a_time_at_either_end_of_the_calendar(text, ahead):
    hold = Hold(id="a", effect="NoSchedule", reason="x", expires_at=text)
    assert hold.active(NOW) == ahead
    assert Hold.model_validate(hold.to_json()) == hold
    for moment in (hold.expires_at - DECADE, hold.expires_at + DECADE):
        assert datetime.fromisoformat(format_time(moment)) == moment


def test_an_ordinary_time_is_left_as_it_is():
    assert (
        parse_time("2030-01-01T01:02:03.5+01:00").isoformat() == "2030-01-01T01:02:03.500000+01:00"
    )
