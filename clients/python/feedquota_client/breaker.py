"""Says when to stop waiting for a server."""

import threading
from time import monotonic

import redis

FAILURES_TO_OPEN = 3


class Breaker:
    def __init__(self) -> None:
        self.cause: redis.RedisError | None = None  # set while the breaker is open
        self._failures = 0
        self._failed_at = 0.0
        self._lock = threading.Lock()

    def note_answer(self) -> None:
        self._failures = 0

    def note_failure(self, error: redis.RedisError, asked_at: float) -> bool:
        """Whether this opened the breaker. Waits that overlap count once: one stall fails every lookup in flight."""
        with self._lock:
            if self.cause or asked_at < self._failed_at:
                return False
            self._failures += 1
            self._failed_at = monotonic()
            if self._failures >= FAILURES_TO_OPEN:
                self.cause = error
            return self.cause is not None

    def close(self) -> None:
        with self._lock:
            self.cause, self._failures = None, 0
