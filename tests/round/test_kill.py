import os
import signal
import subprocess
import sys

import pytest

from pipeline.artefacts.manifests import Quotas, Scores, Sequences
from tests.support.servers import wait_until
from tests.support.site import march
from tests.support.versions import assert_whole, polling

# A publish is over too quickly to aim at from outside.
RUN_AND_DIE_IN_PUBLISH = """
import os, signal
from pipeline.cli.main import main
from pipeline.publishing import buckets
buckets.faulty_buckets = lambda *arguments, **options: os.killpg(0, signal.SIGKILL)
main()
"""


@pytest.mark.slow
def test_a_run_killed_in_each_stage_disturbs_no_reader_and_its_rerun_equals_an_undisturbed_run(site, server):
    site.simulate(days=2).add_model()
    first = site.cli("run", "--day", march(1), "--json").json["version"]
    undisturbed = site.twin("undisturbed")
    expected = undisturbed.cli("run", "--day", march(2), "--json").json["version"]
    command = [sys.executable, "-c", RUN_AND_DIE_IN_PUBLISH, "--config", site.config, "run", "--day", str(march(2))]

    artefacts = site.artefacts
    with polling(server.url, 200) as seen:
        for stage in (Sequences, Scores, Quotas):
            run = subprocess.Popen(command, start_new_session=True)
            wait_until(lambda stage=stage: len(artefacts.names(stage)) == 2, seconds=120)
            os.killpg(run.pid, signal.SIGKILL)
            assert run.wait() == -signal.SIGKILL
            assert artefacts.find(stage, artefacts.names(stage)[-1]) is None
        assert subprocess.run(command, start_new_session=True).returncode == -signal.SIGKILL
        assert len(server.copies()) == 2
        assert {quota.version for quota in seen} == {first}
        assert site.cli("run", "--day", march(2), "--json").json["version"] == expected
    assert_whole(seen, site)
    assert site.quotas(expected) == undisturbed.quotas(expected)
    assert site.cli("verify").code == 0
    wait_until(lambda: server.copies() == {pointer.copy_name for pointer in site.workdir.ledger.swaps()})
