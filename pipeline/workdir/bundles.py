"""The stored bundles, and which of them is current."""

from functools import partial

from pipeline.models.bundle import FACTS, PREDICTOR_FACTS, Bundle, Facts, read_facts
from pipeline.records import Record
from pipeline.workdir.folder import Folder, is_plain_name


class _Current(Record):
    bundle: str | None


class Shelf:
    def __init__(self, folder: Folder, needs: tuple[str, ...] = PREDICTOR_FACTS) -> None:
        self._folder, self._needs = folder, needs

    def ids(self) -> list[str]:
        return [name for name in self._folder.names("bundles") if self._file(name, FACTS)]

    def read(self, bundle_id: str) -> Bundle:
        return Bundle.read(bundle_id, partial(self._file, bundle_id), self._needs)

    def facts(self, bundle_id: str) -> Facts:
        return read_facts(bundle_id, partial(self._file, bundle_id))

    def save(self, bundle: Bundle) -> None:
        """Files are written in order, so the last one marks the bundle as whole."""
        bundle_id = bundle.id
        for file, content in bundle.files().items():
            self._folder.write(f"bundles/{bundle_id}/{file}", content)

    def current_id(self) -> str | None:
        current = self._folder.read_record("served/bundle.json", _Current)
        return current.bundle if current else None

    def current(self) -> Bundle | None:
        bundle_id = self.current_id()
        return self.read(bundle_id) if bundle_id else None

    def set_current(self, bundle_id: str | None) -> None:
        self._folder.write_record("served/bundle.json", _Current(bundle=bundle_id))

    def _file(self, bundle_id: str, file: str) -> bytes | None:
        return self._folder.read(f"bundles/{bundle_id}/{file}") if is_plain_name(bundle_id) else None
