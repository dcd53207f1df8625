"""An impression log in memory, in one shape whatever its format."""

import re
import unicodedata
from dataclasses import dataclass, field
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from pipeline.cutoff import Cutoff, end_of_day, epoch_ms
from pipeline.errors import InputError
from pipeline.models.days import date_of, local_days
from pipeline.models.histories import Histories, joined_ranges, offsets_of
from pipeline.workdir.erasures import Erased

NEVER = np.iinfo(np.int64).max  # the publish time of an item that has none and was never shown


@dataclass(frozen=True)
class Tables:
    """What a format's reader gives. Times are epoch milliseconds."""

    shown: pd.DataFrame  # user_id, list_id (null for the user's day), item_id, time, clicked, duration
    items: pd.DataFrame  # item_id, modality, text, published (null if unknown)
    profiles: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["user_id"]))
    # Clicks from before a user's first list, oldest first, with no times
    earlier: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["user_id", "item_id"]))

    def without(self, erased: Erased) -> "Tables":
        """The tables without all that is known of each erased user from before their erasure."""
        if not len(erased):
            return self

        def erased_at(table: pd.DataFrame) -> np.ndarray:
            places, user_ids = pd.factorize(table.user_id)
            return erased.instants_of(user_ids)[places]

        shown_until = erased_at(self.shown)
        shown = self.shown[(shown_until == 0) | (self.shown.time >= shown_until)]
        profiles, earlier = (table[erased_at(table) == 0] for table in (self.profiles, self.earlier))
        return Tables(shown, self.items, profiles, earlier)


class TimeIndex:
    """An index over events that are sorted by owner, then by time."""

    def __init__(self, owner: np.ndarray, time: np.ndarray) -> None:
        self._times, rank = np.unique(time, return_inverse=True)
        self._keys = owner * (len(self._times) + 1) + rank

    def first_from(self, owner: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Where each owner's events that are strictly before `time` end."""
        return np.searchsorted(self._keys, owner * (len(self._times) + 1) + np.searchsorted(self._times, time))


class ImpressionLog:
    """Users, items and lists are numbered. List l shows the rows from offsets[l] up to offsets[l + 1]."""

    def __init__(self, tables: Tables, zone: ZoneInfo) -> None:
        if tables.shown.empty:
            raise InputError("The impression log has no usable rows. Check lab.path and lab.impressions.")
        items = tables.items.drop_duplicates("item_id", keep="last").sort_values("item_id", ignore_index=True)
        item_ids, user_ids = pd.Index(items.item_id), pd.Index(np.sort(tables.shown.user_id.unique()))

        def numbered(table: pd.DataFrame) -> pd.DataFrame:
            return table.assign(user=user_ids.get_indexer(table.user_id), item=item_ids.get_indexer(table.item_id))

        shown = numbered(tables.shown)
        shown["day"] = local_days(shown.time.to_numpy(), zone)
        shown["list"] = shown.groupby(["user", shown.list_id.fillna(shown.day.astype(str))]).ngroup()
        lists = shown.groupby("list").agg(user=("user", "first"), start=("time", "min"), end=("time", "max"))
        # Logs often keep the order of the old ranker, or clicks first. A hash tells nothing.
        shown["place"] = pd.util.hash_pandas_object(shown[["user_id", "item_id"]], index=False)
        rows = shown.groupby(["list", "place", "item"], as_index=False).clicked.any()
        clicks = _clicks(shown, numbered(tables.earlier), zone)

        first_shown = shown.groupby("item").time.min().reindex(items.index, fill_value=NEVER)
        published = items.published.astype("Int64").fillna(0)
        items["published"] = np.where(items.published.isna(), first_shown, published).astype(np.int64)
        items["words"] = [_words(text) for text in items.pop("text").fillna("")]
        profiles = tables.profiles.drop_duplicates("user_id", keep="last").set_index("user_id").reindex(user_ids)
        click_offsets = offsets_of(np.bincount(clicks.user, minlength=len(user_ids)))
        click_columns = clicks.item.to_numpy(int), clicks.time.to_numpy(int), clicks.duration.to_numpy(float)

        self.zone = zone
        self.items = items  # item_id, modality, words, published
        self.published = items.published.to_numpy()
        self.profiles = profiles  # a row for each user, indexed by their id
        self.user = lists.user.to_numpy()  # (lists,)
        self.start = lists.start.to_numpy()  # (lists,) nothing from this time on may help to rank the list
        self.end = lists.end.to_numpy()
        self.sizes = np.bincount(rows.list)
        self.offsets = offsets_of(self.sizes)
        self.item = rows.item.to_numpy()  # (rows,)
        self.clicked = rows.clicked.to_numpy()
        self.click_counts = np.diff(offsets_of(self.clicked)[self.offsets])
        self.clicks = Histories(click_offsets, *click_columns)  # with items as the tokens
        self.timed = clicks.timed.to_numpy(bool)  # (clicks,) false where the time is only a stand-in
        self._click_index = TimeIndex(self.clicks.user, self.clicks.time)

    def rows_of(self, lists: np.ndarray) -> np.ndarray:
        return joined_ranges(self.offsets[lists], self.sizes[lists])

    def lists_between(self, first: date, cutoff: Cutoff) -> np.ndarray:
        """The lists that lie wholly between the start of `first` and the cutoff."""
        return np.flatnonzero((self.start >= epoch_ms(cutoff.start_of(first))) & (self.end < epoch_ms(cutoff.instant)))

    def days_with_clicks(self, cutoff: Cutoff) -> list[date]:
        starts = self.start[(self.click_counts > 0) & (self.end < epoch_ms(cutoff.instant))]
        return [date_of(day) for day in np.unique(local_days(starts, self.zone)).tolist()]

    def clicks_before(self, lists: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Where in `self.clicks` the clicks of each list's user before `time` end."""
        return self._click_index.first_from(self.user[lists], time)


def day_start(days: np.ndarray, zone: ZoneInfo) -> np.ndarray:
    """The first epoch millisecond of each day number."""
    distinct, which = np.unique(days, return_inverse=True)
    return np.array([epoch_ms(end_of_day(date_of(day - 1), zone)) for day in distinct.tolist()], int)[which]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).lower())


def _clicks(shown: pd.DataFrame, earlier: pd.DataFrame, zone: ZoneInfo) -> pd.DataFrame:
    """All clicks, by user. Those without a time are placed, in order, just before the day of the user's first list."""
    timed = shown[shown.clicked].sort_values(["user", "time", "place", "duration"])
    timed = timed.drop_duplicates(["user", "time", "item"]).assign(timed=True)
    earlier = earlier[(earlier.user >= 0) & (earlier.item >= 0)]
    if earlier.empty:
        return timed
    midnight = day_start(shown.groupby("user").day.min().to_numpy()[earlier.user], zone)
    seconds_before = earlier.groupby("user").cumcount(ascending=False) + 1
    earlier = earlier.assign(time=midnight - 1000 * seconds_before, timed=False)
    return pd.concat([earlier, timed]).sort_values("user", kind="stable")
