import numpy as np
import pytest

from pipeline.training.drift import chance_without_drift
from pipeline.training.gains import Gain


def mixes(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def test_wild_shocks_pass_for_drift_no_more_often_than_the_chance_says():
    rng = np.random.default_rng(0)
    chances = np.array([chance_without_drift(mixes(rng.standard_t(3, (14, 4))), (1, 3, 7)) for _ in range(300)])
    assert np.mean(chances <= 0.1) == pytest.approx(0.1, abs=0.04)


def test_a_mix_that_never_changes_does_not_drift():
    assert chance_without_drift(np.tile([0.7, 0.3, 0], (20, 1)), (1, 3, 7)) == 1


@pytest.mark.parametrize(("errors", "is_clear"), [(1.35, False), (1.5, True)])
def test_seven_days_are_judged_by_t_and_not_by_z(errors, is_clear):
    """One-sided at 90%, z is 1.28, and t with six degrees of freedom is 1.44."""
    noise = np.array([-1, -1, -1, 0, 1, 1, 1])  # its standard deviation is 1
    assert (Gain.over_days(noise + errors / np.sqrt(7)).doubt is None) == is_clear
