import pytest

from tests.support.faults import damage
from tests.support.versions import make_version, publish


@pytest.mark.parametrize("how", ["deleted", "cut short"])
def test_a_version_whose_data_is_gone_is_listed_as_damaged_and_so_is_a_delta_over_it(bare_site, how):
    base = make_version(bare_site, 1)
    for version in (base, make_version(bare_site, 2, users=10, over=base), make_version(bare_site, 3)):
        publish(bare_site.feed, version)
    assert [row["state"] for row in bare_site.cli("versions", "--json").json] == ["live", "previous", "served"]
    damage(bare_site.folder / "var" / base.folder / base.files[0].path, how)
    assert [row["state"] for row in bare_site.cli("versions", "--json").json] == ["live", "damaged", "damaged"]
