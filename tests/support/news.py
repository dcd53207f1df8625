"""Simulated news in the MIND format, with one planted reason to click at a time."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from pipeline.lab.impressions.log import ImpressionLog
from pipeline.lab.impressions.mind import read_mind

TOPICS = 6
CATEGORIES = ["news", "sports", "video"]
EDITIONS = [0, 1, 2]  # the hours at which articles come out, before anybody reads


def write_news(folder, plant="topics", days=6, users=250, seed=0):
    """Each day has its own articles, so none of the last day's was seen in training. Days count from 1 March 2026.

    topics: a user clicks on their own topic.
    dwell: they also fall for one other topic a day, and leave it within seconds.
    skips: nobody cares for sponsored articles, but they are shown so often that they get as many clicks.
    editions: a user clicks on what was published in their own hour, whatever it is about.
    """
    rng, news, behaviors = np.random.default_rng(seed), [], []
    taste = rng.integers(len(EDITIONS) if plant == "editions" else TOPICS, size=users)

    def log(user, time, items, clicks):
        shown = " ".join(f"N{item}-{int(click)}" for item, click in zip(items, clicks, strict=True))
        when = f"{time.month}/{time.day}/{time:%Y} {time.hour % 12 or 12}:{time:%M:%S %p}"
        behaviors.append(f"{len(behaviors) + 1}\t{user}\t{when}\t\t{shown}\n")

    for day in range(days):
        midnight, ids = datetime(2026, 3, 1) + timedelta(day), np.arange(120) + len(news)
        topic, edition = rng.integers(TOPICS, size=len(ids)), rng.integers(len(EDITIONS), size=len(ids))
        sponsored = (rng.random(len(ids)) < 0.1) & (plant == "skips")
        for item, own, paid in zip(ids, topic, sponsored, strict=True):
            words = [f"t{own}w{word}" for word in rng.integers(8, size=3)] + ["sponsored"] * int(paid)
            news.append(f'N{item}\t{CATEGORIES[own % 3]}\tsub\t"The {" ".join(words)}\tAn abstract\turl\t[]\t[]\n')
        for number, hour in enumerate(EDITIONS):
            log("desk", midnight + timedelta(hours=hour), ids[edition == number], np.zeros(sum(edition == number)))
        exposure = np.where(sponsored, 8, 1) / np.where(sponsored, 8, 1).sum()
        for user in range(users):
            time = midnight + timedelta(hours=4, seconds=int(rng.integers(15 * 3600)))
            # With dwell planted, sessions are anonymous: each day's is a new id with new tastes.
            name, (liked, bait) = f"U{user}", (taste[user], -1)
            if plant == "dwell":
                name, (liked, bait) = f"S{day}x{user}", rng.choice(TOPICS, 2, replace=False)
            for step in range(6 if plant == "dwell" else 3):
                shown = rng.choice(len(ids), 10, replace=False, p=exposure)
                appeal = np.where((edition if plant == "editions" else topic)[shown] == liked, 12.0, 1)
                if plant == "dwell" and step < 4:
                    appeal = np.where(topic[shown] == (bait if rng.random() < 0.65 else liked), 100.0, 1)
                appeal *= np.where(sponsored[shown], 0.2, 1)
                choice = rng.choice(len(shown), p=appeal / appeal.sum())
                log(name, time, ids[shown], np.arange(len(shown)) == choice)
                stays = plant != "dwell" or topic[shown[choice]] == liked
                time += timedelta(seconds=int(rng.integers(70, 250) if stays else rng.integers(2, 8)))
    folder.mkdir(exist_ok=True)
    (folder / "news.tsv").write_text("".join(news))
    (folder / "behaviors.tsv").write_text("".join(behaviors))
    return folder


def read_news(folder):
    return ImpressionLog(read_mind(str(folder), ZoneInfo("UTC"), 0), ZoneInfo("UTC"))
