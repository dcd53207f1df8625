"""The last pointer that a reader could use."""

import math
from collections.abc import Iterable
from time import monotonic

from feedquota_client import keys
from feedquota_client.logs import warn
from feedquota_client.steps import request
from feedquota_client.version import Version


class PointerCache:
    def __init__(self, namespace: str, default_slots: Iterable[str]) -> None:
        self._default_slots = set(default_slots)
        self._keys = keys.Keys(namespace)
        self.request = request("GET", self._keys.control("pointer"))
        self.version: Version | None = None
        self._stored = b""
        self._confirmed_at = self._answered_at = -math.inf

    @property
    def age(self) -> float | None:
        return monotonic() - self._confirmed_at if self.version else None

    @property
    def is_due(self) -> bool:
        return monotonic() - self._answered_at >= keys.POINTER_CACHE_SECONDS

    def accept(self, stored: bytes | None, asked_at: float) -> None:
        """Take Redis's answer, unless one to a later question has overtaken it."""
        if asked_at < self._answered_at:
            return
        self._answered_at = asked_at
        if stored is None:
            warn("Nothing is live in the namespace %r of this database", self._keys.namespace, about=self._keys)
            return
        try:
            if self.version is None or stored != self._stored:
                self.version, self._stored = Version.parse(stored, self._keys), stored
                self._report_unknown_defaults(self.version.slots)
            self._confirmed_at = asked_at
        except ValueError as error:
            warn("Ignoring the pointer of the namespace %r: %s", self._keys.namespace, error, about=self._keys)

    def _report_unknown_defaults(self, slots: list[str]) -> None:
        """Now, or the mistake would show only once Redis is away when a reader starts."""
        if unknown := sorted(map(str, self._default_slots.difference(slots))):
            warn("default names %s, but the slots are %s", unknown, slots, about=self._keys)
