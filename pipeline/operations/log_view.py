"""How the log is understood, for someone who is setting it up. It is of most use when the log is refused."""

from datetime import datetime

from pyspark.sql import Row
from pyspark.sql import functions as F

from pipeline.logs.partitions import Partition
from pipeline.sequences.survey import Survey

_ROWS_SHOWN = 3


def describe_log(survey: Survey) -> dict[str, str]:
    """Describe its ids, times, rejects and first rows. Empty if no row was read."""
    groups = [(str(group.day or ""), partition) for partition, groups in survey.groups.items() for group in groups]
    if not groups:
        return {}
    dated = [group for group in groups if group[0]] or groups
    (_, oldest), (_, latest) = min(dated, key=str), max(dated, key=str)
    busiest = max(survey.groups, key=lambda partition: sum(group.rows for group in survey.groups[partition]))
    return {
        "log_ids": _ids(survey, busiest),
        "log_times": _times(survey, {oldest, latest}),
        "log_rejects": ", ".join(f"{count:,} {why}" for why, count in survey.left_out.most_common()) or "none",
    } | {f"log_row_{number}": row for number, row in enumerate(_rows(survey, busiest), 1)}


def _ids(survey: Survey, partition: Partition) -> str:
    log = survey.log
    names = log.settings.columns.by_role()["user_id"]
    values = [value for fields in log.source.read([partition]) for value in fields.values(names)]
    stored = sorted({"JSON" if value.json_number is not None else value.type.simpleString() for value in values})
    ids = log.rows([partition]).where("user_id IS NOT NULL").select("user_id")
    integers, total = ids.select(F.count_if(F.col("user_id").rlike(r"^-?\d+$")), F.count("*")).collect()[0]
    if not total:
        kind = "none"
    elif integers == total:
        kind = "integers"
    else:
        kind = f"text, of which {integers / total:.0%} are integers" if integers else "text"
    odd = "".join(f'; {count:,} like "{like}"' for like, count in survey.odd_ids.most_common(3))
    return f"{kind}, stored as {' and '.join(stored)}{odd}"


def _times(survey: Survey, partitions: set[Partition]) -> str:
    first, last = survey.log.rows(partitions).select(F.min("time"), F.max("time")).collect()[0]
    if first is None:
        return "none is readable"
    return f"{_local(survey, first)} to {_local(survey, last)} in {survey.log.cutoff.zone}"


def _rows(survey: Survey, partition: Partition) -> list[str]:
    def described(row: Row) -> str:
        if row.problem:
            return f'{row.problem}: "{(row.bad_value or "")[:60]}"'
        duration = "no duration" if row.duration is None else f"{row.duration:g} s"
        item = "an item" if row.has_item else "no item"
        return f'user "{row.user_id}", {_local(survey, row.time)}, {survey.log.tokens[row.token]}, {item}, {duration}'

    return list(map(described, survey.without_erased(survey.log.rows([partition])).head(_ROWS_SHOWN)))


def _local(survey: Survey, epoch_ms: int) -> str:
    return f"{datetime.fromtimestamp(epoch_ms // 1000, survey.log.cutoff.zone):%Y-%m-%d %H:%M:%S}"
