"""The lab's bundles. The one of each kind that was stored last is the current one."""

from functools import partial

from pipeline.config import Settings
from pipeline.models.bundle import Bundle
from pipeline.workdir import Workdir


def store(settings: Settings, bundle: Bundle) -> None:
    shelf = Workdir(settings.workdir).lab(bundle.facts.kind)
    shelf.save_bundle(bundle.id, bundle.files())
    shelf.set_current_bundle(bundle.id)


def fetch(settings: Settings, kind: str) -> Bundle | None:
    bundle_id = Workdir(settings.workdir).lab(kind).current_bundle()
    return read(settings, kind, bundle_id) if bundle_id else None


def read(settings: Settings, kind: str, bundle_id: str) -> Bundle:
    return Bundle.read(bundle_id, partial(Workdir(settings.workdir).lab(kind).bundle_file, bundle_id), needs=())
