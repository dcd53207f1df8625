from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest

from pipeline.cutoff import Cutoff, yesterday
from pipeline.errors import InputError


@pytest.mark.parametrize(
    ("zone", "day", "label"),
    [
        ("Asia/Shanghai", "2026-03-04", "20260304T160000Z"),
        ("America/New_York", "2026-03-08", "20260309T040000Z"),  # 23 hours long
        ("America/Santiago", "2025-09-06", "20250907T040000Z"),  # the next midnight does not exist
    ],
)
def test_a_day_ends_at_the_next_local_midnight(zone, day, label):
    cutoff = Cutoff.after(date.fromisoformat(day), ZoneInfo(zone))
    assert cutoff.label == label
    assert str(cutoff.day) == day
    assert cutoff.ends_day is True


def test_a_day_that_is_not_over_has_no_cutoff():
    zone = ZoneInfo("Pacific/Kiritimati")
    with pytest.raises(InputError, match="not over yet"):
        Cutoff.after(yesterday(zone) + timedelta(days=2), zone)
