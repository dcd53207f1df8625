"""From the rows of a log to its good clicks."""

from datetime import UTC, date, datetime

from pipeline.config.clicks import BLANKS
from tests.support.queries import GOOD_CLICKS, JUDGED_CLICKS, Query, ms
from tests.support.xxhash import as_int, xxhash64

LOG = (
    "user_id STRING, time BIGINT, time_text STRING, modality STRING, item_id STRING, duration FLOAT, "
    "duration_text STRING, malformed BOOLEAN, partition_day DATE, user_is_nested BOOLEAN, "
    "file STRING, odd_id STRING, item_id_found BOOLEAN, duration_found BOOLEAN, unknown_item BIGINT, "
    "context ARRAY<STRING>"
)
START, NOON, END = ms("2026-03-04 00:00"), ms("2026-03-04 12:00"), ms("2026-03-06 00:00")
TOKENS = {"article": 0, "mini_video": 1, "ad": -1}

clicks = Query(
    "clicks",
    {"log": LOG},
    JUDGED_CLICKS,
    tokens=TOKENS,
    blanks=list(BLANKS),
    names=["article", "mini_video"],
    longest_user_id=6,
    longest_duration=100,
)
item_clicks = Query("item_clicks", {"clicks": JUDGED_CLICKS}, GOOD_CLICKS, start=START, end=END)
good_clicks = Query("good_clicks", {"clicks": JUDGED_CLICKS}, GOOD_CLICKS, start=START, end=END, most=100)


def line(user_id, **columns):
    return {"user_id": user_id, "time": NOON, "modality": "article", "malformed": False} | columns


def click(user_id, time, row_hash=1, **columns):
    return {"user_id": user_id, "time": time, "row_hash": row_hash, "token": 0, "has_item": True} | columns


