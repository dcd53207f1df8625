"""The example configs on the public logs, against users counted with pandas."""

from datetime import datetime
from hashlib import md5
from pathlib import Path

import pandas as pd
import pytest

from feedquota_client import QuotaReader
from pipeline.config import load_settings
from pipeline.logs.sources import QuerySource

EXAMPLES = Path(__file__).parents[1] / "examples"


def kuairand_users(folder):
    log = pd.read_csv(next(folder.glob("log_standard_*_to_5_08_pure.csv*")))
    days = pd.to_datetime(log.time_ms, unit="ms", utc=True).dt.tz_convert("Asia/Shanghai").dt.strftime("%F")
    return log.user_id[(log.is_click == 1) & (log.date >= 20220425) & days.between("2022-04-25", "2022-05-08")]


def journey_users(folder):
    log = pd.read_parquet(folder / "transactions.parquet")
    return log.household_id[log.transaction_timestamp.dt.strftime("%F").between("2017-12-18", "2017-12-31")]


def badges(folder):
    lines = {}
    for file in folder.glob("time-?-test.txt"):
        kinds = file.with_name(file.name.replace("time", "event"))
        lines |= zip(file.read_text().splitlines(), kinds.read_text().splitlines(), strict=True)
    rows = [
        (md5(times.strip().encode()).hexdigest(), float(seconds), int(kind))
        for times, kinds in lines.items()
        for seconds, kind in zip(times.split(), kinds.split(), strict=True)
    ]
    return pd.DataFrame(rows, columns=["user", "seconds", "kind"])


def badges_users(folder):
    log = badges(folder)
    return log.user[pd.to_datetime(log.seconds, unit="s") >= "2013-12-18"]


@pytest.mark.parametrize(
    ("name", "day", "users_in"),
    [
        ("kuairand", "2022-05-08", kuairand_users),
        ("complete_journey", "2017-12-31", journey_users),
        ("badges", "2013-12-31", badges_users),
    ],
)
@pytest.mark.slow
def test_train_run_and_get_work_on_a_real_log(site, server, real_logs, monkeypatch, name, day, users_in):
    site.config = EXAMPLES / f"{name}.toml"
    changes = {"WORKDIR": site.folder / "var", "CLICKS__PATH": real_logs / name, "REDIS__URL": server.url}
    for key, value in (changes | {"TRAINING__MAX_EPOCHS": 1, "CLICKS__LOOKBACK_DAYS": 14}).items():
        monkeypatch.setenv(f"FEEDQUOTA_{key}", str(value))
    users = set(users_in(real_logs / name).astype(str))
    assert site.cli("train", "--through", day, "--json").json["current"]
    assert site.cli("run", "--day", day, "--json").json["users"] == len(users)
    assert site.cli("get", min(users), "--json").json["source"] == "model"
    quotas = QuotaReader.from_url(server.url, deadline=30).get_many(users)
    assert {(quota.source, sum(quota.counts.values())) for quota in quotas} == {("model", 10)}


@pytest.mark.slow
def test_each_badge_is_read_once_and_with_its_own_user_and_time(spark, real_logs, monkeypatch):
    monkeypatch.setenv("FEEDQUOTA_CLICKS__PATH", str(real_logs / "badges"))
    clicks = load_settings(EXAMPLES / "badges.toml").clicks
    [rows] = QuerySource(spark, clicks, (datetime(2012, 1, 1), datetime(2014, 1, 1))).read([None])
    found, log = rows.table.toDF("user_id", "seconds", "modality").toPandas(), badges(real_logs / "badges")
    assert (found.user_id.nunique(), len(found)) == (4468, 327_487)

    names = pd.read_csv(real_logs / "badges/badges.csv", index_col="id", skipinitialspace=True).badge
    commonest = names[log.kind.value_counts().index[:7]].str.lower().str.replace(" ", "_")
    expected = zip(log.user, log.seconds, log.kind.map(commonest).fillna("other"), strict=True)
    assert set(found.itertuples(index=False, name=None)) == set(expected)
