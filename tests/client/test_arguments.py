import numpy as np
import pytest

from feedquota_client import QuotaReader


def test_an_id_may_be_bytes_and_a_count_any_whole_number(live, server, open_reader):
    reader = open_reader(server.url)
    assert reader.get(b"u0000001") == reader.get("u0000001")
    assert reader.get(b"\xff").reason == reader.get("\ud800").reason == "unknown_user"
    for twenty in (np.int16(20), np.uint8(20), 20.0):
        counts = reader.get("u0000001", twenty, available={"video": np.int8(7), "post": float("inf")}).counts
        assert [(count, type(count)) for count in counts.values()] == [(2, int), (7, int), (7, int), (4, int)]


@pytest.mark.parametrize("count", [-1, 10_001, 2.5, "10"])
def test_a_count_that_is_no_page_size_is_refused(server, open_reader, count):
    with pytest.raises(ValueError, match="count must be a whole number"):
        open_reader(server.url).get("u", count)


@pytest.mark.parametrize("one_id", ["u42", b"u42"])
def test_one_id_is_not_taken_for_a_batch_of_characters(server, open_reader, one_id):
    with pytest.raises(TypeError, match="call get"):
        open_reader(server.url).get_many(one_id)


def test_a_misspelt_slot_is_logged_once(live, server, open_reader, caplog):
    reader = open_reader(server.url)
    assert [reader.get("u0000001", available={"vidoe": 0}).counts["video"] for _ in range(3)] == [4, 4, 4]
    assert caplog.text.count("vidoe") == 1


def test_the_default_has_a_page_size(server, open_reader):
    reader = open_reader(server.url, default={"article": 1, "video": 3}, default_page_size=20)
    assert reader.get("u").counts == {"article": 5, "video": 15}


@pytest.mark.parametrize(
    "options", [{"deadline": float("nan")}, {"default": {}}, {"default": {"video": 1}, "default_page_size": 0}]
)
def test_bad_options_are_refused_at_the_start(server, options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        QuotaReader.from_url(server.url, **options)


@pytest.mark.parametrize(("slot", "warnings"), [("video", 0), ("vidoe", 1)])
def test_a_default_slot_that_the_live_version_lacks_is_logged(live, server, open_reader, caplog, slot, warnings):
    reader = open_reader(server.url, default={"article": 1, slot: 3})
    assert reader.get("u0000001").source == "model"
    assert caplog.text.count(f"default names ['{slot}'], but the slots are ['article', 'video',") == warnings
