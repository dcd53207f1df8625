"""The workdir's bundles, and which of them is current."""

import logging
from functools import partial
from pathlib import Path

from pipeline.config import Settings
from pipeline.errors import InputError
from pipeline.models.bundle import Bundle, read_facts
from pipeline.workdir import Json, Workdir

_log = logging.getLogger(__name__)


def read_bundle(settings: Settings, bundle_id: str) -> Bundle:
    return Bundle.read(bundle_id, partial(Workdir(settings.workdir).bundle_file, bundle_id))


def current_bundle(settings: Settings) -> Bundle:
    bundle_id = Workdir(settings.workdir).current_bundle()
    if bundle_id is None:
        raise InputError(f"{settings.workdir} has no model yet. Run `feedquota train` or `feedquota models import`.")
    return fitting_bundle(settings, bundle_id)


def fitting_bundle(settings: Settings, bundle_id: str) -> Bundle:
    return _fitting(settings, read_bundle(settings, bundle_id))


def add_bundle(settings: Settings, bundle: Bundle) -> Json:
    """The first bundle becomes the current one."""
    workdir = Workdir(settings.workdir)
    workdir.save_bundle(bundle.id, bundle.files())
    if workdir.current_bundle() is None:
        workdir.set_current_bundle(bundle.id)
    return _summary(workdir, bundle.id)


def import_bundle(settings: Settings, folder: Path) -> Json:
    from pipeline.scoring.predictors import load_predictor

    bundle = Bundle.read(str(folder), lambda file: (folder / file).read_bytes() if (folder / file).is_file() else None)
    load_predictor(bundle)  # fail now rather than in tonight's round
    return add_bundle(settings, _fitting(settings, bundle))


def promote(settings: Settings, bundle_id: str) -> Json:
    workdir = Workdir(settings.workdir)
    fitting_bundle(settings, bundle_id)
    if experiment := workdir.experiment():
        _log.warning("Warning: this also changes every arm of %s that names no bundle.", experiment["name"])
    workdir.set_current_bundle(bundle_id)
    return _summary(workdir, bundle_id)


def list_bundles(settings: Settings) -> list[Json]:
    workdir = Workdir(settings.workdir)
    return [_summary(workdir, bundle_id) for bundle_id in workdir.bundle_ids()]


def _summary(workdir: Workdir, bundle_id: str) -> Json:
    facts = read_facts(bundle_id, partial(workdir.bundle_file, bundle_id))
    return {
        "id": bundle_id,
        "current": bundle_id == workdir.current_bundle(),
        "kind": facts.kind,
        "preset": facts.preset,
        "tokens": facts.tokens,
        "timezone": facts.timezone,
        "trained_from": facts.trained_from,
        "trained_through": facts.trained_through,
        "validation_loss": facts.metrics.get("validation_loss"),
    }


def _fitting(settings: Settings, bundle: Bundle) -> Bundle:
    """A bundle may lack some tokens, as it does while a modality is being added, but must feed at least two slots."""
    fed = {modality.slot for token, modality in settings.modalities.items() if token in bundle.tokens} - {""}
    if len(fed) < 2:
        raise InputError(
            f"Bundle {bundle.id} knows the tokens {', '.join(bundle.tokens)}, but [modalities] has "
            f"{', '.join(settings.tokens)}. Train a bundle with this config, and promote it."
        )
    for slot in sorted(set(settings.slots) - fed):
        _log.warning("Bundle %s knows no token of the slot %s, which gets only its floor.", bundle.id, slot)
    return bundle
