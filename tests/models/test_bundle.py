import json

import pytest

from pipeline.models.bundle import FACTS, Bundle
from tests.support.site import random_bundle


@pytest.mark.parametrize("added", [{}, {"note": {"by": "me"}}, {"preset": None}, {"others": 1}])
def test_reading_and_writing_a_bundle_changes_no_byte_and_so_not_its_id(added):
    files = random_bundle(["a", "b"]).files()
    files[FACTS] = json.dumps(json.loads(files[FACTS]) | added, indent=2, sort_keys=True).encode()
    assert Bundle.read("copy", files.get).files() == files
