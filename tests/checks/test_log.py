"""The checks of a log's days, on plain counts."""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest

from pipeline.artefacts.manifests import Volume
from pipeline.checks.log import LogDays, LogJudge
from pipeline.checks.sinking import monthly_ratios, sunk
from pipeline.config.checks import CheckSettings
from tests.support.site import march

JUDGE = LogJudge(["video", "post"], CheckSettings())
EMPTY = Volume.of({})


def day(scale=1.0, hours=range(24), posts=0.2, posts_until=24):
    """100 clicks an hour."""
    clicks = [round(100 * scale) * (hour in hours) for hour in range(24)]
    on_posts = [round(one * posts) * (hour < posts_until) for hour, one in enumerate(clicks)]
    return Volume.of({"video": np.subtract(clicks, on_posts).tolist(), "post": on_posts})


def log(*days, hour=24):
    """From the first of March, with a cutoff at that hour of the last day."""
    so_far = Volume.of({token: own[:hour] + [0] * (24 - hour) for token, own in days[-1].hourly.items()})
    volumes = {march(number): volume for number, volume in enumerate([*days[:-1], so_far], 1)}
    cutoff = datetime.combine(march(len(days)), time(), UTC) + timedelta(hours=hour)
    return LogDays(volumes, {str(when): str(volume.hourly) for when, volume in volumes.items()}, cutoff)


def faults(new, live):
    return JUDGE.findings(new, live).faults


def assert_one(found, expected):
    assert len(found) == bool(expected), found
    assert all(expected in text for text in found), found


WEEK = [day()] * 7


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (day(0.6), None),
        (day(2.5, posts=0.1), None),
        (day(0.4), "has 960 clicks, 0.40 times the usual 2,400 (checks.min_volume is 0.5)"),
        (day(4), "has 9,600 clicks, 4.00 times the usual 2,400 (checks.max_volume is 3.0)"),
        (day(hours=range(17)), "silent from 17:00 to 24:00, hours that usually hold 0.29"),
    ],
)
def test_a_day_is_judged_against_the_median_of_the_days_that_passed(today, expected):
    earlier = [day(), day(9), EMPTY, day(), day()]
    assert_one(faults(log(*earlier, today), log(*earlier)), expected)


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (day(), None),
        (day(0.6, posts=0.15), None),
        (day(4), "up to 12:00 has 4,800 clicks, 4.00 times the usual 1,200"),
        (day(0.2), "up to 12:00 has 240 clicks, 0.20 times the usual 1,200"),
        (day(hours=[0, 1, 10, 11]), "is silent from 02:00 to 10:00"),
        (day(posts=0), "up to 12:00 has 0 clicks on post, 0.0% of all, where 20.0% is usual"),
        (day(posts_until=9), "up to 12:00, from 09:00 on, has 0 clicks on post"),
        (day(posts=0.7), "has 840 clicks on post, 70.0% of all"),
    ],
)
def test_the_day_so_far_is_judged_against_the_same_hours_of_usual_days(today, expected):
    found = faults(log(*WEEK, today, hour=12), log(*WEEK))
    assert [text for text in found if expected and expected in text] if expected else not found, found


@pytest.mark.parametrize("today", [EMPTY, day(hours=range(4))])
def test_clicks_that_may_only_be_late_give_a_warning_until_the_day_is_over(today):
    found = JUDGE.findings(log(*WEEK, today, hour=15), log(*WEEK))
    assert found.faults == []
    assert_one(found.warnings, "They may be late")
    assert faults(log(*WEEK, today), log(*WEEK, today, hour=15))


@pytest.mark.parametrize(
    ("changed", "expected"),
    [(day(1.1), None), (day(0.8), None), (day(11), "11.00 times"), (day(0.3), "0.30 times"), (EMPTY, "has 0 clicks")],
)
@pytest.mark.parametrize("days", [2, 8])
def test_a_day_that_was_served_is_judged_again_when_its_rows_change(changed, expected, days):
    others = [day()] * (days - 1)
    assert_one(faults(log(changed, *others), log(day(), *others)), expected)


def test_days_that_are_damaged_together_do_not_vouch_for_each_other():
    assert len(faults(log(*[EMPTY] * 6, day(), day()), log(*WEEK, day()))) == 6
    assert len(faults(log(*WEEK[:3], *[day(5)] * 9), log(*WEEK[:3]))) == 9


def test_what_was_served_of_today_may_not_vanish():
    assert_one(faults(log(*WEEK, EMPTY, hour=13), log(*WEEK, day(), hour=12)), "that the live version has")


def test_an_odd_day_that_was_let_through_may_gain_late_clicks_or_be_corrected_but_not_grow_worse():
    live = log(*WEEK, day(4))
    assert not faults(log(*WEEK, day(4.1)), live)
    assert not faults(log(*WEEK, day()), live)
    assert faults(log(*WEEK, day(8)), live)


