"""Sums users' days for each point, in Spark. Nothing that reaches the driver grows with the number of users."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from feedquota_client.keys import POINTS
from pipeline.config import Settings
from pipeline.experiments.caps import CAPPED
from pipeline.experiments.totals import Sums
from pipeline.experiments.user_days import UserDays
from pipeline.quota.context import FEWEST_USERS, LONGEST_VALUE
from pipeline.spark import query, to_arrow

ARRIVALS = "arrivals"  # users, on their first day with a click since the start
MOST_VALUES = 8  # of one context


class ContextValue(NamedTuple):
    context: str
    value: str
    users: int  # who have clicked there since the start


@dataclass(frozen=True)
class PeriodSums:
    """The rows of each are the periods, of which the first is the pre-period."""

    new: Sums
    returning: Sums
    taken: Sums  # by the caps
    slots: dict[str, Sums]
    contexts: dict[ContextValue, Sums]


def sum_by_day(users: UserDays, days: int, metrics: Iterable[str]) -> Sums:
    alike = users.table.withColumns({"step": F.col("day"), "is_new": F.lit(False)})
    return _by_point(to_arrow(query("point_totals", {"user_days": alike})), "step", days, metrics)


def sum_by_period(users: UserDays, periods: int, metrics: list[str], settings: Settings) -> PeriodSums:
    by_user = to_arrow(query("point_totals", {"user_days": users.table.withColumn("step", F.col("period"))}))
    taken = _by_point(by_user, "step", periods, (f"{metric}_taken" for metric in CAPPED))

    slots, values = settings.slots, _commonest_values(users)
    of_tokens = (settings.modalities[token].slot for token in settings.tokens)
    slot_numbers = [slots.index(slot) if slot else -1 for slot in of_tokens]
    keys = (f"{users.contexts.index(one.context)}={one.value}" for one in values)
    value_numbers = {key: number for number, key in enumerate(keys, len(slots))}
    by_part = to_arrow(query("point_parts", {"user_days": users.table}, slots=slot_numbers, values=value_numbers))

    def part(number: int) -> Sums:
        return _by_point(by_part.filter(pc.field("part") == number), "period", periods, CAPPED)

    return PeriodSums(
        new=_by_point(by_user.filter(pc.field("is_new")), "step", periods, metrics),
        returning=_by_point(by_user.filter(~pc.field("is_new")), "step", periods, metrics),
        taken=dict(zip(CAPPED, taken.values(), strict=True)),
        slots={slot: part(number) for number, slot in enumerate(slots)},
        contexts={value: part(number) for number, value in enumerate(values, len(slots))},
    )


def _commonest_values(users: UserDays) -> list[ContextValue]:
    if not users.contexts:
        return []
    limits = {"most": MOST_VALUES, "fewest": FEWEST_USERS, "longest": LONGEST_VALUE}
    rows = query("context_values", {"user_days": users.table}, **limits).collect()
    return [ContextValue(users.contexts[row.place], row.value, row.users) for row in rows]


def _by_point(table: pa.Table, row: str, rows: int, metrics: Iterable[str]) -> Sums:
    cell = table[row].to_numpy() * POINTS + table["point"].to_numpy()
    sums = {metric: np.bincount(cell, table[metric].to_numpy(), rows * POINTS) for metric in metrics}
    return {metric: own.reshape(rows, POINTS).astype(float, copy=False) for metric, own in sums.items()}