def pick(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_an_empty_log_has_no_rows(spark):
    assert clicks(spark) == []


def test_a_good_row_gets_its_token_and_a_hash_of_what_it_says(spark):
    day, passed_on = date(2026, 3, 4), {"file": "f", "odd_id": "o", "item_id_found": True, "duration_found": False}
    log = [line("用户", modality="mini_video", item_id="i1", duration=12.5, partition_day=day, **passed_on)]
    row_hash = xxhash64("用户", NOON, "mini_video", "i1", 12.5)
    [row] = clicks(spark, log=log)
    assert row == (day, "用户", NOON, 1, 12.5, True, row_hash, None, "用户", *passed_on.values(), 12.5, None, None)


def test_a_hash_survives_a_new_modality_a_new_spelling_and_a_new_partition(spark):
    log = [line("a"), line("a", modality="ARTICLE", partition_day=date(2026, 3, 5))]
    rows = clicks(spark, log=log, tokens={"album": 0, "article": 1}, names=["album", "article"])
    assert pick(rows, "token", "row_hash") == [(1, xxhash64("a", NOON, "article", "", -1.0))] * 2


def test_a_time_out_of_range_is_blanked_whatever_else_is_wrong_with_its_row(spark):
    year_one = -62_135_596_800_000
    log = [line("", time=year_one), line("too long", time=year_one), line("a", time=year_one, malformed=True)]
    times = dict(pick(clicks(spark, log=log), "problem", "time"))
    assert times == {"missing_user": None, "long_user_id": None, "malformed_line": None}


def test_an_empty_item_is_no_item(spark):
    rows = clicks(spark, log=[line("a", item_id=""), line("b"), line("c", item_id="0")])
    assert pick(rows, "user_id", "has_item") == [("a", False), ("b", False), ("c", True)]


def test_a_modality_matches_whatever_its_case_padding_and_separator(spark):
    log = [line("a", modality=spelling) for spelling in ("MINI_VIDEO", " mini video ", "Mini-Video")]
    assert pick(clicks(spark, log=log), "token", "problem") == [(1, None)] * 3


def test_an_ignored_modality_is_dropped_even_from_a_bad_row_but_an_unknown_one_is_reported(spark):
    log = [line("a", modality=" Ad"), line(None, modality="ad"), line("b", modality="Live"), line("c", modality=None)]
    assert pick(clicks(spark, log=log), "user_id", "token", "problem", "bad_value") == [
        ("b", None, "unknown_modality", "Live"),
        ("c", None, "unknown_modality", None),
    ]


def test_a_row_on_an_unknown_item_is_bad_unless_it_was_given_a_modality(spark):
    log = [line("a", item_id="i", unknown_item=7, modality=None), line("b", item_id="i", unknown_item=7)]
    assert pick(clicks(spark, log=log), "problem", "bad_value", "unknown_item") == [
        ("unknown_item", "i", 7),
        (None, "b", 7),
    ]


def test_a_user_id_must_be_readable_and_within_the_limit_in_bytes(spark):
    problems = {
        None: "missing_user",
        "": "missing_user",
        "  ": "missing_user",
        "a\ufffd": "not_text",
        " 007": None,
        "用户": None,  # 6 bytes
        "用户7": "long_user_id",
    }
    rows = clicks(spark, log=[line(user_id) for user_id in problems])
    assert dict(pick(rows, "user_id", "problem")) == problems


def test_a_time_before_1900_or_at_the_end_of_9999_is_unreadable_and_blanked(spark):
    first, last = (int(datetime(*day, tzinfo=UTC).timestamp()) * 1000 for day in [(1900, 1, 1), (9999, 12, 30)])
    times = {"a": None, "b": first - 1, "c": first, "d": last, "e": last + 1}
    log = [line(user_id, time=time, time_text=f"time of {user_id}") for user_id, time in times.items()]
    assert pick(clicks(spark, log=log), "time", "problem", "bad_value") == [
        (None, "unreadable_time", "time of a"),
        (None, "unreadable_time", "time of b"),
        (first, None, "c"),
        (last, None, "d"),
        (None, "unreadable_time", "time of e"),
    ]


def test_an_impossible_duration_is_blanked_and_the_click_kept(spark):
    durations = {"a": -0.5, "b": 0.0, "c": 100.0, "d": 101.0, "e": float("inf"), "f": float("nan")}
    log = [line(user_id, duration=seconds, duration_text=str(seconds)) for user_id, seconds in durations.items()]
    rows = clicks(spark, log=log)
    assert pick(rows, "duration", "problem") == [(seconds, None) for seconds in (None, 0, 100, None, None, None)]
    assert rows[0].row_hash == xxhash64("a", NOON, "article", "", -1.0)


def test_a_duration_that_spells_nothing_is_absent_and_other_text_is_unreadable(spark):
    blanks = [None, "", " ", "NULL", "None", " NA ", "n/a", "NaT", "-"]
    log = [line("a", duration_text=text) for text in blanks] + [line("b", duration_text="12 min")]
    rows = clicks(spark, log=log)
    assert pick(rows, "problem", "bad_value") == [(None, "a")] * len(blanks) + [("unreadable_duration", "12 min")]


def test_a_row_with_several_problems_is_given_the_first(spark):
    faults = {"time": None, "modality": "live", "duration_text": "long"}
    log = [
        line(None, malformed=True, **faults),
        line(" " * 7, **faults),
        line("a" * 7, user_is_nested=True, **faults),
        line("a" * 8, **faults),
        line("b", **faults),
        line("c", modality="live", duration_text="long"),
    ]
    problems = [row.problem for row in clicks(spark, log=log)]
    assert problems == [
        "malformed_line",
        "missing_user",
        "nested_user_id",
        "long_user_id",
        "unreadable_time",
        "unknown_modality",
    ]


def test_no_rows_give_no_good_clicks(spark):
    assert good_clicks(spark) == item_clicks(spark) == []


def test_clicks_with_items_come_out_the_same_without_a_window_but_for_their_repeats(spark):
    times = (START - 1, START, START, START + 1, END)
    rows = [{"user_id": "a", "time": time, "row_hash": time, "has_item": True} for time in times]
    rows.append({"user_id": "b", "time": START, "problem": "unknown_modality"})
    first, second = good_clicks(spark, clicks=rows)
    assert item_clicks(spark, clicks=rows) == [first, first, second]


def test_good_clicks_have_no_problem_and_run_from_the_start_to_just_before_the_end(spark):
    rows = [click("a", time) for time in (START - 1, START, END - 1, END)]
    rows.append(click("a", NOON, problem="unreadable_duration"))
    assert pick(good_clicks(spark, clicks=rows), "time") == [(START,), (END - 1,)]


def test_a_repeated_row_with_an_item_counts_once(spark):
    rows = [click("a", NOON, 7, token=1, duration=2.5)] * 3 + [click("a", NOON, 8)]
    once = [("a", NOON, xxhash64(7, as_int(1)), 1, 2.5), ("a", NOON, xxhash64(8, as_int(1)), 0, None)]
    assert good_clicks(spark, clicks=rows) == sorted(once)


def test_repeated_rows_without_an_item_all_count_each_with_its_own_hash(spark):
    rows = [click("a", NOON, 7, has_item=False)] * 3 + [click("a", NOON + 1, 8, has_item=False)]
    copies = [(NOON, xxhash64(7, as_int(copy))) for copy in (1, 2, 3)]
    later = (NOON + 1, xxhash64(8, as_int(1)))
    assert pick(good_clicks(spark, clicks=rows), "time", "row_hash") == [*sorted(copies), later]


def test_a_robot_keeps_the_latest_clicks_of_each_local_day(spark):
    midnight = ms("2026-03-05 00:00")
    rows = [click("robot", midnight + offset) for offset in (-3, -2, -1, 0, 1, 2)] + [click("human", NOON)]
    kept = [("robot", midnight + offset) for offset in (-2, -1, 1, 2)]
    assert pick(good_clicks(spark, clicks=rows, most=2), "user_id", "time") == [("human", NOON), *kept]


def test_repeats_use_up_the_daily_limit_only_where_they_count_as_clicks(spark):
    with_item = [click("a", NOON + 1)] * 3 + [click("a", NOON)]
    without_item = [click("b", NOON + 1, has_item=False)] * 3 + [click("b", NOON, has_item=False)]
    rows = good_clicks(spark, clicks=with_item + without_item, most=2)
    assert pick(rows, "user_id", "time") == [("a", NOON), ("a", NOON + 1), ("b", NOON + 1), ("b", NOON + 1)]


def test_a_tie_at_the_daily_limit_goes_to_the_lower_hash_whatever_the_order_of_rows(spark):
    rows = [click("a", NOON, 5), click("a", NOON, -5), click("b", NOON, -5), click("b", NOON, 5)]
    lower = xxhash64(-5, as_int(1))
    assert pick(good_clicks(spark, clicks=rows, most=1), "user_id", "row_hash") == [("a", lower), ("b", lower)]
