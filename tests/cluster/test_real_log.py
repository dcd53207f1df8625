"""KuaiRand, with the workdir on a local disk, on S3 and on HDFS."""

import pytest

from tests.cluster.remote import served
from tests.test_examples import EXAMPLES, kuairand_users

pytestmark = pytest.mark.usefixtures("s3_jars")

STEPS = [["run", "--day", "2022-05-07"], ["refresh", "--cutoff", "2022-05-08T18:00"], ["rollback"]]


def test_kuairand_gives_the_same_quotas_wherever_the_workdir_is(site, s3, hdfs, start_redis, real_logs, monkeypatch):
    users, local = sorted(set(kuairand_users(real_logs / "kuairand").astype(str))), str(site.folder / "var")
    site.config, answers, bundle = EXAMPLES / "kuairand.toml", [], None
    for workdir in (local, s3, hdfs):
        url = start_redis().url
        changes = {"WORKDIR": workdir, "CLICKS__PATH": real_logs / "kuairand", "REDIS__URL": url}
        for key, value in (changes | {"TRAINING__MAX_EPOCHS": 1, "CLICKS__LOOKBACK_DAYS": 14}).items():
            monkeypatch.setenv(f"FEEDQUOTA_{key}", str(value))
        trained = site.cli("train", "--through", "2022-05-06", "--json").json["id"]
        bundle = bundle or trained
        assert trained == bundle  # a seed repeats a run, so all three have one bundle

        answers.append([])
        for step in STEPS:
            done = site.cli(*step)
            assert done.code == 0, done.err
            answers[-1].append(served(url, users))
        after_run, after_refresh, after_rollback = answers[-1]
        assert after_rollback == after_run != after_refresh

        leaving = set(list(after_run)[::100])
        assert site.cli("erase", *leaving, "--json").json["users_found"] == len(leaving)
        assert served(url, users) == {user: quota for user, quota in after_run.items() if user not in leaving}
        assert site.cli("verify").code == 0
        print(f"{workdir}: {len(after_run):,} users, {len(after_refresh):,} after refresh, {len(leaving)} erased")
    assert answers[0] == answers[1] == answers[2]
