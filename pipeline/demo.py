"""The whole pipeline on simulated clicks, local Spark and an embedded Redis."""

import logging
import shutil
from pathlib import Path
from typing import NamedTuple

from feedquota_client import Quota
from pipeline.artefacts.manifests import Sequences
from pipeline.artefacts.store import Artefacts
from pipeline.config import DEFAULT_FILE, load_settings
from pipeline.config.arms import ArmSettings
from pipeline.config.checks import CheckSettings
from pipeline.cutoff import Cutoff, yesterday
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.operations.lookup import get_quotas
from pipeline.round.apply import republish
from pipeline.round.round import Round
from pipeline.simulation.clicks import SURFACES, write_clicks
from pipeline.training.train import train

_log = logging.getLogger(__name__)

_DAYS = 21
_HEADING = "# Written by `feedquota demo`, which replaces it, clicks/ and workdir/ on every run."
_CONFIG = f"""{_HEADING}
workdir = "workdir"

[clicks]
path = "clicks"

[context]
surface = "surface"

[training]
max_epochs = 4

[quota]
floors = {{ article = 1 }}

[redis]
url = "embedded"
"""


class Demo(NamedTuple):
    users: list[tuple[list[str], Quota]]  # a few users' recent clicks, each with their quota
    pages: dict[str, Quota]  # the first user's, by what they aim at


def run_demo(folder: Path, users: int) -> Demo:
    """Every quota that it returns was read from Redis."""
    # The environment may name a production Redis, which must never get simulated quotas.
    settings = load_settings(_fresh_config(folder), environment=False)
    cutoff = Cutoff.after(yesterday(settings.timezone), settings.timezone)
    clicks = write_clicks(folder / "clicks", users, cutoff.window(_DAYS), settings.timezone)
    _log.info("Simulated %s clicks of %s users over %s days", f"{clicks:,}", f"{users:,}", _DAYS)
    feed = Feed(settings)
    train(feed, cutoff)
    Round(feed).run(cutoff)
    recent = _recent_clicks(feed.artefacts)
    quotas = get_quotas(feed, list(recent))
    return Demo(list(zip(recent.values(), quotas, strict=True)), _pages(feed, quotas[0]))


def _pages(feed: Feed, for_clicks: Quota) -> dict[str, Quota]:
    user = [for_clicks.user_id]
    on_surfaces = {f"clicks, on {name}": get_quotas(feed, user, context={"surface": name})[0] for name in SURFACES}
    on_purpose = feed.settings.model_copy(update={"checks": CheckSettings(max_share_change=1)})
    minutes = on_purpose.for_arm("The demo", ArmSettings(quota={"objective": {"clicks": 0, "minutes": 1}}))
    _log.info("Applying quota.objective = { clicks = 0, minutes = 1 }, and then the config's own again")
    republish(Feed(minutes))
    [for_minutes] = get_quotas(feed, user)
    republish(Feed(on_purpose))
    return {"clicks": for_clicks, "minutes": for_minutes, **on_surfaces}


def _fresh_config(folder: Path) -> Path:
    config = folder / DEFAULT_FILE
    is_ours = config.is_file() and config.read_bytes().startswith(_HEADING.encode())
    if folder.exists() and any(folder.iterdir()) and not is_ours:
        raise InputError(f"{folder} holds files that the demo did not write. Give it an empty --folder.")
    for name in ("clicks", "workdir"):
        shutil.rmtree(folder / name, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    config.write_text(_CONFIG, encoding="utf-8")
    return config


def _recent_clicks(artefacts: Artefacts, users: int = 6, clicks: int = 30) -> dict[str, list[str]]:
    snapshot = artefacts.load(Sequences, artefacts.names(Sequences)[-1])
    rows = artefacts.data.dataset(snapshot).to_table(columns=["user_id", "token"]).sort_by("user_id").to_pylist()
    regulars = [row for row in rows if len(row["token"]) >= clicks][:users]
    return {row["user_id"]: [snapshot.tokens[token] for token in row["token"][-clicks:]] for row in regulars}
