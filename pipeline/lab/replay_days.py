"""Replays the test days' lists under each quota."""

import json
import logging
from datetime import date
from pathlib import Path

from pipeline.config import Settings
from pipeline.config.clicks import normalise_name
from pipeline.cutoff import DAY, Cutoff, epoch_ms
from pipeline.errors import InputError
from pipeline.evaluation.baselines import Population
from pipeline.evaluation.evaluate import has_seen
from pipeline.evaluation.existing import filled, shares_for_cases
from pipeline.feed import Feed
from pipeline.lab.impressions.log import ImpressionLog
from pipeline.lab.rankers.jobs import RankerTrial, period_of
from pipeline.lab.replay import Replay
from pipeline.lab.report import html_report
from pipeline.models.bundle import Bundle
from pipeline.models.days import local_days
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality
from pipeline.records import Json
from pipeline.scoring.predictors import load_predictor
from pipeline.training.data import TrainingData
from pipeline.training.selection import select_model
from pipeline.training.trainer import Checkpointing

_log = logging.getLogger(__name__)


def replay(
    feed: Feed, first: date, last: date, *, ranker: str | None, shares_file: str | None, output: Path | None
) -> Json:
    settings = feed.settings
    test = RankerTrial(feed, first, last)
    if (ranker := ranker or test.favourite) not in test.rankers:
        raise InputError(f"{ranker} is not trained yet. Run `feedquota lab ranker train`.")
    pages = _replay_of(settings, test.log)
    if not len(lists := pages.with_a_choice(test.lists)):
        size = pages.page_size
        raise InputError(f"No list from {first} to {last} is longer than a page of {size}. Lower lab.page_size.")
    bundle = _unseen_bundle(feed, pages, first)
    predictors = {
        "fixed": Population(bundle.statistical.population),
        "statistical": load_predictor(bundle, "statistical"),
        bundle.facts.kind: load_predictor(bundle, settings.model.horizon, settings.model.precision),
    }
    shares = {name: pages.shares(lists, predictor, bundle.tokens) for name, predictor in predictors.items()}
    figures = test.figures() | {"ranker": ranker}
    if shares_file:
        users, days = test.log.profiles.index[test.log.user[lists]], local_days(test.log.start[lists], test.log.zone)
        existing = shares_for_cases(feed, shares_file, pages.policy.slots, users.to_numpy(), days)
        shares["existing"], figures["existing_coverage"] = filled(existing, shares["fixed"])
    figures |= pages.results(lists, test.rankers[ranker].score(lists), shares)
    page = html_report(figures)
    if output is None:
        return figures | {"report": feed.workdir.reports.save_page(f"replay_{first}_{last}", page)}
    output.mkdir(parents=True, exist_ok=True)
    (output / "report.html").write_text(page, encoding="utf-8")
    (output / "report.json").write_text(json.dumps(figures, indent=2), encoding="utf-8")
    return figures | {"report": str(output / "report.html")}


def _replay_of(settings: Settings, log: ImpressionLog) -> Replay:
    """Set up a replay. Without [modalities], a log that has others than the default ones gets a slot for each."""
    modalities = settings.modalities
    found = log.items.modality.map(normalise_name)
    unknown = sorted(set(found) - set(map(normalise_name, [*modalities, *settings.clicks.ignore_modalities])))
    if unknown and ("modalities" in settings.model_fields_set or not 2 <= found.nunique() <= 64):
        raise InputError(f'The items have the modality "{unknown[0]}". Add it under [modalities].')
    if unknown:
        modalities = {name: Modality(slot=name) for name in sorted(set(found))}
    tokens = sorted(modalities)
    token = found.map({normalise_name(name): number for number, name in enumerate(tokens)}).fillna(-1).to_numpy(int)
    page_size = settings.lab.page_size or settings.quota.page_size
    return Replay(log, token, Policy(tokens, modalities, settings.quota), page_size, settings.clicks.lookback_days)


def _unseen_bundle(feed: Feed, pages: Replay, first: date) -> Bundle:
    settings = feed.settings
    if current := feed.workdir.bundles.current():
        fits = current.facts.kind != "statistical" and current.tokens == pages.policy.tokens
        if fits and not has_seen(current, first, settings.timezone):
            return current
    _log.info("No current bundle with a network stops before %s, so one is trained on this log and not kept.", first)
    cutoff = Cutoff.after(first - DAY, settings.timezone)
    users = pages.clicks.where((pages.clicks.token >= 0) & (pages.clicks.time < epoch_ms(cutoff.instant)))
    users = users.of_users(users.lengths > 0)
    data = TrainingData(lambda rng: [users], pages.policy.tokens, period_of(settings, pages.log, cutoff))
    changes = {"modalities": pages.policy.modalities, "model": settings.model.model_copy(update={"kind": "hstu"})}
    bundle, _ = select_model(data, settings.model_copy(update=changes), {}, Checkpointing())
    return bundle
