import pytest

from tests.support.queries import SEQUENCES, Query

active_histories = Query(
    "active_histories",
    {"earlier": SEQUENCES, "later": SEQUENCES},
    "user_id STRING, token ARRAY<TINYINT>, time ARRAY<BIGINT>, duration ARRAY<FLOAT>",
    start=100,
    size=200,
)


def history(user, *times):
    return user, [time % 7 for time in times], list(times), [1.0] * len(times), [0] * len(times)


def test_users_who_clicked_on_the_day_get_their_earlier_clicks_too(spark):
    earlier = [history("back", 1, 2), history("gone", 3)]
    later = [history("back", 50, 100), history("new", 120), history("gone", 99)]
    expected = [history("back", 1, 2, 50, 100)[:4], history("new", 120)[:4]]
    assert active_histories(spark, earlier=earlier, later=later) == expected


def test_many_users_are_sampled(spark):
    found = active_histories(spark, later=[history(f"u{user}", 100) for user in range(2000)])
    assert len(found) == pytest.approx(200, rel=0.2)


def test_no_clicks_give_no_histories(spark):
    assert active_histories(spark) == []
