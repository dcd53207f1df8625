"""Building each user's sequence, extending it, and noticing that it has changed."""

from tests.support.queries import GOOD_CLICKS, SCORES, SEQUENCES, Query
from tests.support.xxhash import xxhash64

latest_clicks = Query("latest_clicks", {"clicks": GOOD_CLICKS}, SEQUENCES, length=3)
merge_sequences = Query("merge_sequences", {"earlier": SEQUENCES, "later": SEQUENCES}, SEQUENCES, start=10, length=3)
changed_sequences = Query(
    "changed_sequences",
    {"sequences": SEQUENCES, "earlier": SCORES},
    "user_id STRING, token ARRAY<TINYINT>, time ARRAY<BIGINT>, duration ARRAY<FLOAT>, sequence_hash BIGINT, "
    "probabilities ARRAY<FLOAT>",
)


def clicks(user_id, *times):
    """Every column follows from the time, so that a value out of place shows."""
    return [(user_id, time, -time, time + 50, time / 2) for time in times]


def sequence(user_id, *times):
    """The same clicks as parallel arrays."""
    return user_id, [time + 50 for time in times], list(times), [time / 2 for time in times], [-time for time in times]


def test_no_clicks_give_no_sequences(spark):
    assert latest_clicks(spark) == []


def test_a_sequence_has_the_latest_clicks_oldest_first(spark):
    rows = clicks("full", 3, 1, 2) + clicks("over", 5, 1, 4, 2, 3) + clicks("short", 2, 1) + clicks("用户", 9)
    assert latest_clicks(spark, clicks=rows) == [
        sequence("full", 1, 2, 3),
        sequence("over", 3, 4, 5),
        sequence("short", 1, 2),
        sequence("用户", 9),
    ]


def test_clicks_of_equal_time_are_ordered_by_hash_and_not_by_token(spark):
    rows = [("a", 1, 30, 0, 3.0), ("a", 1, -10, 3, 1.0), ("a", 1, 40, 1, 4.0), ("a", 1, 20, 2, None)]
    assert latest_clicks(spark, clicks=rows) == [("a", [2, 0, 1], [1, 1, 1], [None, 3.0, 4.0], [20, 30, 40])]


def test_merging_nothing_gives_no_sequences(spark):
    assert merge_sequences(spark) == []


def test_later_clicks_follow_earlier_ones_and_a_user_on_one_side_only_is_kept(spark):
    earlier, later = [sequence("both", 11), sequence("idle", 12)], [sequence("both", 21, 22), sequence("new", 23)]
    merged = merge_sequences(spark, earlier=earlier, later=later)
    assert merged == [sequence("both", 11, 21, 22), sequence("idle", 12), sequence("new", 23)]


def test_a_full_sequence_loses_its_oldest_clicks(spark):
    earlier = [sequence("a", 11, 12, 13), sequence("b", 9, 11, 12)]
    later = [sequence("a", 21), sequence("b", 21, 22, 23)]
    merged = merge_sequences(spark, earlier=earlier, later=later)
    assert merged == [sequence("a", 12, 13, 21), sequence("b", 21, 22, 23)]


def test_clicks_before_the_start_expire_and_a_user_with_none_left_is_dropped(spark):
    earlier = [sequence("back", 8, 9), sequence("edge", 9, 10), sequence("gone", 8, 9), sequence("whole", 10, 11)]
    merged = merge_sequences(spark, earlier=earlier, later=[sequence("back", 21)])
    assert merged == [sequence("back", 21), sequence("edge", 10), sequence("whole", 10, 11)]


def test_a_missing_duration_keeps_its_place_in_a_merge(spark):
    earlier, later = [("a", [0], [11], [None], [1])], [("a", [1, 2], [21, 21], [2.5, None], [2, 3])]
    merged = merge_sequences(spark, earlier=earlier, later=later)
    assert merged == [("a", [0, 1, 2], [11, 21, 21], [None, 2.5, None], [1, 2, 3])]


def test_no_sequences_give_nothing_to_score(spark):
    assert changed_sequences(spark) == []


def test_an_unchanged_sequence_keeps_its_probabilities(spark):
    sequence_hash = xxhash64(7, 8)
    earlier = [("a", sequence_hash, [0.25, 0.75])]
    rows = changed_sequences(spark, sequences=[("a", [0, 1], [1, 2], [None, 2.5], [7, 8])], earlier=earlier)
    assert rows == [("a", [0, 1], [1, 2], [None, 2.5], sequence_hash, [0.25, 0.75])]


def test_a_changed_or_new_sequence_has_no_probabilities_and_a_departed_user_no_row(spark):
    hashes = {"grown": [7, 8, 9], "new": [7, 8], "reordered": [8, 7], "trimmed": [8]}
    sequences = [{"user_id": user_id, "row_hash": row_hash} for user_id, row_hash in hashes.items()]
    earlier = [(user_id, xxhash64(7, 8), [1.0]) for user_id in ("departed", "grown", "reordered", "trimmed")]
    rows = changed_sequences(spark, sequences=sequences, earlier=earlier)
    assert [(row.user_id, row.probabilities) for row in rows] == [(user_id, None) for user_id in hashes]
