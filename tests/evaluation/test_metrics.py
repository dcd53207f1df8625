import numpy as np
import pytest

from pipeline.evaluation import metrics
from pipeline.evaluation.baselines import Rollout
from pipeline.models.histories import Histories
from pipeline.quota.similarity import cosine, log_loss


def test_metrics_match_worked_values():
    predicted, true = np.array([[0.75, 0.25], [1, 0]]), np.array([[0.5, 0.5], [0.5, 0.5]])
    assert cosine(predicted, true) == pytest.approx([0.894427, 0.707107], abs=1e-6)
    assert log_loss(predicted, true) == pytest.approx([0.836988, 4.605170], abs=1e-6)
    assert metrics.served_distance(np.array([[8, 2], [5, 5]]), true) == pytest.approx([0.3, 0])


def test_intervals_resample_users_so_repeating_their_days_adds_no_certainty():
    values = np.random.default_rng(1).normal(size=(400, 1))
    [once] = metrics.mean_intervals(values, np.arange(400))
    assert once == pytest.approx(values.mean() + np.array([-1.96, 1.96]) * values.std() / 20, abs=0.01)
    assert metrics.mean_intervals(values.repeat(9, axis=0), np.arange(400).repeat(9))[0] == pytest.approx(once)


class Coin:
    def predict(self, histories):
        self.last = histories
        return np.tile([0.7, 0.3], (len(histories), 1))


def test_greedy_rollout_collapses_sampled_does_not_and_both_append_median_clicks():
    histories = Histories(np.array([0, 4]), np.zeros(4, int), np.array([0, 10, 30, 1000]), np.array([1, np.nan, 9, 2]))
    coin = Coin()
    assert Rollout(coin, steps=3).predict(histories).tolist() == [[1, 0]]
    assert coin.last.time[4:].tolist() == [1020, 1040]
    assert coin.last.duration[4:].tolist() == [2, 2]
    assert Rollout(coin, steps=10, paths=200).predict(histories)[0] == pytest.approx([0.7, 0.3], abs=0.03)
