"""Trains and evaluates the item rankers."""

import logging
from collections.abc import Sequence
from datetime import date

from pipeline import spark
from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.evaluation.evaluate import cutoff_of_test, refuse_seen
from pipeline.feed import Feed
from pipeline.lab.impressions.log import ImpressionLog, Tables
from pipeline.lab.impressions.mind import read_mind
from pipeline.lab.impressions.table import TableReader
from pipeline.lab.rankers.neural import MODELS, NeuralRanker, train_ranker
from pipeline.lab.rankers.popularity import Popularity
from pipeline.lab.rankers.results import BASELINE, Ranker, ranker_results
from pipeline.lab.report import html_report
from pipeline.records import Json
from pipeline.training.data import TrainingPeriod

_log = logging.getLogger(__name__)


def read_log(feed: Feed) -> ImpressionLog:
    tables = _read_tables(feed.settings).without(feed.workdir.erasures.after(0))
    return ImpressionLog(tables, feed.settings.timezone)


def _read_tables(settings: Settings) -> Tables:
    lab = settings.lab
    zone = settings.clicks.timezone or settings.timezone
    folder = lab.path or settings.clicks.path or ""
    if not folder and (
        lab.format == "mind" or not (lab.impressions.table and (lab.items.table or settings.items.source))
    ):
        raise InputError("The config names no impression log. Set lab.path.")
    if lab.format == "mind":
        return read_mind(folder, zone, settings.clicks.max_bad_share)
    with spark.explain_spark_errors("read the impression log"):
        hive = any(
            source.table for source in (lab.impressions, lab.items, lab.profiles, settings.items, settings.users)
        )
        session = spark.session(settings.spark, settings.timezone, hive=hive)
        return TableReader(session, folder, settings.clicks, zone.key).read(settings)


def period_of(settings: Settings, log: ImpressionLog, cutoff: Cutoff) -> TrainingPeriod:
    days = log.days_with_clicks(cutoff)
    return TrainingPeriod.split(days, cutoff, settings.training.validation_days, settings.clicks.lookback_days)


def train(feed: Feed, cutoff: Cutoff, kinds: Sequence[str]) -> list[Json]:
    settings = feed.settings
    log = read_log(feed)
    trained = []
    for kind in kinds or MODELS:
        bundle = train_ranker(kind, log, period_of(settings, log, cutoff), settings.training)
        feed.workdir.lab(kind).save(bundle)
        feed.workdir.lab(kind).set_current(bundle.id)
        trained.append({"ranker": kind, "id": bundle.id, "validation_auc": bundle.facts.metrics["validation_auc"]})
    return trained


class RankerTrial:
    """The lists of the test days, and every ranker that is ready for them."""

    def __init__(self, feed: Feed, first: date, last: date) -> None:
        settings = feed.settings
        cutoff = cutoff_of_test(settings, first, last)
        bundles = {kind: bundle for kind in MODELS if (bundle := feed.workdir.lab(kind).current())}
        refuse_seen(bundles.values(), first, settings.timezone)
        if missing := [kind for kind in MODELS if kind not in bundles]:
            _log.info("Not trained yet: %s. See `feedquota lab ranker train`.", ", ".join(missing))
        self.log = read_log(feed)
        self.lists = self.log.lists_between(first, cutoff)
        if not len(self.lists):
            raise InputError(f"The impression log has no list from {first} to {last}. Check the days and the timezone.")
        self.rankers: dict[str, Ranker] = {BASELINE: Popularity(self.log, settings.lab.half_life)}
        self.rankers |= {kind: NeuralRanker.load(bundle, self.log) for kind, bundle in bundles.items()}
        self.favourite = max(bundles, key=lambda kind: bundles[kind].facts.metrics["validation_auc"], default=BASELINE)
        self._days = {"from": str(first), "to": str(last)}

    def figures(self) -> Json:
        return self._days | ranker_results(self.log, self.rankers, self.lists)


def evaluate(feed: Feed, first: date, last: date) -> Json:
    figures = RankerTrial(feed, first, last).figures()
    return figures | {"report": feed.workdir.reports.save_page(f"rankers_{first}_{last}", html_report(figures))}
