"""Serves the live round's scores under a changed policy or split, without reading the log."""

from functools import partial

from pipeline.artefacts.manifests import Quotas
from pipeline.feed import Feed
from pipeline.round.outdated import applying_policy, when_config_was_read
from pipeline.round.round import MOST_PLANS, Round
from pipeline.workdir.reports import Report


def republish(feed: Feed, *, allow_drift: bool = False) -> Report | None:
    """Make the live round's quotas again, and publish them. None if this workdir has no live round."""
    report = replanned = None
    for _ in range(MOST_PLANS):
        with feed.publisher() as publisher:
            publisher.verify_owner(may_move=True)
            live = publisher.last_live()
            if live is None or live == replanned or live.version not in feed.artefacts.names(Quotas):
                break
            publisher.refuse_if_held()
            config_read = when_config_was_read(feed, publisher.now())
        earlier = feed.artefacts.require(Quotas, live.version)
        if earlier.source is None:
            break
        change = Round(feed, reuse="any", allow_drift=allow_drift)
        quotas = change.perform(partial(change.quotas_again, earlier), reports_failure=False)
        feed.artefacts.tickets.stamp(quotas, live.ticket)
        with applying_policy(feed, config_read):
            report = change.perform(partial(change.publish, quotas))
        replanned = live
        if report.outcome != "superseded":  # by a round that may have begun before the change
            break
    return report
