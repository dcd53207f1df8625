"""What DRN decides from, and what it learns from."""

from tests.support.queries import GOOD_CLICKS, SCORES, SEQUENCES, Query, ms
from tests.support.xxhash import xxhash64

DECISIONS = "user_id STRING, probabilities ARRAY<DOUBLE>, state ARRAY<FLOAT>, action BIGINT, random BOOLEAN"
START, END = ms("2026-03-04 06:00"), ms("2026-03-05 00:00")

drn_inputs = Query(
    "drn_inputs",
    {"scores": SCORES, "sequences": SEQUENCES},
    "user_id STRING, token ARRAY<TINYINT>, time ARRAY<BIGINT>, duration ARRAY<FLOAT>, probabilities ARRAY<FLOAT>, "
    "luck DOUBLE",
    day="2026-03-04",
)
transitions = Query(
    "transitions",
    {"served": f"{DECISIONS}, explorer BOOLEAN", "clicks": GOOD_CLICKS, "later": DECISIONS},
    "user_id STRING, state ARRAY<FLOAT>, action BIGINT, explorer BOOLEAN, random BOOLEAN, clicks BIGINT, "
    "next_state ARRAY<FLOAT>",
    start=START,
    end=END,
    chance=1.0,
)


def luck(user_id, day):
    return xxhash64(user_id, day) % 10**6 / 10**6


def decision(user_id, state=(1, 2), action=0, random=False, **columns):
    return {"user_id": user_id, "state": list(state), "action": action, "random": random} | columns


def click(user_id, time):
    return {"user_id": user_id, "time": time}


def test_no_scores_give_nothing_to_decide(spark):
    assert drn_inputs(spark) == []


def test_drn_decides_for_the_users_who_have_both_scores_and_a_sequence(spark):
    scores = [("用户", 1, [0.25, 0.75]), ("no sequence", 2, [1, 0])]
    sequences = [(user_id, [0, 1], [5, 6], [None, 2.5], [7, 8]) for user_id in ("用户", "no scores")]
    rows = drn_inputs(spark, scores=scores, sequences=sequences)
    assert rows == [("用户", [0, 1], [5, 6], [None, 2.5], [0.25, 0.75], luck("用户", "2026-03-04"))]


def test_luck_depends_on_the_user_and_the_day_alone(spark):
    user_ids = [f"u{n:02}" for n in range(20)]
    scores = [(user_id, n, [n]) for n, user_id in enumerate(user_ids)]
    sequences = [(user_id, [0], [n], [n], [n]) for n, user_id in enumerate(user_ids)]
    rows = drn_inputs(spark, scores=scores, sequences=sequences, day="2026-03-05")
    assert [row.luck for row in rows] == [luck(user_id, "2026-03-05") for user_id in user_ids]


def test_no_decisions_give_no_transitions(spark):
    assert transitions(spark) == []


def test_a_transition_has_what_was_served_the_clicks_while_it_was_live_and_the_next_state(spark):
    served = [decision("a", [1, 2], action=3, random=False, explorer=True)]
    clicks = [click("a", time) for time in (START - 1, START, START, END - 1, END)]
    later = [decision("a", [4, 5], action=6, random=True)]
    assert transitions(spark, served=served, clicks=clicks, later=later) == [("a", [1, 2], 3, True, False, 3, [4, 5])]


def test_users_who_did_not_come_back_are_kept_and_users_who_were_not_served_are_not(spark):
    served = [decision("gone", [1, 2, 3]), decision("idle")]
    later = [decision("idle", [4, 5]), decision("new")]
    rows = transitions(spark, served=served, clicks=[click("new", START)], later=later)
    assert [(row.user_id, row.clicks, row.next_state) for row in rows] == [("gone", 0, [0, 0, 0]), ("idle", 0, [4, 5])]


def test_each_user_is_sampled_with_the_chance_by_a_hash_of_their_id_and_the_start(spark):
    user_ids = [f"u{n:03}" for n in range(200)]
    rows = transitions(spark, served=[decision(user_id) for user_id in user_ids], chance=0.25)
    drawn = [user_id for user_id in user_ids if xxhash64(user_id, START) % 10**9 / 10**9 < 0.25]
    assert [row.user_id for row in rows] == drawn
    assert 30 < len(rows) < 70