def test_a_token_that_was_let_go_is_not_missed_again():
    earlier = [*WEEK, *WEEK, day(posts=0)]
    assert not faults(log(*earlier, day(posts=0)), log(*earlier))


def test_an_earlier_accident_does_not_excuse_the_next_but_a_weekly_absence_does():
    accident = [*WEEK[:3], day(posts=0), *WEEK[:3]]
    assert faults(log(*accident, day(posts=0)), log(*accident))
    weekly = [day(posts=0), *WEEK[:6]]
    assert not faults(log(*weekly, day(posts=0)), log(*weekly))


def test_hours_are_judged_although_an_old_usual_day_has_no_detail():
    earlier = [day().changed(hourly={}), *WEEK]
    assert faults(log(*earlier, day(posts_until=12)), log(*earlier))


def test_a_few_stray_clicks_before_the_log_began_are_not_usual():
    strays = [day(0.02, hours=[0])] * 6
    assert not faults(log(*strays, *WEEK), log(*strays))


@pytest.mark.parametrize(("days", "gone", "is_refused"), [(30, 1, False), (30, 6, True), (8, 1, True)])
def test_a_long_log_may_lose_its_oldest_day_as_it_gains_a_new_one(days, gone, is_refused):
    new = log(*[EMPTY] * gone, day(hours=range(16, 24)), *[day()] * (days - gone))
    found = JUDGE.findings(new, log(*[day()] * days))
    assert bool(found.faults) == is_refused
    assert_one(found.warnings, None if is_refused else "lower clicks.lookback_days")


def test_a_quiet_weekday_that_is_multiplied_is_refused_whether_it_is_new_or_served():
    week = [*WEEK[:6], day(0.55)]
    assert faults(log(*week, *week, *WEEK[:6], day(2.2)), log(*week, *week, *WEEK[:6]))
    assert faults(log(*WEEK[:6], day(2.2), day()), log(*week, day()))


def test_an_old_day_that_is_rewritten_to_its_largest_token_spoils_no_version():
    days = [day(posts=0.25)] * 7
    found = LogJudge(["video"], CheckSettings()).findings(log(day(posts=0), *days[1:]), log(*days))
    assert found.faults
    assert found.spoiled_after is None


def test_a_quiet_weekend_is_usual_once_one_has_passed():
    week = [*WEEK[:5], day(0.4), day(0.4)]
    assert not faults(log(*week, *week), log(*week))
    assert faults(log(*week, day(0.4)), log(*week))


def test_a_token_that_swings_sets_its_own_limit_and_can_still_be_lost():
    swings = [day(10, posts=share) for share in (0.09, 0.05, 0.01, 0.07, 0.04, 0.08, 0.02, 0.06)]
    assert not faults(log(*swings, day(10, posts=0.005)), log(*swings))
    assert faults(log(*swings, day(10, posts=0)), log(*swings))
    steady = [day(10, posts=0.055)] * 8
    assert faults(log(*steady, day(10, posts=0.005)), log(*steady))


def test_a_check_that_cannot_judge_says_so():
    assert_one(JUDGE.findings(log(day(), day(), day(posts=0)), log(day(), day())).warnings, "fewer than 3 other days")
    quiet = [day(0.1)] * 5
    assert_one(JUDGE.findings(log(*quiet, hour=2), log(*quiet[1:])).warnings, "usually have fewer than 30")


@pytest.mark.parametrize(
    ("posts_until", "hour", "spoiled_after"),
    [(24, 9, None), (24, 11, None), (9, 10, datetime(2026, 3, 8, 9, tzinfo=UTC))],
    ids=["before the damage", "before those hours were rewritten", "with too little of it to tell"],
)
def test_a_live_version_is_spoiled_only_if_it_has_some_of_the_bad_rows(posts_until, hour, spoiled_after):
    week = [day(posts=0.06)] * 7
    live = log(*week, day(posts=0.06, posts_until=posts_until), hour=hour)
    assert not faults(live, log(*week))
    found = JUDGE.findings(log(*week, day(posts=0.06, posts_until=9), hour=15), live)
    assert found.faults
    assert found.spoiled_after == spoiled_after


@pytest.mark.parametrize("healthy_days", [0, 40])
@pytest.mark.parametrize(
    ("shrunk", "figure"),
    [(lambda age: day(10 * 0.92**age), "clicks"), (lambda age: day(10, posts=0.2 * 0.85**age), "share of post")],
)
def test_slow_damage_gives_a_warning_within_two_weeks(healthy_days, shrunk, figure):
    days = [day(10)] * healthy_days + [shrunk(age) for age in range(13)]
    assert_one(list(sunk(monthly_ratios(log(*days).volumes, ()))), figure)


def test_a_rhythm_or_a_holiday_is_no_slow_damage():
    days = [*WEEK[:5], day(0.4), day(0.4)] * 6 + [day(0.1)] * 3
    for last in range(1, len(days) + 1):
        assert not list(sunk(monthly_ratios(log(*days[:last]).volumes, ())))
