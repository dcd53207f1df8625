"""The last stage: checks a round's quotas and makes them live."""

import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.artefacts.manifests import Quotas
from pipeline.checks.gate import Verdict, check
from pipeline.errors import FeedquotaError, Refused
from pipeline.feed import Feed
from pipeline.publishing.clock import by_redis_clock, outranks
from pipeline.publishing.erasing import mend_kept_copies
from pipeline.publishing.failover import durably
from pipeline.publishing.publisher import THIS_PROCESS, Publisher, Writers
from pipeline.publishing.restore import restore_last_live
from pipeline.round.outdated import decline_outdated_policy, decline_outdated_split
from pipeline.round.report import report_round
from pipeline.round.tidying import tidy_workdir
from pipeline.workdir.round_report import Outcome, Report

_log = logging.getLogger(__name__)

_FEWEST_PARTS_FOR_SPARK = 6  # from about 500,000 users
_MOST_WRITERS = 32


class _Try(NamedTuple):
    outcome: Outcome
    quotas: Quotas  # as they are after any erasure
    verdict: Verdict | None = None  # of the checks, if it got that far


def publish(feed: Feed, quotas: Quotas, *, allow_drift: bool = False) -> Report:
    decline_outdated_split(feed, quotas)
    started, tries = time.time(), list[_Try]()
    with feed.publisher() as publisher:

        def try_once() -> None:
            tries.append(_make_live(feed, publisher, quotas, allow_drift))

        durably(publisher.control, try_once)
        publisher.tidy()
    # After a failover that lost nothing, the second try finds the first one's work.
    ended = next((one for one in reversed(tries) if one.outcome != "unchanged"), tries[-1])
    if ended.outcome == "superseded":
        _log.info(
            "A later round is live, so this one is only recorded. To serve a correction, run `feedquota refresh`."
        )
    report = report_round(feed, ended.quotas, ended.outcome, ended.verdict, publish_seconds=time.time() - started)
    tidy_workdir(feed)
    decline_outdated_split(feed, quotas)  # it may have changed during the publish
    return report


def require_redis(feed: Feed) -> None:
    """Fail unless Redis answers, is ours to write to, and knows of no erasure that the workdir lacks."""
    with feed.publisher() as publisher:
        publisher.session.shards()
        if publisher.ownership.standing().is_ours:
            feed.workdir.erasures.confirm(publisher.control.erased_through())


def refuse_if_held(publisher: Publisher) -> None:
    if hold := publisher.served.hold():
        raise Refused(
            f"Publishing is on hold since {hold.since:%FT%TZ}, by {hold.by}: {hold.reason}. "
            "Lift the hold with `feedquota resume`, then rerun."
        )


def _make_live(feed: Feed, publisher: Publisher, quotas: Quotas, allow_drift: bool) -> _Try:
    if publisher.verify_owner(may_move=True):
        mend_kept_copies(publisher.control, feed.artefacts)
        publisher.served.redact_hold(feed.workdir.erasures)
    refuse_if_held(publisher)
    quotas, now = feed.artefacts.verify_and_purge(quotas), publisher.session.now()
    pointer = by_redis_clock(publisher.pointer_to(quotas), now)
    live, last = publisher.control.live(), publisher.served.last_live()
    if live and live == last and live.version == quotas.name and not publisher.faulty_buckets(quotas, live.copy_name):
        return _Try("unchanged", quotas)
    if last and outranks(last, pointer.order, publisher.session.now()):
        if live != last:  # Redis was emptied, which is no reason to serve an older day
            restore_last_live(publisher)
        return _Try("superseded", quotas)
    decline_outdated_policy(feed, quotas, pointer.ticket, publisher.session.now())
    verdict = check(feed, quotas, last, allow_drift=allow_drift)
    pointer = pointer.changed(anchor=verdict.anchor)
    swap = publisher.patch(quotas, pointer) or publisher.put(quotas, pointer, _writers_for(feed, quotas))
    if swap == "swapped":
        decline_outdated_policy(feed, quotas, pointer.ticket, publisher.session.now())  # applied during the writing
        return _Try("published", quotas, verdict)
    refuse_if_held(publisher)
    if swap == "held":
        raise FeedquotaError("A hold was set and lifted while this round was being published. Rerun.")
    return _Try("superseded", quotas, verdict)


def _writers_for(feed: Feed, quotas: Quotas) -> Writers:
    """Spark's executors, unless the version is so small that this process is done before they could start."""
    if quotas.parts < _FEWEST_PARTS_FOR_SPARK or feed.settings.redis.is_embedded:
        return THIS_PROCESS

    def run(write: Callable[[range], Any], shares: list[range]) -> list[Any]:
        with feed.spark("write the quotas") as spark:
            return spark.sparkContext.parallelize(shares, len(shares)).map(write).collect()

    with feed.spark("write the quotas") as spark:
        return Writers(min(spark.sparkContext.defaultParallelism, _MOST_WRITERS), run)
