"""The last stage: makes a round's quotas live."""

import logging
from typing import Literal

from pipeline.config import Settings
from pipeline.errors import FeedquotaError
from pipeline.jobs.resources import open_redis
from pipeline.store.control import order
from pipeline.store.publisher import Publisher
from pipeline.workdir import Workdir

_log = logging.getLogger(__name__)

Outcome = Literal["published", "unchanged", "superseded"]


def publish(settings: Settings, ref: str) -> Outcome:
    workdir = Workdir(settings.workdir)
    quotas = workdir.open("quotas", ref)
    with open_redis(settings) as session:
        publisher = Publisher(session, workdir)
        pointer, live = publisher.pointer_to(quotas), publisher.record_live()
        if live and live["version"] == quotas.name and not publisher.faulty_buckets(quotas, live["copy"]):
            publisher.control.clean_up()
            return "unchanged"
        verdict = "superseded" if live and order(pointer) < order(live) else publisher.put(quotas, pointer)
    if verdict == "lease_lost":
        raise FeedquotaError("The lease on the new version ran out, or Redis lost it. Nothing was swapped; rerun.")
    return "published" if verdict == "swapped" else "superseded"
