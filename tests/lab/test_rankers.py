from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score, roc_auc_score

from pipeline.config.training import TrainingSettings
from pipeline.cutoff import Cutoff
from pipeline.lab.impressions.log import ImpressionLog
from pipeline.lab.impressions.mind import read_mind
from pipeline.lab.rankers.features import Features, Vocabulary
from pipeline.lab.rankers.metrics import list_metrics, recall
from pipeline.lab.rankers.neural import MODELS, NeuralRanker, train_ranker
from pipeline.lab.rankers.popularity import DecayedCounts, Popularity
from pipeline.lab.rankers.results import ranker_results
from pipeline.training.data import TrainingPeriod
from tests.support.news import read_news, write_news
from tests.support.site import march

UTC, HOUR = ZoneInfo("UTC"), 3_600_000


def metrics_of(labels, scores):
    return list_metrics(np.zeros(len(labels), int), np.array(labels, bool), np.array(scores, float))


def test_metrics_match_the_worked_values():
    assert metrics_of([0, 1, 0, 1], [0.9, 0.8, 0.3, 0.1]).iloc[0].tolist() == pytest.approx(
        [0.25, 0.375, 0.6509, 0.6509], abs=5e-5
    )


@given(st.lists(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), min_size=1, max_size=14), min_size=1, max_size=3))
def test_metrics_match_scikit_learn_with_ties_and_skip_lists_of_one_kind(lists):
    owner = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    clicked, score = map(np.array, zip(*(row for rows in lists for row in rows), strict=True))
    found = list_metrics(owner, clicked, score.astype(float))
    assert list(found.index) == [number for number, rows in enumerate(lists) if len({label for label, _ in rows}) == 2]
    for number, own in found.iterrows():
        labels, scores = clicked[owner == number], score[owner == number]
        expected = [roc_auc_score(labels, scores), *(ndcg_score([labels], [scores], k=k) for k in (5, 10))]
        assert [own.auc, own.ndcg_5, own.ndcg_10] == pytest.approx(expected)


@given(st.permutations([1, 1, 0, 0]))
def test_constant_scores_give_chance_in_any_order(labels):
    found = metrics_of(labels, [7] * 4).iloc[0]
    assert found.auc == 0.5
    assert found.mrr == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)


def test_recall_shares_the_last_places_among_ties_and_never_finds_what_did_not_exist():
    scores = np.array([[9, 5, 5, 5, 1], [1, -np.inf, -np.inf, -np.inf, -np.inf]])
    assert recall(scores, np.array([0, 0, 1]), np.array([0, 2, 1]), 2) == pytest.approx([(1 + 1 / 3) / 2, 0])


def test_popularity_halves_sees_only_earlier_clicks_and_sorts_its_input():
    counts = DecayedCounts(np.array([3, 1, 3]), np.array([4, 5, 0]) * HOUR, timedelta(hours=4))
    assert counts.read(np.array([3, 3, 3, 2, 0]), np.array([8, 4, 0, 8, 8]) * HOUR) == pytest.approx(
        [0.75, 0.5, 0, 0, 0]
    )


@pytest.mark.parametrize("kind", ["popularity", *MODELS])
@pytest.mark.parametrize("durations", [False, True])
def test_no_score_depends_on_a_lists_own_outcome_on_later_events_or_on_its_batch_mates(tmp_path, kind, durations):
    tables = read_mind(str(write_news(tmp_path, days=8, users=8)), UTC, 0)
    rng, shown = np.random.default_rng(0), tables.shown
    if durations:
        shown["duration"] = rng.uniform(1, 60, len(shown))
    now = shown.time[shown.user_id == "U3"].unique()[-2]
    # One of U3's earlier clicks is on an article that nobody is shown until later.
    future = pd.DataFrame({"item_id": ["F"], "modality": "news", "text": "t1w1", "published": None})
    earlier = pd.DataFrame({"user_id": ["U3"], "item_id": "F"})
    tables = replace(tables, items=pd.concat([tables.items, future]), earlier=earlier)
    last_click = shown.index[(shown.user_id == "U3") & shown.clicked & (shown.time < now)][-1]
    shown.loc[last_click, "duration"] = 300 if durations else np.nan  # still running at `now`

    other = shown[(shown.time <= now) | (rng.random(len(shown)) < 0.5)].copy()
    other.loc[other.time >= now, "clicked"] ^= True
    other.loc[other.time >= now, "duration"] = 999
    other.loc[last_click, "duration"] *= 10
    other.loc[len(shown)] = shown.iloc[-1].to_dict() | {"item_id": "F", "list_id": "later", "time": now + HOUR}
    past = shown.assign(clicked=shown.clicked ^ (shown.time < now))

    first = ImpressionLog(tables, UTC)
    vocabulary = Vocabulary.of(first, np.flatnonzero(first.start < now))
    torch.manual_seed(0)
    model = MODELS[kind](vocabulary) if kind in MODELS else None

    def scores(rows, *, alone=False):
        log = ImpressionLog(replace(tables, shown=rows.sample(frac=1, random_state=0)), UTC)
        ranker = NeuralRanker(model, Features(log, vocabulary)) if model else Popularity(log, timedelta(hours=4))
        [own] = np.flatnonzero(log.start == now)
        lists = np.array([own] if alone else [own, *range(len(log.start))])
        return ranker.score(lists)[: log.sizes[own]]

    assert scores(other, alone=True) == pytest.approx(scores(shown), abs=3e-5)
    assert scores(past) != pytest.approx(scores(shown), abs=1e-3)


def last_day_results(log, **rankers):
    lists = log.lists_between(march(6), Cutoff.after(march(6), UTC))
    return ranker_results(log, {"popularity": Popularity(log, timedelta(hours=4))} | rankers, lists)["rankers"]


def trained(log, kind, epochs=5, **config):
    period = TrainingPeriod(march(1), march(5), Cutoff.after(march(5), UTC), 90)
    settings = TrainingSettings(max_epochs=epochs, learning_rate=5e-3)
    return NeuralRanker.load(train_ranker(kind, log, period, settings, **config), log)


@pytest.mark.heavy
def test_nrms_ranks_articles_that_it_never_saw_and_sdm_retrieves_them(tmp_path):
    log = read_news(write_news(tmp_path))
    found = last_day_results(log, nrms=trained(log, "nrms"), sdm=trained(log, "sdm", epochs=3))
    print(
        "MARGIN",
        found["nrms"]["intervals"]["auc"],
        found["sdm"]["retrieval"]["intervals"]["recall_50"],
        100 / len(log.items),
    )
    assert found["nrms"]["cold"]["auc"] == found["nrms"]["auc"]
    assert found["nrms"]["intervals"]["auc"][0] > 0.7
    assert found["popularity"]["auc"] < 0.55
    assert found["sdm"]["retrieval"]["intervals"]["recall_50"][0] > 2 * 50 / len(log.items)


@pytest.mark.parametrize(("plant", "signal"), [("dwell", "positive"), ("skips", "negative"), ("editions", "neutral")])
@pytest.mark.slow
def test_each_of_tcars_signals_helps_where_it_is_planted(tmp_path, plant, signal):
    log = read_news(write_news(tmp_path, plant))
    # The model without the signal stands in as the baseline, for a paired interval.
    found = last_day_results(log, popularity=trained(log, "tcar", **{signal: False}), tcar=trained(log, "tcar"))
    assert found["tcar"]["versus_popularity"]["auc"]["low"] > 0.005
