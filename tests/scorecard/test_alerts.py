import pytest

from tests.support.prometheus import assert_firing

DAYS_BELOW = 'feedquota_scorecard_days_below_baseline{feed="news"}'
WORSE = "FeedquotaWorseThanBaseline"
READERS = "FeedquotaReadersFallingBack"


def by_the_hour(*days):
    return " ".join(f"{value}+0x23" for value in days)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ((0, 1, 2, 3, 0), {"71h": [], "73h": [WORSE], "97h": []}),
        ((1, 2, 0, 1, 2), {"47h": [], "73h": [], "119h": []}),
        ((1, 1, 1, 1), {"71h": [], "73h": [WORSE]}),
    ],
    ids=["three in a row", "never three in a row", "no later scorecard"],
)
def test_being_worse_than_the_baseline_fires_after_three_days(tmp_path, days, expected):
    assert_firing(tmp_path, {DAYS_BELOW: by_the_hour(*days)}, expected, among=WORSE, interval="1h")


def test_narrowing_and_a_late_scorecard_fire(tmp_path):
    series = {
        'feedquota_scorecard_narrowing{feed="news"}': by_the_hour(0.09, 0.11, 0, 0),
        'feedquota_scorecard_day_end_timestamp_seconds{feed="news"}': by_the_hour(0, 0, 0, 0),
    }
    expected = {"12h": [], "36h": ["FeedquotaMixIsNarrowing"], "71h": [], "73h": ["FeedquotaScorecardIsLate"]}
    assert_firing(tmp_path, series, expected, among="Feedquota(Mix|Scorecard).*", interval="1h")


@pytest.mark.parametrize(
    ("source", "reason", "per_hundred", "fires"),
    [
        ("fallback", "redis_unavailable", 10, True),
        ("unavailable", "not_published", 100, True),
        ("fallback", "redis_unavailable", 2, False),
        ("fallback", "unknown_user", 30, False),
        ("fallback", "unknown_user", 80, True),
        ("control", "", 80, False),
    ],
)
def test_readers_that_fall_back_fire_after_ten_minutes(tmp_path, source, reason, per_hundred, fires):
    series = {
        'feedquota_reader_lookups_total{job="mixer", source="model"}': f"0+{100 - per_hundred}x20",
        f'feedquota_reader_lookups_total{{job="mixer", source="{source}", reason="{reason}"}}': f"0+{per_hundred}x20",
    }
    assert_firing(tmp_path, series, {"5m": [], "15m": [READERS] * fires}, among=READERS)
