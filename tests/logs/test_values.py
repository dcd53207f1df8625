"""Times, numbers and ids, one value at a time."""

from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from pipeline.logs.columns import as_seconds
from pipeline.logs.ids import identifier
from pipeline.logs.times import as_epoch_ms
from pipeline.logs.values import Value
from pipeline.spark import from_arrow
from tests.support.logs import MORNING

HOUR = 3_600_000


def read(spark, values, how, *arguments, **options):
    table = from_arrow(spark, pa.table({"value": values}))
    value = Value(F.col("value"), table.schema[0].dataType)
    return [result for [result] in table.select(how(value, *arguments, **options)).collect()]


def assert_read(spark, expected, how, *arguments, **options):
    assert dict(zip(expected, read(spark, list(expected), how, *arguments, **options), strict=True)) == expected


def test_times_in_every_unambiguous_spelling(spark):
    local = ["2026-03-02 10:00:00", "2026-03-02T10:00", "2026/3/2 10:00", "02.03.2026, 10:00", "20260302T100000"]
    local += ["2 Mar 2026 10:00:00", "02-MAR-2026 10:00", "March 2nd, 2026 at 10:00 AM", "Mon Mar  2 10:00:00 2026"]
    local += ["2026-03-02 10:00:00,000", "2026年3月2日 10:00", "2026-03-02 10", "2026-03-02 10:00:00 am"]
    zoned = ["2026-03-02T02:00:00Z", "2026-03-02T02:00Z", "2026-03-02t02:00z", "2026-03-02T03:00+01:00"]
    zoned += ["2026-03-02 02:00:00 UTC", "2026-03-02 03:00:00+01", "2026-03-02 10:00:00 +0800 CST"]
    zoned += ["Mon, 02 Mar 2026 02:00:00 GMT", "02/Mar/2026:03:00:00 +0100", "2026-03-02 11:00:00 JST"]
    zoned += ["2026-03-02 04:00:00 CEST", "2026-03-01 19:00 PDT"]
    zoned += ["2026-03-02T03:00:00+01:00[Europe/Paris]", "2026-03-02 03:00:00 Europe/Paris"]
    epochs = [f"{MORNING // 1000}", f"{MORNING // 1000}.0", f"{MORNING}", f"{MORNING}000", f"{MORNING}000000"]
    others = {"Mar 2, 2026 10:00 PM": MORNING + 12 * HOUR, "2 March 2026": MORNING - 10 * HOUR, "1.7724168E9": MORNING}
    assert_read(spark, dict.fromkeys(local + zoned + epochs, MORNING) | others, as_epoch_ms, "Asia/Shanghai")


def test_a_time_that_could_mean_two_instants_or_none_is_unreadable(spark):
    zones = [f"2026-03-02 10:00:00 {zone}" for zone in ("CST", "IST", "BST", "AST", "PST", "NST", "cst")]
    others = ["2026-03-02 10:00:00CST", "02/03/2026 10:00", "2 Mar 26 10:00", "1.77242E+12", "2026", "10:15", r"\N"]
    assert_read(spark, dict.fromkeys([*zones, *others, "31 Feb 2026", "2026-03-02 13:00 PM"]), as_epoch_ms, "UTC")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("dd/MM/yyyy HH:mm", {"02/03/2026 10:00": MORNING}),
        ("yyyy-MM-dd HH:mm 'CST'", {"2026-03-02 10:00 CST": MORNING}),
        ("yyyy-MM-dd HH:mm z", {"2026-03-02 02:00 UTC": MORNING, "2026-03-02 10:00 CST": None}),
        ("dd/MM/yyyy HH:mm[XXX]", {"02/03/2026 10:00": MORNING, "02/03/2026 03:00+01:00": MORNING}),
    ],
)
def test_a_format_is_read_in_the_logs_zone_unless_the_time_has_its_own(spark, pattern, expected):
    assert_read(spark, expected, as_epoch_ms, "Asia/Shanghai", pattern)


@settings(max_examples=3)
@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2036, 1, 1)), min_size=30, max_size=30),
    st.sampled_from(["America/New_York", "Asia/Kolkata", "Europe/Berlin"]),
)
def test_wall_clock_times_agree_with_python_in_any_spelling(spark, times, zone):
    times = [time.replace(microsecond=0, fold=0) for time in times]
    expected = [int(time.replace(tzinfo=ZoneInfo(zone)).timestamp()) * 1000 for time in times]
    spellings = ["%Y-%m-%d %H:%M:%S", "%d %B %Y %H:%M:%S", "%a, %b %d, %Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S"]
    texts = [time.strftime(spelling) for spelling in spellings for time in times]
    assert read(spark, texts, as_epoch_ms, zone) == expected * len(spellings)


def test_durations_in_every_unambiguous_spelling(spark):
    large = dict.fromkeys(["1250.75", "1,250.75", "1.250,75", "1 250,75", "1'250.75", "1\u00a0250,75"], 1250.75)
    clocks = {"00:20:50.75": 1250.75, "0 days 00:00:00.500000": 0.5, "1 day, 0:00:01": 86401}
    unclear = dict.fromkeys(["1,250", "12:30", "1,2,3", "12d", "-nan", "12 min"])
    assert_read(spark, large | clocks | unclear | {"12,5": 12.5, "1,250,000": 1.25e6, "0,250": 0.25}, as_seconds)
    assert_read(spark, {"1500": 1.5, "00:00:02": 2}, as_seconds, "ms")


def test_whole_numbers_of_any_type_are_integers_and_text_stays_opaque(spark):
    assert read(spark, [42.0, 42.5, float("nan"), 2.0**53], identifier) == ["42", None, None, "9.007199254740992E15"]
    assert read(spark, [b"u1", b"\xff\x01"], identifier) == ["u1", "\ufffdFF01"]
    assert read(spark, [Decimal("42.00"), Decimal("4200.00")], identifier) == ["42", "4200"]
    texts = ["007", "7.0", "123456789.1772600000", "v1.0", r"\N"]
    assert read(spark, texts, identifier) == [*texts[:-1], None]
    assert read(spark, texts, identifier, integer_ids=True) == ["007", "7", *texts[2:-1], None]
