"""Keeps a round from undoing what an operator changed after it was planned: the split, or the policy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.artefacts.manifests import Quotas
from pipeline.config import Settings
from pipeline.errors import FeedquotaError
from pipeline.feed import Feed
from pipeline.quota.settings import QuotaSettings
from pipeline.workdir.ledger import Applied


class OutdatedPlan(FeedquotaError):
    """The quotas have to be made again, under `settings` and today's split."""

    def __init__(self, quotas: Quotas, settings: Settings) -> None:
        super().__init__(f"The experiment or the policy changed while {quotas.name} was being made. Rerun.")
        self.settings = settings


def decline_outdated_split(feed: Feed, quotas: Quotas) -> None:
    if not quotas.is_split_as(feed.workdir.ledger.experiment()):
        raise OutdatedPlan(quotas, feed.settings)


def decline_outdated_policy(feed: Feed, quotas: Quotas, ticket: int, now: int) -> None:
    """Raise OutdatedPlan if another policy was applied since the round began. Times are by Redis's clock."""
    applied = feed.workdir.ledger.applied()
    config_read = when_config_was_read(feed, now)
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
    """Record the policy before it goes live, so that a running round sees it. One that is refused is taken back."""
    ledger, settings = feed.workdir.ledger, feed.settings
    quota = settings.quota.model_dump(mode="json", exclude_unset=True)
    before = ledger.applied()
    ours = Applied(at=config_read, quota=quota, modalities=settings.modalities)
    if not (before and before.at > config_read):  # or else a later command has applied its own
        ledger.set_applied(ours)
    try:
        yield
    except BaseException:
        live = feed.artefacts.manifest_or_none(Quotas, ledger.live_version())
        if ledger.applied() == ours and not (live and _follows(live, settings)):
            ledger.set_applied(before)
        raise


def _follows(quotas: Quotas, settings: Settings) -> bool:
    return quotas.modalities == settings.modalities and all(
        quotas.arm_follows(arm, settings) for arm in quotas.policies
    )


def when_config_was_read(feed: Feed, now: int) -> int:
    """The epoch microsecond at which this command read its config, by Redis's clock, which says `now`."""
    return now - round((time.monotonic() - feed.opened) * 1e6)
