"""From visits to a scorecard's means. Every user counts once, and their visits by their clicks."""

from collections.abc import Callable, Iterable

import numpy as np

from feedquota_client.rounding import WHOLE
from pipeline.quota.similarity import FEWEST_USERS, cosine, log_loss, mean_and_error
from pipeline.scorecard.visits import SERVED, WITHOUT_CONTEXT, Visits
from pipeline.training.context_clicks import WORTH
from pipeline.workdir.scorecards import Baseline, CardFigures, Cohort

_LEAST_SHORTFALL = 0.002  # in cosine. With many users, even a harmless one would be significant
_COHORTS_PER_DOUBLING = 2


class _UserMeans:
    """Averages values of the visits, which come as one array for each `Visits`."""

    def __init__(self, visits: list[Visits]) -> None:
        self._visits = visits
        _, self._user = np.unique(np.concatenate([one.user_id for one in visits]), return_inverse=True)
        clicks = np.concatenate([one.clicks for one in visits])
        self._weight = clicks / np.bincount(self._user, clicks)[self._user]
        self.users = int(self._user.max()) + 1

    def by_user(self, values: Iterable[np.ndarray]) -> np.ndarray:
        return np.bincount(self._user, self._weight * np.concatenate(list(values)))

    def overall(self, values: Iterable[np.ndarray]) -> float:
        return float(self.by_user(values).mean())

    def by_slot(self, mixes: list[np.ndarray]) -> dict[str, float]:
        """Each slot's mean share. Versions may differ in their slots."""
        named = [(mix, np.array(one.slots)) for mix, one in zip(mixes, self._visits, strict=True)]
        slots = dict.fromkeys(slot for one in self._visits for slot in one.slots)
        return {slot: self.overall(mix @ (names == slot) for mix, names in named) for slot in slots}

    def fit(self, metric: Callable[[np.ndarray, np.ndarray], np.ndarray], pages: str) -> np.ndarray:
        """Each user's `metric` between those pages and their clicks."""
        return self.by_user(metric(one.pages[pages], one.clicked) for one in self._visits)


def figures_of(visits: list[Visits]) -> CardFigures:
    """The figures of the visits that had a quota or, if none had, only those of the clicks."""
    visits = [one for one in visits if one.pages] or visits
    means = _UserMeans(visits)
    clicked = CardFigures(cases=means.users, clicked_shares=means.by_slot([one.clicked for one in visits]))
    if not visits[0].pages:
        return clicked
    served = [one.pages[SERVED] for one in visits]
    baselines = [name for name in visits[0].pages if all(name in one.pages for one in visits)]
    return clicked.changed(
        cosine=float(means.fit(cosine, SERVED).mean()),
        log_loss=float(means.fit(log_loss, SERVED).mean()),
        served_shares=means.by_slot(served),
        zero_slot_share=means.overall(pages.min(axis=1) < 0.5 / WHOLE for pages in served),
        effective_slots=means.overall(map(_effective_slots, visits)),
        fallback_share=means.overall(one.is_fallback for one in visits),
        baselines={name: _baseline(means, name) for name in baselines if name != SERVED},
        log_loss_by_unit=_by_unit(visits, [*baselines, WITHOUT_CONTEXT]),
    )


def cohorts_in(visits: list[Visits]) -> dict[int, Cohort]:
    """Group the users who had a quota by the length of their histories."""
    visits = [one for one in visits if one.pages]
    means = _UserMeans(visits)
    known_clicks = means.by_user(one.known_clicks for one in visits)
    effective_slots = means.by_user(map(_effective_slots, visits))
    number = (_COHORTS_PER_DOUBLING * np.log2(1 + known_clicks.round())).astype(int)
    members = {int(one): effective_slots[number == one] for one in np.unique(number)}
    return {one: Cohort(cases=len(own), effective_slots=float(own.mean())) for one, own in members.items()}


def is_below_baseline(figures: CardFigures) -> bool:
    """True if the pages clearly lose by cosine. On whole counts, log loss mostly tells how many slots got zero."""
    baseline = figures.baselines.get("statistical")
    if baseline is None or figures.cases < FEWEST_USERS:
        return False
    return -baseline.cosine_lead > max(2 * baseline.standard_error, _LEAST_SHORTFALL)


def _by_unit(visits: list[Visits], kinds: list[str]) -> dict[str, dict[str, float]]:
    """Each kind of page's log loss for each unit. Arms with different objectives have no unit of worth in common."""
    has_one_objective = all(one.objective == visits[0].objective for one in visits)
    in_common = (unit for unit in visits[0].units if unit != WORTH or has_one_objective)
    units = [unit for unit in in_common if any(one.units[unit] for one in visits)]

    def mean(pages: str, unit: str) -> float:
        loss = sum(one.losses.get(pages, one.losses[SERVED])[unit] for one in visits)
        return loss / sum(one.units[unit] for one in visits)

    judged = [pages for pages in kinds if any(pages in one.losses for one in visits)]
    return {pages: {unit: mean(pages, unit) for unit in units} for pages in judged}


def _effective_slots(visits: Visits) -> np.ndarray:
    return np.exp(log_loss(visits.pages[SERVED], visits.pages[SERVED]))


def _baseline(means: _UserMeans, name: str) -> Baseline:
    own = means.fit(cosine, name)
    lead, error = mean_and_error(means.fit(cosine, SERVED) - own, np.arange(means.users))
    loss = float(means.fit(log_loss, name).mean())
    return Baseline(cosine=float(own.mean()), log_loss=loss, cosine_lead=lead, standard_error=error)
