"""Proposes the [items] section, and the log's column that joins to it."""

from collections import Counter
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import ClickSettings
from pipeline.config.tables import ItemColumns, ItemSettings
from pipeline.logs.fields import Fields
from pipeline.logs.ids import identifier
from pipeline.logs.listing import Location
from pipeline.logs.proposing.files import propose_reading
from pipeline.logs.proposing.modalities import MOST_MODALITIES, propose_modality
from pipeline.logs.proposing.names import ANY_ID, ITEM, STAND_IN, USER, first_named, matching
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.proposing.sample import Sample
from pipeline.logs.values import first_of
from pipeline.spark import from_arrow

_MOST_CANDIDATES = 4  # columns on each side


def propose_items(spark: SparkSession, proposal: Proposal[ItemSettings]) -> Sample:
    """Add how the table is read, and its modality."""
    propose_reading(spark, proposal, lambda names: first_named(names, ITEM + ANY_ID[:1]) is not None)
    settings = proposal.settings()
    files = Location(proposal.path).files(settings.files, settings.exclude)  # all, since any may have a click's item
    sample = Sample.read(spark, proposal, files, list(ItemColumns.model_fields))
    propose_modality(proposal, sample)
    if not proposal.has("columns.modality"):
        kinds = [path for path in sample.values if 2 <= len(set(sample.texts(path))) <= MOST_MODALITIES]
        such_as = f" These have few values: {', '.join(kinds)[:300]}." if kinds else ""
        proposal.doubts.append(
            f'Fill in modality under [items.columns], as a column or as {{ sql = "CASE ... END" }}. '
            f"The table has: {sample.description}.{such_as}"
        )
    return sample


def propose_join(
    spark: SparkSession,
    items: Proposal[ItemSettings],
    table: Sample,
    log: Proposal[ClickSettings],
    clicks: Sample | None,
) -> None:
    """Add the two columns whose ids agree for most clicks or, without a log, the table's likeliest."""
    own = _candidates(items, table)
    theirs = _candidates(log, clicks) if clicks else []
    found = (
        _count_found(spark, table, own, clicks, theirs, log.settings().integer_ids)
        if clicks and own and theirs
        else Counter()
    )
    if clicks and found:
        most = max(found.values())
        # Small numbers agree by chance, so a likelier name wins unless it finds far fewer.
        in_log, in_table = next((one, other) for one in theirs for other in own if found[one, other] >= most / 2)
        count, rows = found[in_log, in_table], len(clicks.rows)
        reason = f"{count:,} of {rows:,} clicks find their item by it"
        log.add("columns.item_id", in_log, reason)
        items.add("columns.item_id", in_table, reason)
        if rows - count > log.settings().max_bad_share * rows and not items.has("unknown"):
            items.doubts.append(
                f"{rows - count:,} of {rows:,} clicks are on items that the table lacks, which would stop a round. "
                "Complete the table, or give those clicks a modality with items.unknown."
            )
        return
    for proposal, paths in ((items, own), (log, theirs)):
        if paths:
            proposal.add("columns.item_id", paths[0], "by its name")
    if clicks:
        items.doubts.append(
            "No column of the log has the table's ids. Check clicks.columns.item_id and items.columns.item_id. "
            f"The log has: {clicks.description}. The table has: {table.description}."
        )
    elif not own:
        items.doubts.append(f"Fill in item_id under [items.columns]. The table has: {table.description}.")


def _candidates(proposal: Proposal, sample: Sample) -> list[str]:
    if proposal.has("columns.item_id"):
        return [name for name in proposal.settings().columns.by_role()["item_id"] if isinstance(name, str)]
    of_users = set(matching(sample.values, USER + STAND_IN))
    paths = dict.fromkeys(path for path in matching(sample.values, ITEM + ANY_ID) if path not in of_users)
    return list(paths or sample.values)[:_MOST_CANDIDATES]


def _count_found(
    spark: SparkSession, table: Sample, own: list[str], clicks: Sample, theirs: list[str], integer_ids: bool
) -> Counter[tuple[str, str]]:
    """For each path of the log and each of the table, how many of the clicks have an id that is there."""

    def ids_in(fields: Fields) -> DataFrame:
        ids = [first_of(fields.values([path]), partial(identifier, integer_ids=integer_ids)) for path in own]
        return fields.table.select(F.posexplode(F.array(*ids)).alias("place", "id"))

    clicked = {path: Counter(text.removesuffix(".0") for text in clicks.texts(path)) for path in theirs}
    wanted = from_arrow(
        spark, pa.table({"id": pa.array({one for ids in clicked.values() for one in ids}, pa.string())})
    )
    ids = reduce(DataFrame.union, map(ids_in, table.tables))
    found = Counter[tuple[str, str]]()
    for row in ids.join(wanted.hint("broadcast"), "id", "semi").distinct().collect():
        found.update({(path, own[row.place]): clicked[path][row.id] for path in theirs})
    return +found
