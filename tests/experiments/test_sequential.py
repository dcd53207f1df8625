import numpy as np
import pytest

from pipeline.experiments.criteria import alpha_of
from pipeline.experiments.power import LENGTHS
from pipeline.experiments.sequential import mixture_bound, standard_errors
from pipeline.workdir.experiments import Criteria


def test_the_boundary_is_that_of_its_authors_library():
    # TestTwoSidedNormalMixture, in test/uniform_boundaries_unittest.cpp of github.com/gostevehoward/confseq.
    assert mixture_bound(100, alpha=0.05, tightest_at=100) == pytest.approx(30.35209, abs=1e-5)


def test_a_random_walk_that_is_read_daily_for_two_years_seldom_leaves_it():
    days = np.arange(1, 731)
    z = np.random.default_rng(0).standard_normal((4000, len(days))).cumsum(axis=1) / np.sqrt(days)
    assert 0.025 < (np.abs(z) > standard_errors(days, 0.05)).any(axis=1).mean() < 0.05
    assert (np.abs(z) > 1.96).any(axis=1).mean() > 0.4


@pytest.mark.parametrize(("guards", "arms"), [({}, 1), ({"seconds": 1, "users_who_click": 1}, 1), ({}, 2)])
def test_the_interval_is_under_1_7_times_a_single_looks_at_every_length_that_size_names(guards, arms):
    alpha = alpha_of("clicks", Criteria(guards=guards), arms)
    single_look = {1: 1.96, 2: 2.241}[arms]  # which would also allow for the arms
    assert standard_errors(LENGTHS, alpha).max() < 1.7 * single_look


def test_the_arms_and_their_guards_share_five_percent():
    criteria = Criteria(guards={"clicks": 1, "seconds": 1, "users_who_click": 0})
    deciding, *guards = (alpha_of(metric, criteria, 3) for metric in criteria.guards)
    assert 3 * (deciding + sum(guards) / 2) == pytest.approx(0.05)  # a guard errs on one side only
