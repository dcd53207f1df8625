"""From visits to a scorecard's means. Every user counts once, and their visits by their clicks."""

from collections.abc import Callable

import numpy as np

from feedquota_client.rounding import WHOLE
from pipeline.quota.similarity import FEWEST_USERS, cosine, log_loss, mean_and_error
from pipeline.scorecard.narrowing import cohorts_of
from pipeline.scorecard.visits import SERVED, Visits
from pipeline.workdir.scorecards import Baseline, CardFigures, Cohort

_LEAST_SHORTFALL = 0.002  # in cosine. With many users, even a harmless one would be significant

_Measure = Callable[[Visits], np.ndarray]


class _Cases:
    def __init__(self, visits: list[Visits]) -> None:
        self._visits = visits
        _, self._user = np.unique(np.concatenate([one.user_id for one in visits]), return_inverse=True)
        clicks = np.concatenate([one.clicks for one in visits])
        self._weight = clicks / np.bincount(self._user, clicks)[self._user]
        self.count = int(self._user.max()) + 1

    def each(self, measure: _Measure) -> np.ndarray:
        return np.bincount(self._user, self._weight * np.concatenate(list(map(measure, self._visits))))

    def mean(self, measure: _Measure) -> float:
        return float(self.each(measure).mean())

    def mean_mix(self, mix: _Measure) -> dict[str, float]:
        """Versions may differ in their slots."""

        def share_of(slot: str) -> _Measure:
            return lambda one: mix(one) @ (np.array(one.slots) == slot)

        slots = dict.fromkeys(slot for one in self._visits for slot in one.slots)
        return {slot: self.mean(share_of(slot)) for slot in slots}


def figures_of(visits: list[Visits]) -> CardFigures:
    """Of the visits that had a quota or, if none had, only of the clicks."""
    with_quota = [one for one in visits if one.pages]
    cases = _Cases(with_quota or visits)
    clicked = CardFigures(cases=cases.count, clicked_shares=cases.mean_mix(lambda one: one.clicked))
    if not with_quota:
        return clicked
    baselines = [name for name in with_quota[0].pages if all(name in one.pages for one in with_quota)]
    return clicked.changed(
        cosine=cases.mean(_fit(cosine, SERVED)),
        log_loss=cases.mean(_fit(log_loss, SERVED)),
        served_shares=cases.mean_mix(lambda one: one.pages[SERVED]),
        zero_slot_share=cases.mean(lambda one: one.pages[SERVED].min(axis=1) < 0.5 / WHOLE),
        effective_slots=cases.mean(_effective_slots),
        fallback_share=cases.mean(lambda one: one.is_fallback),
        baselines={name: _baseline(cases, name) for name in baselines if name != SERVED},
    )


def cohorts_in(visits: list[Visits]) -> dict[int, Cohort]:
    """Of the visits that had a quota."""
    cases = _Cases([one for one in visits if one.pages])
    return cohorts_of(cases.each(lambda one: one.known_clicks), cases.each(_effective_slots))


def is_below_baseline(figures: CardFigures) -> bool:
    """Clearly, and by cosine: on whole counts, log loss mostly tells how many slots were rounded to zero."""
    baseline = figures.baselines.get("statistical")
    if baseline is None or figures.cases < FEWEST_USERS:
        return False
    return -baseline.cosine_lead > max(2 * baseline.standard_error, _LEAST_SHORTFALL)


def _effective_slots(visits: Visits) -> np.ndarray:
    return np.exp(log_loss(visits.pages[SERVED], visits.pages[SERVED]))


def _fit(metric: Callable[[np.ndarray, np.ndarray], np.ndarray], pages: str) -> _Measure:
    return lambda one: metric(one.pages[pages], one.clicked)


def _baseline(cases: _Cases, name: str) -> Baseline:
    own = cases.each(_fit(cosine, name))
    lead, error = mean_and_error(cases.each(_fit(cosine, SERVED)) - own, np.arange(cases.count))
    loss = cases.mean(_fit(log_loss, name))
    return Baseline(cosine=float(own.mean()), log_loss=loss, cosine_lead=lead, standard_error=error)
