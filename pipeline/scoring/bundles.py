"""Adds, lists and promotes bundles, and checks that one fits the config before it is used."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from pipeline.config import Settings
from pipeline.errors import Damaged, InputError
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle, Facts
from pipeline.quota.context import Context
from pipeline.records import Json
from pipeline.workdir.bundles import BundleRegistry
from pipeline.workdir.folder import Folder

_log = logging.getLogger(__name__)


def require_bundle(feed: Feed, bundle_id: str | None) -> Bundle:
    """Read a bundle that fits the config. The id is None in a workdir without a model, which is an error."""
    if bundle_id is None:
        raise InputError(
            f"{feed.settings.workdir} has no model yet. Run `feedquota train` or `feedquota models import`."
        )
    return _require_fit(feed.settings, feed.workdir.bundles.read(bundle_id))


def current_bundle(feed: Feed) -> Bundle:
    return require_bundle(feed, feed.workdir.bundles.current_id())


def contexts_of(facts: Facts) -> list[Context]:
    return [Context(**context) for context in facts.context or ()]


def add_bundle(feed: Feed, bundle: Bundle) -> Json:
    """Store a bundle and return its summary. The first bundle becomes the current one."""
    bundles = feed.workdir.bundles
    bundles.save(bundle)
    if bundles.current_id() is None:
        bundles.set_current(bundle.id)
    return _summary(bundles, bundle.id, bundles.current_id())


def import_bundle(feed: Feed, location: str | Path) -> Json:
    from pipeline.scoring.predictors import load_predictor

    folder = Folder(str(location))
    bundle = Bundle.read(str(location), lambda name: folder.read(name) if folder.has(name) else None)
    for head in ("day", "next_click"):
        load_predictor(bundle, head)  # fail now rather than in tonight's round
    return add_bundle(feed, _require_fit(feed.settings, bundle))


def promote(feed: Feed, bundle_id: str) -> Json:
    require_bundle(feed, bundle_id)
    if experiment := feed.workdir.ledger.experiment().name:
        _log.warning("Warning: this also changes every arm of %s that names no bundle.", experiment)
    feed.workdir.bundles.set_current(bundle_id)
    return _summary(feed.workdir.bundles, bundle_id, bundle_id)


def list_bundles(feed: Feed) -> list[Json]:
    """Each bundle's summary. Damage is only a warning, since this list is the way out of it."""
    bundles = feed.workdir.bundles
    current = None
    rows = []
    with _warning_of_damage():
        current = bundles.current_id()
    for bundle_id in bundles.ids():
        with _warning_of_damage():
            rows.append(_summary(bundles, bundle_id, current))
    return rows


@contextmanager
def _warning_of_damage() -> Iterator[None]:
    try:
        yield
    except Damaged as damage:
        _log.warning("Warning: %s", damage)


def _summary(bundles: BundleRegistry, bundle_id: str, current: str | None) -> Json:
    facts = bundles.facts(bundle_id)
    return {
        "id": bundle_id,
        "current": bundle_id == current,
        "kind": facts.kind,
        "preset": facts.preset,
        "tokens": facts.tokens,
        "timezone": facts.timezone,
        "trained_from": facts.trained_from,
        "trained_through": facts.trained_through,
        "validation_loss": facts.metrics.get("validation_loss"),
        "trend": asdict(facts.trend) if facts.trend else None,
        "context": [context.name for context in contexts_of(facts)],
    }


def _require_fit(settings: Settings, bundle: Bundle) -> Bundle:
    """Refuse a bundle that feeds fewer than two slots. It may lack some tokens, as while a modality is being added."""
    fed = {modality.slot for token, modality in settings.modalities.items() if token in bundle.tokens} - {""}
    if len(fed) < 2:
        raise InputError(
            f"Bundle {bundle.id} knows the tokens {', '.join(bundle.tokens)}, but [modalities] has "
            f"{', '.join(settings.tokens)}. Train a bundle with this config, and promote it."
        )
    for slot in sorted(set(settings.slots) - fed):
        _log.warning("Bundle %s knows no token of the slot %s, which gets only its floor.", bundle.id, slot)
    return bundle
