from datetime import date

from pipeline.models.days import day_number
from tests.support.queries import GOOD_CLICKS, Query, ms

DAY = day_number(date(2026, 3, 8))
EXPOSURES = "user_id STRING, day ARRAY<INT>, token ARRAY<TINYINT>, shown ARRAY<INT>, clicked ARRAY<INT>"

exposures = Query(
    "exposures",
    {"impressions": GOOD_CLICKS, "clicks": GOOD_CLICKS, "earlier": EXPOSURES},
    EXPOSURES,
    counted=[DAY],
    kept=[DAY - 1],
)
exposure_totals = Query(
    "exposure_totals", {"exposures": EXPOSURES}, "day INT, token TINYINT, shown BIGINT, clicked BIGINT"
)


def event(user, time, token=0):
    return {"user_id": user, "time": ms(time), "token": token}


def test_exposures_join_the_counted_local_days_to_the_kept_ones(spark):
    found = exposures(
        spark,
        impressions=[*[event("a", "2026-03-08 23:30")] * 2, event("a", "2026-03-07 12:00")],
        clicks=[event("a", "2026-03-08 00:00", 1), event("never shown", "2026-03-08 12:00")],
        earlier=[("a", [DAY - 1, DAY], [3, 3], [5, 6], [1, 2]), ("too old", [DAY - 2], [0], [1], [1])],
    )
    assert found == [("a", [DAY - 1, DAY, DAY], [3, 0, 1], [5, 2, 0], [1, 0, 1])]


def test_totals_sum_over_users(spark):
    rows = [("a", [1, 2], [0, 0], [5, 6], [1, 2]), ("b", [2], [0], [4], [3])]
    assert exposure_totals(spark, exposures=rows) == [(1, 0, 5, 1), (2, 0, 10, 5)]


def test_no_rows_give_no_exposures(spark):
    assert exposures(spark, counted=[], kept=[]) == exposure_totals(spark) == []
