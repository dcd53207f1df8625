"""What context and minutes gain on KuaiRand's last two days, judged by the shares that a reader gets.

python -m benchmarks.context FOLDER
"""

import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from feedquota_client import QuotaReader
from pipeline.bench.sandbox import sandbox
from pipeline.cli.common import show_rows
from pipeline.config import Settings, load_settings
from pipeline.config.arms import ArmSettings
from pipeline.cutoff import DAY, Cutoff
from pipeline.evaluation.metrics import format_difference, mean_intervals, paired_difference
from pipeline.feed import Feed
from pipeline.round.apply import republish
from pipeline.round.round import Round
from pipeline.training.train import train

TEST_DAYS = [date(2022, 5, 7), date(2022, 5, 8)]
FOR_MINUTES = ArmSettings(quota={"objective": {"clicks": 0, "minutes": 1}})


def read_clicks(folder: Path, settings: Settings) -> pd.DataFrame:
    """With pandas, and so apart from the pipeline. Durations are not capped."""
    log = pd.read_csv(next(folder.glob(settings.clicks.files))).query("is_click == 1").drop_duplicates()
    log = log.merge(pd.read_csv(folder / "video_features_basic_pure.csv").query("video_type != 'AD'"), on="video_id")
    log = log.merge(pd.read_csv(folder / "user_features_pure.csv"), on="user_id")
    kinds = [log.upload_type.isin(["LongPicture", "PictureSet", "PhotoCopy"]), log.server_width > log.server_height]
    day = pd.to_datetime(log.time_ms, unit="ms", utc=True).dt.tz_convert(settings.timezone).dt.date
    return log.assign(slot=np.select(kinds, ["article", "video"], "mini_video"), day=day)


def losses(settings: Settings, clicks: pd.DataFrame, aim: str) -> dict[str, list]:
    """Each click's log loss under the live version, without its context and with it."""
    found = {"is_new": [], aim: [], f"{aim}, in context": []}
    with closing(QuotaReader.from_url(settings.redis.url.get_secret_value(), deadline=30)) as reader:
        for click in clicks.to_dict("records"):
            context = {name: click[column] for name, column in settings.context.items()}
            for name, given in ((aim, None), (f"{aim}, in context", context)):
                quota = reader.get(str(click["user_id"]), context=given)
                found[name].append(-np.log(quota.shares[click["slot"]]))
            found["is_new"].append(quota.source == "fallback")
    return found


def served_on(day: date, settings: Settings, clicks: pd.DataFrame) -> pd.DataFrame:
    clicks = clicks[clicks.day == day]
    Round(Feed(settings), allow_drift=True).run(Cutoff.after(day - DAY, settings.timezone))
    clicks = clicks.assign(**losses(settings, clicks, "clicks"))
    republish(Feed(settings.for_arm("minutes", FOR_MINUTES)), allow_drift=True)
    return clicks.assign(**losses(settings, clicks, "minutes"))


def against_clicks(clicks: pd.DataFrame, pages: str) -> dict[str, str]:
    difference, row = (clicks[pages] - clicks["clicks"]).to_numpy(), {}
    for unit, weights in {"a click": np.ones(len(clicks)), "a second": clicks.play_time_ms.to_numpy()}.items():
        [interval] = mean_intervals(difference[:, None], clicks.user_id.to_numpy(), weights)
        row[unit] = format_difference(paired_difference(difference * weights / weights.mean(), *interval))
    return row


def measure(folder: Path) -> None:
    example = load_settings(Path(__file__).parents[1] / "examples/kuairand.toml", environment=False)
    with sandbox(example) as (feed, _):
        tables = {
            name: getattr(example, name).model_copy(update={"path": str(folder)})
            for name in ("clicks", "items", "users")
        }
        settings = example.model_copy(update={"workdir": feed.settings.workdir, "redis": feed.settings.redis, **tables})
        show_rows(train(Feed(settings), Cutoff.after(TEST_DAYS[0] - DAY, settings.timezone))["contexts"])
        log = read_clicks(folder, settings)
        clicks = pd.concat(served_on(day, settings, log) for day in TEST_DAYS)
    groups = {"returning": clicks[~clicks.is_new], "new": clicks[clicks.is_new], "all": clicks}
    show_rows(
        {"users": group, "clicks": len(own), "pages for": pages} | against_clicks(own, pages)
        for group, own in groups.items()
        for pages in ("clicks, in context", "minutes", "minutes, in context")
    )


if __name__ == "__main__":
    measure(Path(sys.argv[1]).resolve())
