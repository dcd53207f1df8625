"""Which pieces of a log still read the same, now that the items table has changed.

A piece does if items were only added since its scan, and none of its rows was waiting for one of them.
"""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from pipeline.logs.items import Items
from pipeline.logs.partitions import Partition
from pipeline.spark import query
from pipeline.workdir.surveys import Piece

MOST_WAITING = 20_000  # items that a piece names. With more, any new item may be one of them


def unaffected(items: Items, pieces: Mapping[Partition, list[Piece]]) -> dict[Partition, list[Piece]]:
    fingerprint = items.index.fingerprint

    def may_hold(piece: Piece) -> bool:
        return items.has_all_of(piece.items) and (piece.items == fingerprint or len(piece.waiting) <= MOST_WAITING)

    kept = {partition: list(filter(may_hold, own)) for partition, own in pieces.items()}
    earlier = (piece for own in kept.values() for piece in own if piece.items != fingerprint)
    arrived = items.among({key for piece in earlier for key in piece.waiting})
    return {
        partition: [piece.changed(items=fingerprint) for piece in own if arrived.isdisjoint(piece.waiting)]
        for partition, own in kept.items()
    }


def waiting_items(counts: DataFrame) -> dict[Partition, list[int]]:
    """The hashes of the unknown items among the groups of sql/row_counts.sql."""
    rows = query("waiting_items", {"counts": counts}, most=MOST_WAITING + 1).collect()
    return {row.partition_day: row.items for row in rows}
