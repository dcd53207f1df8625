"""How a log differs from the one that an earlier snapshot was made from, and which of its rows say so.

- A click from after that snapshot's cutoff is simply read.
- So is a **late** one, from before it, if its day has only gained files. But rows without an item are numbered, and a
  robot's are cut. So if a late day has either, the late days are read again for the users who have late clicks.
- After any other change a day is **corrected**, and the changed days are read again for everybody.
"""

from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.artefacts.manifests import Sequences
from pipeline.cutoff import DAY, epoch_ms
from pipeline.sequences.survey import Survey
from pipeline.spark import broadcast_if_small


class Changes:
    def __init__(self, survey: Survey, base: Sequences) -> None:
        self._survey, self._log = survey, survey.log
        added = survey.added_since(base)
        known = {when: survey.days[when] for when in added}
        self.has_corrections = None in added.values()
        # A later click can change which of a robot's earlier ones count.
        can_append = not (self.has_corrections or known[base.day].has_busy_user)
        self._late_until = epoch_ms(base.cutoff if can_append else self._log.cutoff.start_of(base.day + DAY))
        late = {when: [one for one in added[when] or () if one.earliest < self._late_until] for when in known}
        self._late = [arrival for arrivals in late.values() for arrival in arrivals]
        self._changed_days = [when for when in known if late[when] or added[when] is None]
        can_insert = not self.has_corrections and all(known[when].dedupes_by_hash for when in self._changed_days)
        self.days_read_again = [] if can_insert else self._changed_days
        added |= {when: day.arrivals for when, day in survey.days.items() if when not in known}
        self._added = [arrival for arrivals in added.values() for arrival in arrivals or ()]
        self.days = [when for when, arrivals in added.items() if arrivals != []]

    @property
    def is_cheaper_than_rebuild(self) -> bool:
        """False if every click has to be read again, so that the snapshot is of no use."""
        return not self.has_corrections or self._survey.count_on(self.days) < self._survey.clicks

    @property
    def changed_span(self) -> tuple[int, int]:
        """The span around all the late and corrected clicks, in epoch ms."""
        if not (days := self._changed_days):
            return 0, 0
        start, end = self._log.cutoff.span_ms(days[0], days[-1])
        return start, min(end, self._late_until)

    @cached_property
    def rows(self) -> DataFrame:
        """All the rows that have to be read."""
        if self.has_corrections or not self.days_read_again:
            return self._rows_of_anybody
        is_late = F.col("time") < self._late_until
        users = self._rows_of_anybody.where(is_late).select("user_id").distinct()
        again = self._survey.rows_on(self.days_read_again).where(is_late)
        again = again.join(broadcast_if_small(users, sum(arrival.clicks for arrival in self._late)), "user_id", "semi")
        return self._rows_of_anybody.where(~is_late).unionByName(again)

    @property
    def count(self) -> int:
        """The number of rows that are read whoever they belong to."""
        return self._survey.count_on(self.days) if self.has_corrections else sum(one.clicks for one in self._added)

    @cached_property
    def _rows_of_anybody(self) -> DataFrame:
        if self.has_corrections:
            return self._survey.rows_on(self.days)
        marks = frozenset(mark for arrival in self._added for mark in arrival.piece.marks)
        return self._log.rows({arrival.partition for arrival in self._added}, marks).where(self._log.is_on(self.days))
