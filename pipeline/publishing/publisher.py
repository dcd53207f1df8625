"""Writes a version as a new copy, reads it back, and swaps the pointer to it."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pipeline.errors import FeedquotaError, Refused
from pipeline.publishing import buckets
from pipeline.publishing.buckets import Part
from pipeline.publishing.control import Control, Lease, Verdict
from pipeline.publishing.room import bytes_per_user, refuse_unfit_shards
from pipeline.publishing.session import Session
from pipeline.workdir import Workdir
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.manifests import Quotas
from pipeline.workdir.pointer import Hold, Pointer

_log = logging.getLogger(__name__)

_SLOWEST_USERS_PER_SECOND = 10_000  # sizes the lease of a large version


@dataclass(frozen=True)
class Writers:
    """Who writes a version's parts: by default this process alone."""

    count: int = 1
    run: Callable[[Callable[[range], Any], list[range]], list[Any]] = lambda write, shares: list(map(write, shares))


THIS_PROCESS = Writers()


class Publisher:
    def __init__(self, session: Session, workdir: Workdir) -> None:
        self.session, self.workdir, self.control = session, workdir, Control(session)

    def pointer_to(self, quotas: Quotas) -> Pointer:
        return Pointer(
            version=quotas.name,
            day=quotas.day,
            cutoff=quotas.cutoff,
            stale_at=int((quotas.cutoff + self.session.settings.stale_after).timestamp()),
            ticket=self.workdir.artefacts.ticket(quotas),
            users=quotas.users,
            buckets=quotas.buckets,
            slots=quotas.slots,
            experiment=quotas.experiment,
            arms=quotas.arms,
        )

    def put(
        self, quotas: Quotas, pointer: Pointer, writers: Writers = THIS_PROCESS, *, restoring: bool = False
    ) -> Verdict:
        """Whatever the verdict, Redis is left with no key of a copy that did not go live."""
        self.control.clean_up()
        refuse_unfit_shards(self.session, quotas.users * bytes_per_user(next(self._parts(quotas))))
        cap = self.session.settings.max_users_per_second * len(self.session.shards()) or math.inf
        with self._leased(pointer, restoring, min(cap / 2, _SLOWEST_USERS_PER_SECOND)) as lease:
            faults = self._write(quotas, lease, writers, cap)
            # Without its lease a copy may be half deleted, and the swap then says why the lease went.
            if self.control.lease_stands(lease.copy):
                kept = buckets.for_each_bucket(self.session, lease.copy, range(quotas.buckets), "PERSIST")
                faults = faults or quotas.buckets - kept
                if faults and self.control.lease_stands(lease.copy):
                    raise Refused(
                        f"{faults:,} of {quotas.buckets:,} buckets read back from Redis differ from what was "
                        "written (limit 0). Look for a restart, a failover or evictions, then rerun."
                    )
                self.session.wait_for_replicas()
            verdict = self.swap(pointer.changed(copy_name=lease.copy), restoring=restoring)
        if verdict == "lease_lost":
            raise FeedquotaError("The new copy's lease ran out, or Redis lost it. Nothing was swapped; rerun.")
        return verdict

    def swap(self, pointer: Pointer, *, restoring: bool) -> Verdict:
        if not pointer.went_live:  # a restored pointer still follows what it followed
            pointer = pointer.changed(follows=self._version_before(pointer.version))
        verdict = self.control.swap(pointer, restoring=restoring)
        if verdict == "swapped":
            try:
                self.last_live()
                # Until replicas have the new pointer, a failover could bring back the one before.
                self.session.wait_for_replicas()
                self.control.clean_up()
            except FeedquotaError as error:
                _log.warning("The version is live, but old copies stay until the next round. %s", error)
        return verdict

    def last_live(self) -> Pointer | None:
        """What Redis serves or, if it has lost data, what the ledger says that it should."""
        if live := self.control.live():
            self.workdir.ledger.record_swap(live)  # in case its publisher died just after the swap
        return self.workdir.ledger.last_live()

    def hold(self) -> Hold | None:
        return self.workdir.ledger.hold() or self.control.hold()

    def set_hold(self, hold: Hold | None) -> None:
        """Redis's copy stops a swap that is under way. The workdir's outlives Redis."""
        self.control.set_hold(hold)
        self.workdir.ledger.set_hold(hold)

    def is_whole(self, quotas: Quotas, copy: str, *, every_user: bool = False) -> bool:
        """Without `every_user` it goes by the sizes of the buckets alone, which is quick."""
        if every_user:
            return not self.faulty_buckets(quotas, copy, every_user=True)
        fields = buckets.for_each_bucket(self.session, copy, range(quotas.buckets), "HLEN")
        return fields == quotas.users + quotas.buckets

    def faulty_buckets(self, quotas: Quotas, copy: str, *, every_user: bool = False) -> int:
        return sum(
            buckets.faulty_buckets(self.session, part, copy, every_user=every_user) for part in self._parts(quotas)
        )

    def _version_before(self, version: str) -> str | None:
        """Where a rollback from `version` goes, which is never to another copy of itself."""
        last = self.last_live()
        if last is None:
            return None
        return last.follows if last.version == version else last.version

    def _write(self, quotas: Quotas, lease: Lease, writers: Writers, users_per_second: float) -> int:
        """Returns the number of buckets that did not read back as written."""
        parts = range(buckets.part_count(quotas))
        count = min(len(parts), writers.count)
        write = partial(_write_parts, self.session, self.workdir.artefacts, quotas, lease, users_per_second / count)
        results = writers.run(write, [parts[writer::count] for writer in range(count)])
        for result in results:
            if isinstance(result, FeedquotaError):
                raise result
        return sum(results)

    def _parts(self, quotas: Quotas) -> Iterator[Part]:
        if (found := self.workdir.artefacts.count_rows(quotas)) != quotas.users:
            raise Refused(
                f"{self.workdir.artefacts.data_uri(quotas)} holds {found:,} of its {quotas.users:,} users. "
                "Restore its files, or rebuild the day with `feedquota backfill --rebuild`."
            )
        return (Part.read(self.workdir.artefacts, quotas, number) for number in range(buckets.part_count(quotas)))

    @contextmanager
    def _leased(self, pointer: Pointer, restoring: bool, users_per_second: float) -> Iterator[Lease]:
        seconds = self.session.settings.lease.total_seconds() + pointer.users / users_per_second
        lease = self.control.lease(pointer, seconds, restoring=restoring)
        try:
            yield lease
        finally:
            # If Redis is gone, the buckets expire with the lease or go in the next cleanup.
            with suppress(FeedquotaError):
                self.control.discard(lease.copy, pointer.buckets, revoke=True)


def _write_parts(
    session: Session, artefacts: Artefacts, quotas: Quotas, lease: Lease, users_per_second: float, numbers: range
) -> int | FeedquotaError:
    """Returns an error rather than raise it, so that it reaches the driver as it is and Spark does not retry."""
    faults = 0
    try:
        for part in (Part.read(artefacts, quotas, number) for number in numbers):
            buckets.write_part(session, part, lease.copy, lease.expires_at, users_per_second)
            faults += buckets.faulty_buckets(session, part, lease.copy)
    except FeedquotaError as error:
        return error
    return faults
