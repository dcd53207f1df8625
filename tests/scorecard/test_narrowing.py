"""The narrowing that `examples/alerts.yml` holds against 0.1, on simulated clicks."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest

from pipeline.quota.settings import Objective
from pipeline.scorecard.figures import cohorts_in, figures_of
from pipeline.scorecard.narrowing import narrowing
from pipeline.scorecard.visits import SERVED, Visits
from pipeline.simulation.clicks import simulate
from pipeline.workdir.scorecards import Card
from tests.support.site import march
from tests.support.versions import SLOTS

USERS, LIMIT = 1000, 0.1


def young_feed(sharpness):
    """Each day's card, when pages are the clicks so far and a prior, to the power that `sharpness` gives the day."""
    known, cards = np.zeros((USERS, len(SLOTS))), []
    for day, clicks in simulate(USERS, [march(day) for day in range(1, 26)], ZoneInfo("UTC")):
        today = np.zeros(known.shape)
        for user, token in zip(clicks["user_id"].to_pylist(), clicks["modality"].to_pylist(), strict=True):
            if token != "commercial":
                today[int(user[1:]), SLOTS.index(token.removeprefix("immersive_"))] += 1
        if known.any():
            cards.append(card_of(day, today, known, (known + 4) ** sharpness(day.day)))
        known += today
    return cards


def card_of(day, today, known, weights):
    came = np.flatnonzero(today.any(axis=1))
    clicked, pages = (mix[came] / mix[came].sum(axis=1, keepdims=True) for mix in (today, weights))
    counts = today[came].sum(axis=1), known[came].sum(axis=1)
    no_units = {"objective": Objective(), "units": {}, "losses": {}}
    visits = [Visits("default", SLOTS, came, *counts, clicked, {SERVED: pages}, np.zeros(len(came), bool), **no_units)]
    rest = {"rehearsal": False, "below_baseline": False, "arms": {}, "versions": [], "missing_versions": []}
    return Card(**dict(figures_of(visits)), **rest, day=day, left_out={}, cohorts=cohorts_in(visits))


def test_pages_that_sharpen_only_because_histories_grow_are_not_narrowing():
    cards = young_feed(lambda day: 1)
    assert cards[-1].effective_slots < (1 - LIMIT) * cards[0].effective_slots
    assert max(narrowing(cards[: day + 1]) for day in range(len(cards))) < LIMIT / 3


@pytest.mark.parametrize("sharpness", [lambda day: 1 + day / 30, lambda day: 1 + day // 25], ids=["slow", "sudden"])
def test_pages_that_narrow_for_equally_long_histories_pass_the_limit(sharpness):
    assert narrowing(young_feed(sharpness)) > LIMIT


def test_a_card_without_cohorts_is_compared_as_a_whole():
    *_, earlier, card = young_feed(lambda day: 1)
    stored_by_release_2 = earlier.changed(cohorts={}, effective_slots=2 * card.effective_slots)
    assert narrowing([stored_by_release_2, card]) == pytest.approx(0.5)
