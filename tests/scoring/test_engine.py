import numpy as np
import pytest
import torch

from pipeline.scoring.engine import Engine
from pipeline.scoring.predictors import load_predictor
from tests.support.histories import pick, random_histories, states_of
from tests.support.site import random_bundle, random_model

LENGTHS = [1, 2, 7, 8, 9, 15, 16, 17, 33, 80, 80, 207, 209, 210, 1, 64]
TOKENS = list("abcdefgh")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.01)])
@pytest.mark.parametrize("sizes", [{"blocks": 1}, {"width": 64}, {"width": 256, "heads": 8, "blocks": 3}])
def test_fast_path_matches_the_reference(precision, tolerance, sizes):
    model, histories = random_model(**sizes), random_histories(LENGTHS)
    reference = torch.stack([states_of(model, histories, user)[-1] for user in range(len(LENGTHS))])
    fast = Engine(model, precision, device=torch.device("cpu")).last_states(histories)
    found, expected = (model.next_click_logits(states).softmax(-1) for states in (fast, reference))
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_shares_do_not_depend_on_batch_mates(precision):
    predictor, histories = load_predictor(random_bundle(TOKENS), "day", precision), random_histories(LENGTHS * 8)
    together = predictor.predict(histories)
    for user in range(len(LENGTHS)):
        np.testing.assert_allclose(predictor.predict(pick(histories, [user]))[0], together[user], atol=2e-6)


def test_only_the_latest_clicks_of_a_long_history_count():
    predictor, long = load_predictor(random_bundle(TOKENS)), random_histories([300])
    assert (predictor.predict(long) == predictor.predict(long.where(np.arange(300) >= 90))).all()


def test_tokens_that_the_bundle_lacks_are_dropped_and_the_rest_renumbered():
    histories = random_histories([5, 1], tokens=3)
    histories.token[:] = [0, 1, 2, 1, 0, 1]
    known = histories.renumbered(["article", "live", "video"], ["video", "article"])
    assert (known.offsets.tolist(), known.token.tolist()) == ([0, 3, 3], [1, 0, 1])
    assert load_predictor(random_bundle(["video", "article"])).predict(known).sum(axis=1) == pytest.approx([1, 1])
