"""How a quota follows from the pointer and a user's value, as docs/key-format.md specifies."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from feedquota_client import keys
from feedquota_client.arms import Arm
from feedquota_client.context import Context, multiply
from feedquota_client.quota import Quota, Reason, Source
from feedquota_client.rounding import LARGEST_COUNT, WHOLE, Rules, quantise

_NUMBERS = rb"(\d{1,5}(?:,\d{1,5})*)?"
_VALUE = re.compile(rb"([^|]*\|[^|]*)\|%b(?:\||\Z)" % _NUMBERS)
_ARM_AND_COUNTS = re.compile(rb"(\d{1,5})\|%b" % _NUMBERS)
_MOST_KNOWN_PAGES = 4096

Entry = tuple[Arm, Sequence[int], Sequence[int]]  # a user's arm, their counts if those are stored, and their shares


@dataclass(frozen=True)
class Version:
    """The pointer as a reader has it."""

    slots: list[str]
    arms: list[Arm]
    id: str | None = None
    day: str | None = None
    stale_at: int = 0
    experiment: str | None = None
    prefix: bytes = b""
    buckets: int = 1
    # Many users have the same arm and counts, which are checked only once.
    _known_pages: dict[bytes, tuple[Arm, list[int]]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def parse(cls, stored: bytes, names: keys.Keys) -> "Version":
        """Raises ValueError for a pointer from which some lookup could not be answered."""
        try:
            return cls._parse(stored, names)
        except KeyError as error:
            raise ValueError(f"it has no {error}") from None
        except (TypeError, RecursionError):
            raise ValueError("it does not have the shape of a pointer") from None

    @classmethod
    def _parse(cls, stored: bytes, names: keys.Keys) -> "Version":
        pointer = json.loads(stored.decode())
        if type(pointer["format"]) is not int or pointer["format"] != keys.FORMAT:
            raise ValueError(f"its format is not {keys.FORMAT}; upgrade this reader")
        version, copy, day, slots = pointer["version"], pointer["copy"], pointer["day"], pointer["slots"]
        if not isinstance(slots, list) or not all(isinstance(name, str) for name in (version, copy, day, *slots)):
            raise ValueError("its version, copy, day or slots are not text")
        if not slots or len(set(slots)) < len(slots):
            raise ValueError("its slots are missing or repeated")
        stale_at, buckets = pointer["stale_at"], pointer["buckets"]
        if type(stale_at) is not int or type(buckets) is not int or buckets < 1:
            raise ValueError("its stale_at or buckets is out of range")

        arms, experiment = [Arm.parse(arm, len(slots)) for arm in pointer["arms"]], pointer.get("experiment")
        if not (experiment is None or isinstance(experiment, str)):
            raise ValueError("its experiment is not text")
        if not arms or (experiment and not _cover_every_point(arms)):
            raise ValueError("it leaves users without an arm")
        return cls(slots, arms, version, day, stale_at, experiment, names.bucket_prefix(copy), buckets)

    @classmethod
    def of_default(cls, shares: Mapping[str, float], page_size: int) -> "Version":
        """The caller's shares as a version with no users and no rules."""
        weights = list(map(float, shares.values()))
        if not (0 < sum(weights) < math.inf and min(weights) >= 0):
            raise ValueError("default must map slots to shares that are 0 or more, and not all 0")
        if page_size not in range(1, LARGEST_COUNT + 1):
            raise ValueError(f"default_page_size must be from 1 to {LARGEST_COUNT:,}, not {page_size}")
        size = int(page_size)
        rules = Rules(size, [0] * len(weights), [size] * len(weights))
        return cls(list(shares), [Arm(None, (), rules, False, quantise(weights))])

    def quota(
        self,
        user_id: str,
        found: bytes | Reason,
        count: int | None,
        request_id: str | None,
        context: Context | None = None,
    ) -> Quota:
        """From the user's stored value or, given the reason why there is none, from their arm's fallback."""
        reason: Reason | None
        if isinstance(found, bytes):
            entry = self._decode(found)
            reason = None if entry else "bad_value"
        else:
            entry, reason = None, found
        arm, counts, shares = entry or self._fallback(user_id)
        stale = time.time() > self.stale_at
        if not shares:
            return Quota(user_id, {}, {}, "control", reason, stale, self.day, self.id, arm.name)

        if context and (factors := context.factors(arm.multipliers.users if entry else arm.multipliers.fallback)):
            counts, shares = (), multiply(shares, factors)
        rules = arm.rules
        count = rules.page_size if count is None else count
        has_own_draw = arm.sampled and request_id is not None
        if not counts or count != rules.page_size or has_own_draw:
            counts = arm.round(shares, count, arm.draw(user_id, request_id))
        source: Source = "model" if entry else "fallback"
        caps = rules.caps if count == rules.page_size else rules.bounds(count)[1]
        places, fractions = {}, {}
        for number, slot in enumerate(self.slots):
            places[slot] = counts[number]
            fractions[slot] = shares[number] / WHOLE
        return Quota(user_id, places, fractions, source, reason, stale, self.day, self.id, arm.name, 0, caps)

    def _decode(self, value: bytes) -> Entry | None:
        """None for a damaged value."""
        match = _VALUE.match(value)
        if not (match and (page := self._known_pages.get(match[1]) or self._decode_page(match[1]))):
            return None
        arm, counts = page
        shares = _numbers(match[2])
        is_whole = len(shares) == len(counts) and (sum(shares) == WHOLE or not shares)
        return (arm, counts, shares) if is_whole else None

    def _decode_page(self, text: bytes) -> tuple[Arm, list[int]] | None:
        match = _ARM_AND_COUNTS.fullmatch(text)
        if not match or int(match[1]) >= len(self.arms):
            return None
        arm, counts = self.arms[int(match[1])], _numbers(match[2])
        if not arm.allows(counts):
            return None
        if len(self._known_pages) < _MOST_KNOWN_PAGES:
            self._known_pages[text] = arm, counts
        return arm, counts

    def _fallback(self, user_id: str) -> Entry:
        """A new user, or any user while Redis is away, stays in the arm that the publisher would give them."""
        arm = self.arms[0]
        if self.experiment:
            point = keys.point_of(self.experiment, user_id)
            arm = next(arm for arm in self.arms for points in arm.points if point in points)
        return arm, (), arm.fallback


def _numbers(text: bytes | None) -> list[int]:
    return list(map(int, text.split(b","))) if text else []


def _cover_every_point(arms: list[Arm]) -> bool:
    covered = 0
    for points in sorted((points for arm in arms for points in arm.points), key=lambda points: points.start):
        if points.start <= covered:
            covered = max(covered, points.stop)
    return covered >= keys.POINTS
