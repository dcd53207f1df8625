"""Small versions of benchmarks/verdicts.py."""

import pytest

from benchmarks import verdicts
from benchmarks.trials import complete_journey, kuairand, simulated
from benchmarks.verdicts import GUARDED, false_verdicts, lifts_found, ramp, steady
from pipeline.workdir.experiments import Criteria

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def users():
    return simulated(20_000, 42, pareto=True)


@pytest.mark.parametrize("percents", [steady(14, 2), ramp(14), steady(14, 5, 45)], ids=["small", "ramp", "two arms"])
def test_aa_tests_with_a_crawler_and_heavy_tails_seldom_have_a_verdict_on_any_day(users, percents):
    found = false_verdicts(verdicts.with_a_crawler(users, 14), percents, splits=50, crawler=True)
    assert found["in_14_days"] <= 0.06
    assert found["days_with_an_interval"] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(("read", "days"), [(kuairand, 7), (complete_journey, 60)])
def test_aa_tests_on_real_users_seldom_have_a_verdict_on_any_day(real_logs, read, days):
    found = false_verdicts(read(real_logs), ramp(days), splits=100)
    assert found[f"in_{days}_days"] <= 0.06
    assert found["days_with_an_interval"] > 0.7


@pytest.mark.parametrize(("criteria", "lift"), [(Criteria(), 0.1), (GUARDED, 0.16)], ids=["clicks", "seconds"])
def test_a_lift_is_found_as_often_as_size_says(users, criteria, lift):
    found = lifts_found(users, 28, criteria, lift, splits=100)
    assert 0.7 <= found["found_on_the_day"] <= 0.9
    assert found["width_over_single_look"] < 1.7


def test_a_lift_in_how_many_new_users_click_at_all_is_found_among_them_alone():
    found = verdicts.lift_of_new_users(simulated(100_000, 42), splits=3)
    assert found["new"]["found"] == 1
    assert found["new"]["measured_lift"] == pytest.approx(0.25, abs=0.06)
    assert found["returning"]["found"] == 0
