"""The signs that a tool has changed a log's ids."""

from pipeline.config.clicks import DECIMAL_ID, ROUNDED_ID
from tests.support.queries import Query

rounded_ids = Query(
    "rounded_ids",
    {"rows": "user_id STRING, file STRING"},
    "file STRING, rows BIGINT, rounded BIGINT, example STRING",
    pattern=ROUNDED_ID,
    share=0.4,
)
two_spellings = Query(
    "two_spellings", {"users": "user_id STRING"}, "users BIGINT, in_both BIGINT, example STRING", pattern=DECIMAL_ID
)


def test_no_rows_show_no_sign(spark):
    assert rounded_ids(spark) == []
    assert two_spellings(spark) == [(0, 0, None)]


def test_a_file_is_named_for_several_rounded_ids_but_not_for_a_stray_or_for_hexadecimal(spark):
    files = {
        "a": ["1.5E+18", "u"],
        "b": ["12e45", "1e5"],
        "c": ["1E+18", "2E+18", *"uvw"],
        "d": ["1,6E+18", "2.1e+17", "7"],
    }
    rows = [(user, file) for file, users in files.items() for user in users]
    assert rounded_ids(spark, rows=rows) == [("d", 3, 2, "1,6E+18")]
    assert rounded_ids(spark, rows=[("1.58292E18", "alone")]) == [("alone", 1, 1, "1.58292E18")]


def test_a_user_is_in_two_spellings_only_with_zeros_after_the_point(spark):
    users = ["42", "42", "42.0", "7.0", "7.0", "8", "8.10", "9", "9.00", "a", "a.0"]
    assert two_spellings(spark, users=[(user,) for user in users]) == [(7, 2, "42")]
