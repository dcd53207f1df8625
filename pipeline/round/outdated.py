"""Keeps a round from undoing what an operator changed after it was planned: the split, or the policy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.config import Settings
from pipeline.errors import FeedquotaError
from pipeline.feed import Feed
from pipeline.quota.settings import QuotaSettings
from pipeline.workdir.ledger import Applied
from pipeline.workdir.manifests import Quotas


class OutdatedPlan(FeedquotaError):
    """The quotas have to be made again, under `settings` and today's split."""

    def __init__(self, quotas: Quotas, settings: Settings) -> None:
        super().__init__(f"The experiment or the policy changed while {quotas.name} was being made. Rerun.")
        self.settings = settings


def decline_outdated_split(feed: Feed, quotas: Quotas) -> None:
    if not quotas.is_split_as(feed.workdir.ledger.experiment()):
        raise OutdatedPlan(quotas, feed.settings)


def decline_outdated_policy(feed: Feed, quotas: Quotas, ticket: int, now: int) -> None:
    """`ticket` is the round's. It and `now` are by Redis's clock."""
    applied, config_read = feed.workdir.ledger.applied(), when_config_was_read(feed, now)
    if applied is None or applied.at < min(ticket, config_read):
        return
    settings = feed.settings
    if config_read < applied.at:
        quota = QuotaSettings.model_validate(applied.quota, extra="ignore")
        settings = settings.model_copy(update={"quota": quota, "modalities": applied.modalities})
    if not _follows(quotas, settings):
        raise OutdatedPlan(quotas, settings)


@contextmanager
def applying_policy(feed: Feed, config_read: int) -> Iterator[None]:
    """Recorded first, so that a round that is being published sees it. A policy that is refused is taken back."""
    ledger, settings = feed.workdir.ledger, feed.settings
    quota = settings.quota.model_dump(mode="json", exclude_unset=True)
    before, ours = ledger.applied(), Applied(at=config_read, quota=quota, modalities=settings.modalities)
    if not (before and before.at > config_read):  # or else a later command has applied its own
        ledger.set_applied(ours)
    try:
        yield
    except BaseException:
        live = feed.workdir.artefacts.peek(Quotas, ledger.live_version())
        if ledger.applied() == ours and not (live and _follows(live, settings)):
            ledger.set_applied(before)
        raise


def _follows(quotas: Quotas, settings: Settings) -> bool:
    return quotas.modalities == settings.modalities and all(
        quotas.arm_follows(arm, settings) for arm in quotas.policies
    )


def when_config_was_read(feed: Feed, now: int) -> int:
    """In epoch microseconds by Redis's clock, which says `now`."""
    return now - round((time.monotonic() - feed.opened) * 1e6)
