"""The stored bundles, and which of them is current."""

import hashlib
import re
from functools import partial

from pipeline.errors import Damaged
from pipeline.models.bundle import FACTS, PREDICTOR_FACTS, WEIGHTS, Bundle, Facts, read_facts
from pipeline.records import Record
from pipeline.workdir.folder import Folder, is_plain_name

_CURRENT = "served/bundle.json"


class _Current(Record):
    bundle: str | None


class BundleRegistry:
    def __init__(self, folder: Folder, needs: tuple[str, ...] = PREDICTOR_FACTS) -> None:
        self._folder, self._needs = folder, needs

    def ids(self) -> list[str]:
        return [name for name in self._folder.names("bundles") if self._folder.has(f"bundles/{name}/{FACTS}")]

    def read(self, bundle_id: str) -> Bundle:
        return Bundle.read(self._folder.place(f"bundles/{bundle_id}"), partial(self._file, bundle_id), self._needs)

    def facts(self, bundle_id: str) -> Facts:
        return read_facts(self._folder.place(f"bundles/{bundle_id}"), partial(self._file, bundle_id))

    def save(self, bundle: Bundle) -> None:
        """Write its files in order, so that the last one marks the bundle as whole."""
        if not (self._folder.has(_CURRENT) or self.ids()):
            self.set_current(None)  # so that bundles without this record always mean that it was lost
        bundle_id = bundle.id
        for file, content in bundle.files().items():
            self._folder.write(f"bundles/{bundle_id}/{file}", content)

    def current_id(self) -> str | None:
        way_out = "Restore it, or choose from `feedquota models list` with `feedquota models promote ID`."
        if self._needs != PREDICTOR_FACTS:
            way_out = f"Restore it, or remove {self._folder.location} to start afresh."
        current = self._folder.read_record(_CURRENT, _Current, way_out)
        if current is None and self.ids():
            raise Damaged(f"{self._folder.place(_CURRENT)} is missing", way_out)
        return current.bundle if current else None

    def current(self) -> Bundle | None:
        bundle_id = self.current_id()
        return self.read(bundle_id) if bundle_id else None

    def set_current(self, bundle_id: str | None) -> None:
        self._folder.write_record(_CURRENT, _Current(bundle=bundle_id))

    def _file(self, bundle_id: str, file: str) -> bytes | None:
        relative = f"bundles/{bundle_id}/{file}"
        content = self._folder.read(relative) if is_plain_name(bundle_id) else None
        # An id ends with the checksum of the facts, and they hold that of the weights.
        checksum = re.search(r"-([0-9a-f]{8})$", bundle_id) if file != WEIGHTS else None
        if content is not None and checksum and not hashlib.sha256(content).hexdigest().startswith(checksum[1]):
            fault = f"{self._folder.place(relative)} does not match the bundle's id"
            raise Damaged(fault, "Restore it, or import or train the bundle again.")
        return content
