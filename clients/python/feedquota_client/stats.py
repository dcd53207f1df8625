"""What a reader has answered, for a service's metrics."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from feedquota_client.context import Context
from feedquota_client.quota import Quota, Reason, Source


@dataclass(frozen=True)
class Stats:
    """Counts run from the reader's start in this process, and count each user of a batch."""

    lookups: dict[tuple[Source, Reason | None], int]
    stale: int
    pointer_age: float | None  # seconds since Redis last gave a pointer that the reader could use
    breaker: Literal["closed", "open"]  # open while any server's is
    with_context: int = 0  # quotas to which some of the context applied
    unknown_context: int = 0  # quotas for which some of it had no multipliers


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lookups: dict[tuple[Source, Reason | None], int] = defaultdict(int)
        self._stale = self._with_context = self._unknown_context = 0

    def add(self, quotas: list[Quota], context: Context | None) -> None:
        with self._lock:
            for quota in quotas:
                self._lookups[quota.source, quota.reason] += 1
                self._stale += quota.stale
            if context:
                self._with_context += context.applied
                self._unknown_context += context.unknown

    def stats(self, pointer_age: float | None, breaker_is_open: bool) -> Stats:
        breaker: Literal["closed", "open"] = "open" if breaker_is_open else "closed"
        with self._lock:
            lookups = dict(self._lookups)
            return Stats(lookups, self._stale, pointer_age, breaker, self._with_context, self._unknown_context)
