"""Columns that are a key of a key-value list, a place in a list, or SQL."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.logs import MORNING, read_rows, refusal


def event(user, kind="video"):
    def typed(text=None, number=None):
        return {"string_value": text, "int_value": number}

    params = {"value": typed(number=1), "kind": typed(kind), "dwell.ms": typed(number=1500)}
    return {
        "user_id": user,
        "event_time": MORNING,
        "params": [{"key": key, "value": value} for key, value in params.items()],
        "tags": [{"Name": "kind", "Value": kind}],
        "contexts": [{"page": "home", "kind": None}, {"page": None, "kind": kind}],
        "kinds": ["post", kind],
    }


@pytest.fixture
def site(site):
    site.write("a.json", json.dumps(event("json")))
    pq.write_table(pa.Table.from_pylist([event("parquet"), event("other", "post")]), site.clicks / "a.parquet")
    return site


@pytest.mark.parametrize(
    "path", ["params.kind", "params.kind.string_value", "tags.kind", "contexts[1].kind", "contexts.kind", "kinds.1"]
)
def test_a_path_reads_alike_in_json_and_in_parquet(site, path):
    columns = {"modality": ["contexts[5].kind", "params.absent", path], "duration": "params['dwell.ms']"}
    site.configure(clicks={"columns": columns, "duration_unit": "ms", "where": "params.kind = 'video'"})
    video = site.settings.tokens.index("video")
    assert read_rows(site, "user_id", "token", "duration") == [("json", video, 1.5), ("parquet", video, 1.5)]


def test_sql_sees_only_the_rows_that_are_clicks(site):
    user = {"sql": "IF(user_id = 'other', RAISE_ERROR('not a click'), UPPER(user_id))"}
    site.configure(clicks={"columns": {"user_id": user, "modality": {"sql": "'video'"}}, "where": "user_id != 'other'"})
    assert read_rows(site) == ["JSON", "PARQUET"]


@pytest.mark.parametrize(
    ("modality", "complaint"),
    [
        ("contexts", 'Name one inside it with a path, such as "contexts[0].FIELD"'),
        ("params.Kind", "Check clicks.columns.modality, which must lead to a single value"),
        ("LOWER(kind)", 'write an expression as { sql = "..." }'),
    ],
)
def test_a_path_that_leads_to_no_value_is_named(site, modality, complaint):
    assert complaint in refusal(site.configure(clicks={"columns": {"modality": modality}}))
