"""What a reader has answered, for a service's metrics."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from feedquota_client.quota import Quota, Reason, Source


@dataclass(frozen=True)
class Stats:
    """Counts run from the reader's start in this process, and count each user of a batch."""

    lookups: dict[tuple[Source, Reason | None], int]
    stale: int
    pointer_age: float | None  # seconds since Redis last gave a pointer that the reader could use
    breaker: Literal["closed", "open"]  # open while any server's is


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lookups: dict[tuple[Source, Reason | None], int] = defaultdict(int)
        self._stale = 0

    def add(self, quotas: list[Quota]) -> None:
        with self._lock:
            for quota in quotas:
                self._lookups[quota.source, quota.reason] += 1
                self._stale += quota.stale

    def stats(self, pointer_age: float | None, breaker_is_open: bool) -> Stats:
        with self._lock:
            return Stats(dict(self._lookups), self._stale, pointer_age, "open" if breaker_is_open else "closed")
