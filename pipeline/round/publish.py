"""The last stage: checks a round's quotas and makes them live."""

import logging
import time
from typing import Literal

from pipeline.config import Settings
from pipeline.errors import Refused
from pipeline.feed import open_publisher, writers_for
from pipeline.operations.retention import prune
from pipeline.operations.rollback import restore_last_live
from pipeline.publishing.control import order
from pipeline.publishing.publisher import Publisher
from pipeline.round import report as reports
from pipeline.round.drift import refuse_drift
from pipeline.workdir import Artefact, Json, Workdir

_log = logging.getLogger(__name__)

Outcome = Literal["published", "unchanged", "superseded"]


def publish(settings: Settings, ref: str, *, allow_drift: bool = False) -> Json:
    """Returns the round's report."""
    quotas = _with_current_split(settings, Workdir(settings.workdir).open("quotas", ref))
    report = _publish(settings, quotas, allow_drift)
    if (newer := _with_current_split(settings, quotas)) is not quotas:  # a ramp came in during the publish
        return publish(settings, newer.ref, allow_drift=allow_drift)
    return report


def _with_current_split(settings: Settings, quotas: Artefact) -> Artefact:
    """A round that began before an experiment was started, ramped or stopped must not undo that."""
    workdir = Workdir(settings.workdir)
    if quotas.manifest.get("split") == workdir.experiment():
        return quotas

    from pipeline.round import stages

    with reports.reporting_failure(settings):
        return workdir.open("quotas", stages.quotas(settings, f"scores/{quotas['source']}"))


def _publish(settings: Settings, quotas: Artefact, allow_drift: bool) -> Json:
    started, warnings = time.time(), list[str]()
    with reports.reporting_failure(settings, quotas), open_publisher(settings) as publisher:
        outcome = _make_live(settings, publisher, quotas, allow_drift, warnings)
    if outcome == "superseded":
        _log.info(
            "A later round is live, so this one is only recorded. To serve a correction, run `feedquota refresh`."
        )
    report = reports.report_round(settings, quotas, outcome, warnings=warnings, publish_seconds=time.time() - started)
    prune(settings)
    return report


def _make_live(
    settings: Settings, publisher: Publisher, quotas: Artefact, allow_drift: bool, warnings: list[str]
) -> Outcome:
    refuse_if_held(publisher)
    pointer, live, last = publisher.pointer_to(quotas), publisher.control.live(), publisher.last_live()
    if (
        live
        and live == last
        and live["version"] == quotas.name
        and publisher.is_whole(quotas, live["copy"], every_user=True)
    ):
        publisher.control.clean_up()
        return "unchanged"
    if last and order(pointer) < order(last):
        if live != last:  # Redis was emptied, which is no reason to serve an older day
            restore_last_live(publisher)
        return "superseded"
    warnings += refuse_drift(settings, pointer, last, allow_drift=allow_drift)
    publisher.writers = writers_for(settings, quotas)
    verdict = publisher.put(quotas, pointer)
    if verdict == "swapped":
        return "published"
    refuse_if_held(publisher)
    return "superseded"


def refuse_if_held(publisher: Publisher) -> None:
    if hold := publisher.hold():
        raise Refused(
            f"Publishing is on hold since {hold['since']}, by {hold['by']}: {hold['reason']}. "
            "Lift the hold with `feedquota resume`, then rerun."
        )
