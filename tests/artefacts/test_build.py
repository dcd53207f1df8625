"""What every kind of artefact gets from `build`, shown on the kind that has no fields of its own."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.artefacts.manifests import Artefact, WholeHistories
from pipeline.errors import InputError
from pipeline.workdir.erasures import ErasedMeanwhile
from tests.support.faults import damage, files_of
from tests.support.site import march

USERS = ["ada-lovelace", "grace-hopper"]


def build(site, inputs=(), meanwhile=lambda: None, kind=WholeHistories, **options):
    def write(draft):
        folder = Path(draft.uri.removeprefix("file://"))
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"user_id": USERS}), folder / "part.parquet")
        manifest = draft.manifest()
        meanwhile()
        return manifest

    return site.artefacts.build(kind, site.cutoff(march(1)), inputs, write, **options)


def never():
    raise InputError("It was written.")


def test_the_same_inputs_find_it_and_other_inputs_or_a_rebuild_write_it(bare_site):
    first = build(bare_site, ["a"])
    assert first.users == 2
    assert build(bare_site, ["a"], never) == first
    assert build(bare_site, ["b"]).name != first.name
    again = build(bare_site, ["a"], rebuild=True)
    assert again.name == first.name
    assert again.attempt != first.attempt


def test_a_write_that_fails_leaves_nothing_to_find(bare_site):
    with pytest.raises(InputError):
        build(bare_site, meanwhile=never)
    assert list(bare_site.artefacts.manifests(WholeHistories)) == []


def test_a_damaged_one_is_written_again(bare_site):
    first = build(bare_site)
    damage(bare_site.folder / "var" / first.folder / "part.parquet", "flipped")
    assert list(bare_site.rows(build(bare_site))) == USERS


def test_every_use_is_stamped_with_the_latest_ticket(bare_site):
    for ticket in (5, 9, 7):
        artefact = build(bare_site, ticket=ticket)
    assert bare_site.artefacts.tickets.of(artefact) == 9


def test_an_erasure_during_the_write_keeps_it_from_being_committed(bare_site):
    with pytest.raises(ErasedMeanwhile):
        build(bare_site, meanwhile=lambda: bare_site.cli("erase", USERS[0]))
    assert list(bare_site.artefacts.manifests(WholeHistories)) == []


def test_only_loading_purges_and_asking_changes_no_file(bare_site):
    first = build(bare_site)
    bare_site.workdir.erasures.record(USERS[:1], 1)
    before, artefacts = files_of(bare_site), bare_site.artefacts
    assert artefacts.manifest_or_none(WholeHistories, first.name).users == 2
    assert [found.users for found in artefacts.manifests(WholeHistories)] == [2]
    assert artefacts.tickets.last_used(WholeHistories, first.name) > 0
    assert files_of(bare_site) == before
    assert list(bare_site.rows(build(bare_site, meanwhile=never))) == USERS[1:]


def test_a_kind_that_erasure_would_not_know_of_cannot_be_built(bare_site):
    class Elsewhere(Artefact):
        kind = "elsewhere"

    with pytest.raises(AssertionError, match="erasure and retention would miss it"):
        build(bare_site, kind=Elsewhere)
