"""From an items table to its index, and the items that a log waits for."""

from datetime import date

from tests.support.queries import Query
from tests.support.xxhash import xxhash64

INDEX = "item_key BIGINT, modality STRING, is_ambiguous BOOLEAN, is_altered BOOLEAN, malformed BIGINT"

item_index = Query(
    "item_index",
    {"items": "item_id STRING, modality STRING, malformed BOOLEAN", "earlier": "item_key BIGINT, modality STRING"},
    INDEX,
)
item_totals = Query(
    "item_totals",
    {"index": INDEX},
    "items BIGINT, hash_sum BIGINT, ambiguous BIGINT, ambiguous_key BIGINT, altered BIGINT, malformed BIGINT",
)
waiting_items = Query(
    "waiting_items",
    {"counts": "partition_day DATE, unknown_item BIGINT"},
    "partition_day DATE, items ARRAY<BIGINT>",
    most=2,
)


def test_no_items_give_an_empty_index(spark):
    assert item_index(spark) == waiting_items(spark) == []
    assert item_totals(spark) == [(0, None, 0, None, 0, 0)]


def test_an_item_is_new_unchanged_altered_or_ambiguous(spark):
    now = [("new", "Mini Video"), ("new", "mini_video"), ("same", "post"), ("same", None), ("relabelled", "post")]
    now += [("two", "post"), ("two", "video"), ("blank", None), (None, "post")]
    items = [(*item, False) for item in now] + [("cut", "video", True)] * 2
    earlier = [(xxhash64("same"), "post"), (xxhash64("relabelled"), "video"), (xxhash64("gone"), "post")]
    assert {row[0]: row[1:] for row in item_index(spark, items=items, earlier=earlier)} == {
        xxhash64("new"): ("mini_video", False, False, 0),
        xxhash64("same"): ("post", False, False, 0),
        xxhash64("relabelled"): ("post", False, True, 0),
        xxhash64("gone"): (None, False, True, 0),
        xxhash64("two"): ("post", True, False, 0),
        None: (None, False, False, 2),
    }


def test_the_totals_leave_out_items_that_are_gone(spark):
    index = [(7, "post", True, False, 0), (3, None, False, True, 0), (None, None, False, False, 2)]
    assert item_totals(spark, index=index) == [(1, xxhash64(7, "post") >> 32, 1, 7, 1, 2)]


def test_each_partition_names_its_first_few_unknown_items(spark):
    day = date(2026, 3, 4)
    counts = [(day, 3), (day, 1), (day, 1), (day, 2), (day, None), (None, 5)]
    assert waiting_items(spark, counts=counts) == [(None, [5]), (day, [1, 2])]
