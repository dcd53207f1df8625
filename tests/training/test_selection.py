"""What `train` keeps, on simulated logs in which we know what there is to learn."""

from collections import Counter, defaultdict
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.models.bundle import Bundle
from pipeline.models.days import DAY_MS, day_number
from pipeline.models.histories import Histories, offsets_of
from pipeline.scoring.predictors import load_predictor
from pipeline.training.data import TrainingData, TrainingPeriod
from pipeline.training.selection import select_model
from pipeline.training.trainer import Checkpointing
from pipeline.training.trend import choose_trend
from pipeline.training.tuning import tune_statistical
from pipeline.training.validation import Validation, blend
from tests.support.site import march
from tests.support.training import train_briefly

TOKENS = ["a", "b", "c"]
MODALITIES = {name: name for name in TOKENS}
POLICY = Settings(modalities=MODALITIES).policy(TOKENS)
CLICKS = 4  # of a user on a day


def simulate(users, days, seed, *, order=0.0, drift=0.0, shock=0.0, binges=False):
    """(users, days, CLICKS) tokens. With `order`, a day leans toward the last click of the day before.

    All users share a `drift`, which fades slowly, and a `shock`, which lasts a day.
    """
    shocks = np.random.default_rng([seed, 1]).normal(0, shock, (days, 3))
    rng, tokens = np.random.default_rng(seed), np.zeros((users, days, CLICKS), int)
    taste, fashion, last = rng.normal(0, 0.5, (users, 3)), np.zeros(3), np.zeros((users, 3))
    for day in range(days):
        fashion = 0.9 * fashion + rng.normal(0, 1, 3) * drift
        logits = taste + fashion + shocks[day] + order * last
        tokens[:, day] = (logits[:, None] + rng.gumbel(size=(users, CLICKS, 3))).argmax(axis=2)
        tokens[:, day, -1] = rng.integers(3, size=users) if order else tokens[:, day, -1]
        last = np.eye(3)[tokens[:, day, -1]]
    # A binge is a day of 40 clicks on one token, which misleads whoever counts clicks and not days.
    repeats = np.where(binges & (rng.random((users, days, 1)) < 0.15), 10, 1)
    tokens = np.where(repeats > 1, rng.integers(3, size=(users, days, 1)), tokens)
    return tokens, np.broadcast_to(repeats, tokens.shape)


def prepared(log):
    """The training data, and everybody's clicks by day."""
    tokens, repeats = log
    days = [march(day + 1) for day in range(tokens.shape[1])]
    _, day, place = (np.repeat(axis.ravel(), repeats.ravel()) for axis in np.indices(tokens.shape))
    token = np.repeat(tokens.ravel(), repeats.ravel())
    time = (day_number(days[0]) + day) * DAY_MS + 1000 * place
    users = Histories(offsets_of(repeats.sum(axis=(1, 2))), token, time, np.full(len(token), np.nan))
    clicks = defaultdict(Counter)
    for (number, own), count in Counter(zip(day.tolist(), token.tolist(), strict=True)).items():
        clicks[days[number]][TOKENS[own]] = count
    period = TrainingPeriod.split(days, Cutoff.after(days[-1], ZoneInfo("UTC")), None, 90)
    return TrainingData(lambda rng: [users], TOKENS, period), clicks


def train(kind, log, **training):
    data, clicks = prepared(log)
    settings = Settings(modalities=MODALITIES, model={"kind": kind}, training=training)
    bundle, parts = select_model(data, settings, clicks, Checkpointing())
    [users] = data.read(None)
    return Bundle.read("trained", bundle.files().get), {part["part"]: part for part in parts}, users


def trend_choice(log):
    """On top of the statistical predictor, which is quick."""
    data, clicks = prepared(log)
    statistical, _ = tune_statistical(data)
    return choose_trend(data, POLICY, statistical, clicks, statistical.population)


@pytest.mark.parametrize(("order", "kind"), [(2, "hstu"), (0, "statistical")])
@pytest.mark.heavy
def test_auto_picks_the_encoder_only_where_order_matters(order, kind):
    bundle, parts, _ = train("auto", simulate(400, 12, seed=0, order=order), max_epochs=4, batch_clicks=1024)
    assert bundle.facts.kind == kind
    assert (parts["encoder"]["kept"] > 0) == (kind == "hstu")
    assert parts["encoder"]["microseconds_a_user"] > 0


