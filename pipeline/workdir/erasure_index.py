"""Which erasures there are, going by the names of the list's files, and which of them a stamp stands for.

Each erasure is a file that is written once, with a random weight in its name. A **stamp** is the sum of the weights of
some erasures. So it grows with every erasure that lands, in whatever order, and two sets have different stamps.

A **step** is an empty file that says: this stamp is that erasure, and those of the stamp that is less by its weight.
Steps lead from a stamp back to its erasures, and show when one of them is lost.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.records import Record

_ERASURE = re.compile(r"(\d+)-(\d+)-([0-9a-f]{8})\.parquet")
_STEP = re.compile(rf"(\d+)-with-({_ERASURE.pattern})\.step")


class ErasureHeader(Record):
    """All that release 0.2 reads before it trusts the list. Its format makes that release refuse."""

    newest_format = 2

    key: str  # for the hashes of new erasures. Each keeps the key that it used, since first ones may each choose one
    # Release 0.2 kept all its erasures in one file, and its stamps were their instants.
    latest: int = 0
    crc32: int = 0


class Erasure(NamedTuple):
    instant: int  # in epoch ms
    weight: int
    crc32: int
    file: str


@dataclass(frozen=True)
class ErasureIndex:
    header: ErasureHeader
    files: frozenset[str]

    @cached_property
    def erasures(self) -> dict[str, Erasure]:
        """The erasures by their file, without those of release 0.2."""
        named = filter(None, map(_ERASURE.fullmatch, self.files))
        return {name[0]: Erasure(int(name[1]), int(name[2]), int(name[3], 16), name[0]) for name in named}

    @property
    def inherited(self) -> list[Erasure]:
        """Release 0.2's file, if there is one."""
        latest = self.header.latest
        return [Erasure(latest, latest, self.header.crc32, f"{latest}.parquet")] if latest else []

    @cached_property
    def stamp(self) -> int:
        return self.header.latest + sum(erasure.weight for erasure in self.erasures.values())

    def knows(self, stamp: int) -> bool:
        return stamp <= self.header.latest or stamp == self.stamp or stamp in self._steps

    def beyond(self, stamp: int) -> list[Erasure]:
        """The erasures that the stamp does not stand for. One from another list stands for none."""
        if stamp == self.stamp:
            return []
        others = dict(self.erasures)
        while stamp in self._steps:
            stamp -= others.pop(self._steps[stamp]).weight
        return sorted(others.values())

    def steps_to_take(self) -> Iterator[str]:
        """The files, in order, that lead from the highest stamp that has a step to that of all the erasures."""
        stamp = max(self._steps, default=self.header.latest)
        for erasure in self.beyond(stamp):
            stamp += erasure.weight
            yield f"{stamp}-with-{erasure.file}.step"

    def lost(self) -> str | None:
        """A file that must have been there."""
        for stamp, file in self._steps.items():
            if file not in self.erasures:
                return file
            before = stamp - self.erasures[file].weight
            if before != self.header.latest and before not in self._steps:
                return f"{before}-with-*.step"
        return None

    @cached_property
    def _steps(self) -> dict[int, str]:
        return {int(name[1]): name[2] for name in map(_STEP.fullmatch, self.files) if name}
