"""A log whose modalities are in an items table."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.round.tidying import prune
from pipeline.sequences import waiting
from pipeline.sequences.window import take_survey
from tests.support.logs import refusal
from tests.support.site import march

KNOWN = {1: "video", 2: "Mini Video"}


def write_items(site, kinds):
    pq.write_table(pa.table({"item_id": list(kinds), "modality": list(kinds.values())}), site.folder / "items.parquet")


def write_day(site, day, *items):
    """Each user is named after their item, and the log's own modality is wrong."""
    site.add_clicks(day, f"day-{day}", [(f"u{item}", day, "commercial", item) for item in items])


def tokens_in(site, snapshot):
    return {user: {snapshot.tokens[token] for token in row["token"]} for user, row in site.rows(snapshot).items()}


@pytest.fixture
def site(site):
    write_items(site, KNOWN)
    write_day(site, 1, 1, 2, 8)
    write_day(site, 2, 1, 2, 9)
    return site.configure(items={"path": "items.parquet"}, clicks={"max_bad_share": 0.5})


@pytest.mark.parametrize("unknown", [None, "post"])
def test_new_items_cost_only_the_days_that_waited_for_them(site, files_read, unknown):
    first = site.configure(items={"unknown": unknown}).snapshot(march(2))
    assert first.rejects == ({} if unknown else {"unknown_item": 2})
    given = {"u8": {"post"}, "u9": {"post"}} if unknown else {}
    assert tokens_in(site, first) == {"u1": {"video"}, "u2": {"mini_video"}} | given

    write_items(site, KNOWN | {3: "post"})
    files_read.clear()
    assert site.snapshot(march(2)).name == first.name
    assert files_read == {"items"}

    write_items(site, KNOWN | {3: "post", 9: "article"})
    assert tokens_in(site, site.snapshot(march(2)))["u9"] == {"article"}
    assert files_read == {"items", "day-2"}


def test_repeats_are_counted_by_their_items_modality(site):
    write_items(site, KNOWN | {3: "quiz"})
    write_day(site, 2, 1, 2, 2, 2, 3, 3, 9, 9)
    site.configure(clicks={"ignore_modalities": ["quiz"]})
    for unknown, counted in {None: {}, "Post": {"post": 1}}.items():
        volume = take_survey(site.configure(items={"unknown": unknown}).feed, site.cutoff(march(2))).volumes[march(2)]
        assert volume.by_token == {"video": 1, "mini_video": 1} | counted
        assert volume.repeats == 2 + len(counted)


def test_a_piece_that_waits_for_too_many_items_to_name_is_read_again_for_any(site, monkeypatch):
    monkeypatch.setattr(waiting, "MOST_WAITING", 0)
    write_day(site, 2, 1, 1, 2, 7, 8, 9)
    site.snapshot(march(2))
    for arrived in ({7: "post"}, {7: "post", 8: "post"}):
        write_items(site, KNOWN | arrived)
        survey = take_survey(site.feed, site.cutoff(march(2)))
        assert survey.days[march(2)].clicks == 3 + len(arrived)


def test_a_catalogs_table_is_joined_to_both_logs_and_the_doctor_says_how_well(site, spark, tmp_path):
    name = f"items_{abs(hash(tmp_path))}"
    rows = "VALUES ('1', 30, TRUE), ('1', 30, TRUE), ('2', 600, TRUE), ('8', 600, FALSE) AS items(id, seconds, is_live)"
    spark.sql(f"SELECT * FROM {rows}").createOrReplaceTempView(name)
    columns = {"item_id": "id", "modality": {"sql": "IF(seconds < 60, 'mini_video', 'video')"}}
    (site.folder / "users.csv").write_text("uid,country\nu1,FR\nu1,FR\nu7,DE\n")
    site.configure(
        items={"path": None, "table": name, "where": "is_live", "columns": columns},
        impressions={"path": "clicks/dt=2026-03-02", "max_bad_share": 0.5},
        users={"path": "users.csv", "columns": {"user_id": "uid"}},
    )
    found = {row["check"]: row["detail"] for row in json.loads(site.cli("doctor", "--day", march(2), "--json").out)}
    assert found["items"].split("; ") == [
        "2 in the table",
        "4 of 6 clicks (66.6%) find their item",
        "2 of 3 impressions (66.6%) find their item",
    ]
    assert found["users"] == "2 in the table; 2 of 4 clicks (50.0%) find their user"
    assert "mini_video" in found["impression_log_row_1"]


def test_an_unfit_table_stops_the_round_with_a_way_out_and_loses_nothing(site, files_read):
    good = site.snapshot(march(2))
    site.configure(items={"path": "items.csv"})
    tables = {
        "1,video\n1,Video\n2,post\n2,article": 'more than one modality, such as "2" with "article" and "post"',
        "": "items.csv is empty. Rerun once it has been written",
        "1,\n2,": "no row has both an item id and a modality",
        '1,video\n2,"two\nlines"': "needs multiLine = true in items.options",
        "1.0,video\n2.0,post": 'has the items of only 0 of 6 clicks. The log has ids such as "1", and the table',
    }
    for rows, complaint in tables.items():
        (site.folder / "items.csv").write_text(f"item_id,modality\n{rows}")
        assert complaint in refusal(site)
    assert "items.path: " in refusal(site.configure(items={"path": "nowhere"}))
    (site.folder / "broken.parquet").write_text("PAR1 and no more")
    assert "Cannot read" in refusal(site.configure(items={"path": "broken.parquet"}))

    files_read.clear()
    assert site.configure(items={"path": "items.parquet"}).snapshot(march(2)).name == good.name
    assert not files_read


def test_too_many_unknown_items_are_refused_by_name(site):
    message = refusal(site.configure(clicks={"max_bad_share": 0.01}))
    assert '1 of 3 rows have an item that [items] lacks, or gives no modality ("9": 1)' in message
    assert "give such rows a modality with items.unknown" in message


def test_a_damaged_index_is_built_again_and_only_replaced_ones_are_deleted(site):
    folder = site.folder / "var/items"
    first = site.snapshot(march(2))
    [damaged] = folder.iterdir()
    next(damaged.glob("*.parquet")).write_bytes(b"damaged")
    assert site.snapshot(march(2)).name == first.name
    for age in ("1", "2"):
        (folder / f"{age:0>11}-old").mkdir()
    prune(site.feed)
    assert len(list(folder.iterdir())) == 3
    assert not (folder / "00000000001-old").exists()


def test_a_dry_run_writes_no_index(site):
    feed = site.feed.for_dry_run()
    for day in (1, 2):
        survey = take_survey(feed, site.cutoff(march(day)))
        survey.save()
        assert survey.clicks == 2 * day
    assert not (site.folder / "var/items").exists()
