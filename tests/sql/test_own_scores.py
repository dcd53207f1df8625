"""A team's own scores: what is wrong with them, and which of them answers each test case."""

from datetime import date

from tests.support.queries import Query

OWN_SCORES = "user_id STRING, day STRING, probabilities ARRAY<FLOAT>"
MARCH_4 = (date(2026, 3, 4) - date(1970, 1, 1)).days

score_problems = Query(
    "score_problems",
    {"scores": OWN_SCORES},
    "problem STRING, users BIGINT, example STRING",
    ordered=True,
    longest_user_id=6,
)
shares_of_cases = Query(
    "shares_of_cases",
    {"cases": "place BIGINT, user_id STRING, day BIGINT", "shares": OWN_SCORES},
    "place BIGINT, probabilities ARRAY<FLOAT>",
)


def score(user_id, probabilities=(0.25, 0.75), day=None):
    return user_id, day, list(probabilities)


def test_no_scores_have_no_problems(spark):
    assert score_problems(spark) == []


def test_scores_need_not_sum_to_one_and_a_user_may_have_a_row_for_each_day(spark):
    days = [score("a", day=day) for day in (None, "2026-03-04", "2026-03-05 00:00:00")]
    assert score_problems(spark, scores=[*days, score("7", [0, 2.9e38]), score("007", [0, 1e-30])]) == []


def test_a_null_or_blank_user_id_is_a_problem(spark):
    assert score_problems(spark, scores=[score(None), score(""), score(" ")]) == [("have no user id", 3, "")]


def test_a_user_id_is_limited_in_bytes_and_its_example_cut_to_40_characters(spark):
    scores = [score("用户"), score("用户7"), score("é" * 41)]
    assert score_problems(spark, scores=scores) == [("have a user id of over 6 bytes", 2, "é" * 40)]


def test_a_day_must_be_a_real_date_written_in_full(spark):
    days = {"a": "2026", "b": "2026-3-4", "c": "04/03/2026", "d": "2026-02-30", "e": ""}
    scores = [score(user_id, day=day) for user_id, day in days.items()]
    assert score_problems(spark, scores=scores) == [("have a day that is not written as YYYY-MM-DD", 5, "a")]


def test_a_user_who_appears_again_for_the_same_day_is_counted_once(spark):
    scores = [score("b")] * 3 + [score("a", day="2026-03-04"), score("a", [0, 0], day="2026-03-04")]
    assert score_problems(spark, scores=scores) == [("appear more than once", 2, "a")]


def test_one_day_in_two_spellings_is_a_repeat_and_a_user_counts_once_for_all_their_days(spark):
    scores = [score("a", day=day) for day in ("2026-03-04", "2026-03-04 10:00:00", "2026-03-05", "2026-03-05T01:00")]
    assert score_problems(spark, scores=scores) == [("appear more than once", 1, "a")]


def test_every_score_must_be_a_finite_number_that_is_not_negative(spark):
    values = {"a": None, "b": -0.001, "c": float("nan"), "d": float("inf")}
    scores = [score(user_id, [0.5, value]) for user_id, value in values.items()]
    problem = "have a score that is missing, negative or not a number such as 0.25"
    assert score_problems(spark, scores=scores) == [(problem, 4, "a")]


def test_problems_come_commonest_first_and_then_in_alphabetical_order(spark):
    scores = [score(None), score("z", [0, 0]), score("y", [0, 0]), score("a"), score("a")]
    assert score_problems(spark, scores=scores) == [
        ("have only zero scores", 2, "y"),
        ("appear more than once", 1, "a"),
        ("have no user id", 1, None),
    ]


def test_no_cases_get_no_shares(spark):
    assert shares_of_cases(spark) == []


def test_a_case_gets_the_shares_of_its_day_or_else_those_for_every_day(spark):
    cases = [(0, "a", MARCH_4), (1, "a", MARCH_4 + 1), (2, "用户", MARCH_4), (3, "a", MARCH_4)]
    # In both orders, so that neither the first row nor the last wins by its place.
    shares = [score("a", [1]), score("a", [2], "2026-03-04")]
    shares += [score("用户", [3], "2026-03-04 23:00:00"), score("用户", [4])]
    assert shares_of_cases(spark, cases=cases, shares=shares) == [(0, [2]), (1, [1]), (2, [3]), (3, [2])]


def test_a_case_with_shares_only_of_other_days_or_users_has_no_row(spark):
    shares = [score("7", day="2026-03-03"), score("7", day="2026-03-05"), score("007")]
    assert shares_of_cases(spark, cases=[(0, "7", MARCH_4)], shares=shares) == []
