"""How a log differs from the one that an earlier snapshot was made from, and which of its rows say so.

- A click from after that snapshot's cutoff is **fresh**, and is just read.
- A day that has only gained files with earlier clicks is read again for the users in those files, who are **late**.
- After any other change a day is **corrected**, and the changed days are read again for everybody.
"""

from datetime import date
from functools import cached_property, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.cutoff import DAY, epoch_ms
from pipeline.logs.survey import Arrival, Survey
from pipeline.spark import few
from pipeline.workdir.manifests import Sequences


class Changes:
    def __init__(self, survey: Survey, base: Sequences) -> None:
        self._survey, self._log = survey, survey.log
        known = {when: day for when, day in survey.days.items() if when <= base.day}
        added = {when: day.added_since(base.fingerprints[str(when)]) for when, day in known.items()}
        self.has_corrections = None in added.values()
        self._new_days = [when for when in survey.days if when not in known]
        # A fresh click can change which of a robot's earlier ones count.
        can_append = not (self.has_corrections or known[base.day].by_robots)
        self._fresh_from = epoch_ms(base.cutoff if can_append else self._log.cutoff.start_of(base.day + DAY))
        self._fresh = (added[base.day] or []) if can_append and not base.ends_day else []
        late = {when: [one for one in added[when] or () if one.earliest < self._fresh_from] for when in known}
        self._late = [arrival for arrivals in late.values() for arrival in arrivals]
        self.changed_days = [when for when in known if late[when] or added[when] is None]
        self.days = sorted({*self.changed_days, *self._new_days, *([base.day] if self._fresh else [])})

    @property
    def spare_work(self) -> bool:
        """If every click has to be read again, the snapshot is of no use."""
        return not self.has_corrections or self._clicks_on(self.days) < self._survey.clicks

    @property
    def changed_span(self) -> tuple[int, int]:
        """In epoch ms, from the start of the changed days to their end or the first fresh click."""
        if not self.changed_days:
            return 0, 0
        start, end = (self._log.cutoff.start_of(day) for day in (self.changed_days[0], self.changed_days[-1] + DAY))
        return epoch_ms(start), min(epoch_ms(end), self._fresh_from)

    @cached_property
    def rows(self) -> DataFrame:
        """All that have to be read."""
        if self._late_users is None:
            return self._for_everybody
        again = self._survey.rows_on(self.changed_days).where(F.col("time") < self._fresh_from)
        return self._for_everybody.unionByName(again.join(self._late_users, "user_id", "semi"))

    @cached_property
    def users(self) -> DataFrame:
        """Of those rows."""
        tables = filter(None, (self._for_everybody.select("user_id"), self._late_users))
        at_most = self._clicks_on(self._whole_days) + sum(one.clicks for one in self._fresh + self._late)
        return few(reduce(DataFrame.union, tables).distinct(), at_most)

    @property
    def _whole_days(self) -> list[date]:
        return self._new_days + (self.changed_days if self.has_corrections else [])

    @cached_property
    def _for_everybody(self) -> DataFrame:
        if self._fresh:  # so the snapshot is from earlier on the cutoff's own day, and no day is new
            return self._rows_of(self._fresh).where(F.col("time") >= self._fresh_from)
        return self._survey.rows_on(self._whole_days)

    @cached_property
    def _late_users(self) -> DataFrame | None:
        if self.has_corrections or not self._late:
            return None
        is_late = self._log.is_on(self.changed_days) & (F.col("time") < self._fresh_from)
        users = self._rows_of(self._late).where(is_late).select("user_id").distinct()
        return few(users, sum(arrival.clicks for arrival in self._late))

    def _rows_of(self, arrivals: list[Arrival]) -> DataFrame:
        marks = frozenset(mark for arrival in arrivals for mark in arrival.piece.marks)
        return self._log.rows({arrival.partition for arrival in arrivals}, marks)

    def _clicks_on(self, days: list[date]) -> int:
        return sum(self._survey.days[day].clicks for day in days)
