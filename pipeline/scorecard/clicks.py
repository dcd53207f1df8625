"""The histories and the contexts of the users who clicked on a day."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import date, datetime
from functools import partial

from pyspark.sql import DataFrame

from pipeline.artefacts.manifests import Sequences
from pipeline.cutoff import DAY, Cutoff, days_between, epoch_ms
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.logs.log import reading_of
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.quota.context import Context
from pipeline.sequences.window import accept, take_survey
from pipeline.spark import query
from pipeline.training.context_clicks import ContextClicks, read_context_clicks, read_for_judging
from pipeline.training.data import HistoryFiles
from pipeline.training.histories import LONGEST_HISTORY, in_files

MOST_USERS = 300_000


class NothingToScore(InputError):
    """Nothing was served on the day, or nobody clicked."""


class ActiveUsers:
    """Those who clicked on the day that `cutoff` ends."""

    def __init__(self, feed: Feed, cutoff: Cutoff, earliest: datetime) -> None:
        self._feed, self._cutoff = feed, cutoff
        first_day = Cutoff(earliest, cutoff.zone).window(feed.settings.clicks.lookback_days)[0]
        self._base = _find_base(feed, first_day, earliest)
        days = days_between(self._base.day + DAY if self._base else first_day, cutoff.day)
        self._survey = survey = take_survey(feed, cutoff, days=len(days))
        if survey.clicks or survey.rejects:
            accept(feed, survey)
        if not survey.days[cutoff.day].clicks:
            raise NothingToScore(f"{survey.log.name} has no clicks on {cutoff.day}. Rerun once they have arrived.")

    def histories(self) -> AbstractContextManager[HistoryFiles]:
        """Up to the cutoff, with all that a round from `earliest` on could have known."""
        survey, base, cutoff = self._survey, self._base, self._cutoff

        def collect() -> DataFrame:
            later = survey.latest_clicks(survey.log.days[0], LONGEST_HISTORY)
            earlier = survey.log.spark.read.parquet(self._feed.artefacts.data.uri(base)) if base else later.limit(0)
            start = epoch_ms(cutoff.start_of(cutoff.day))
            return query("active_histories", {"earlier": earlier, "later": later}, start=start, size=MOST_USERS)

        return in_files(self._feed, survey, collect, min(survey.days[cutoff.day].clicks, MOST_USERS) * SEQUENCE_LENGTH)

    def clicks_in_context(self, users: list[str], contexts: Iterable[Context], edges: list[int]) -> ContextClicks:
        """Those users' clicks of the day, in the periods between the `edges`."""
        feed, survey, day = self._feed, self._survey, self._cutoff.day
        read = partial(read_context_clicks, feed, survey, [day], survey.durations(day), edges=edges, users=users)
        return read_for_judging(read, contexts, feed.settings)


def _find_base(feed: Feed, first_day: date, latest: datetime) -> Sequences | None:
    """The latest snapshot to start from. Of several at a cutoff, the first built: the others know late clicks."""
    settings, artefacts = feed.settings, feed.artefacts
    reading = reading_of(settings.clicks, settings)
    fitting = (
        snapshot
        for snapshot in artefacts.manifests(Sequences)
        if snapshot.ends_day and snapshot.reading == reading and first_day <= snapshot.day and snapshot.cutoff <= latest
    )
    base = max(fitting, key=lambda snapshot: (snapshot.cutoff, -snapshot.finished), default=None)
    return artefacts.load_if_valid(Sequences, base.name) if base else None