@pytest.mark.heavy
def test_a_few_epochs_find_the_one_earlier_day_that_the_next_repeats(monkeypatch):
    """Each user clicks once a day, by a weekly habit. Counts cannot tell which of its days comes next."""
    train_briefly(monkeypatch)
    rng = np.random.default_rng(0)
    habit = np.tile(rng.integers(3, size=(300, 7, 1)), (1, 4, 1))
    tokens = np.where(rng.random(habit.shape) < 0.8, habit, rng.integers(3, size=habit.shape))
    _, parts, _ = train("hstu", (tokens, np.ones_like(tokens)), max_epochs=5, patience=5, batch_clicks=256)
    assert parts["encoder"]["gain"] > 0.2


@pytest.mark.heavy
def test_auto_stops_at_the_counts_head_where_that_is_all_there_is_to_learn():
    bundle, parts, users = train("auto", simulate(300, 12, seed=0, binges=True), max_epochs=1)
    assert bundle.facts.kind == "counts"
    assert parts["counts"]["gain"] > 0.005
    assert bundle.facts.metrics["validation_loss"] < bundle.facts.metrics["statistical_loss"] - 0.005
    predictor, one = load_predictor(bundle), users.spans(users.offsets[7:8], users.offsets[8:9])
    assert predictor.predict(one).tolist() == predictor.predict(users)[7:8].tolist()

    halved = {name: weight / 2 if ".out." in name else weight for name, weight in bundle.weights.items()}
    expected = blend(bundle.statistical.predict(users), predictor.predict(users), 0.5)
    np.testing.assert_allclose(load_predictor(replace(bundle, weights=halved)).predict(users), expected, atol=1e-6)


@pytest.mark.heavy
def test_with_nothing_to_learn_the_default_serves_exactly_the_statistical_answer():
    bundle, _, users = train("hstu", simulate(300, 12, seed=1), max_epochs=2)
    assert bundle.facts.kind == "hstu"
    assert bundle.facts.kept == {"counts": 0, "encoder": 0}
    assert load_predictor(bundle).predict(users).tolist() == bundle.statistical.predict(users).tolist()
    assert load_predictor(bundle, "next_click").predict(users).shape == (300, 3)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("drift", [0, 0.15])
@pytest.mark.heavy
def test_the_trend_turns_on_under_population_drift_and_stays_off_without(drift, seed, monkeypatch):
    train_briefly(monkeypatch)
    bundle, _, _ = train("counts", simulate(400, 42, seed, drift=drift))
    assert (bundle.facts.trend is not None) == (drift > 0)
    assert bundle.facts.trend_for("statistical") is None


@pytest.mark.heavy
def test_daily_shocks_without_drift_leave_a_trend_at_most_twice_in_forty_logs():
    choices = [trend_choice(simulate(300, 14, seed, shock=0.4)) for seed in range(40)]
    assert sum(choice.kept is not None for choice in choices) <= 2


def test_drift_is_found_among_daily_shocks():
    choices = [trend_choice(simulate(300, 35, seed, drift=0.2, shock=0.1)) for seed in range(5)]
    assert [choice.doubt for choice in choices] == [None] * 5


def test_one_lucky_validation_day_keeps_no_trend_and_the_reason_is_given(monkeypatch):
    train_briefly(monkeypatch)
    usual, _ = simulate(300, 6, seed=0)
    usual[:, -2:, :2] = 0  # on the last two days, half of everybody's clicks go to one token
    bundle, parts, _ = train("counts", (usual, np.ones_like(usual)))
    assert bundle.facts.trend is None
    assert parts["trend"]["reason"] == "too few days to judge on: 3 of 7"


@pytest.mark.parametrize(("days", "is_credited"), [(2, False), (7, True)])
def test_a_correction_gets_credit_for_moving_everybody_only_when_enough_days_bear_it_out(days, is_credited):
    tokens, repeats = simulate(300, 12, seed=0)
    tokens[:, -days:, :2] = 0
    data, _ = prepared((tokens, repeats))
    validation = Validation(data, POLICY, day_number(march(13 - days)))
    even = np.full((len(validation.day_of_case), 3), 1 / 3)
    best = validation.best_correction(even, even * [2, 0.5, 0.5])
    assert (best.gain.mean > 0.01) == is_credited
