"""Writes a version as a new copy, reads it back, and swaps the pointer to it."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.store import Artefacts
from pipeline.errors import FeedquotaError, InputError, Refused
from pipeline.publishing import buckets
from pipeline.publishing.buckets import Part
from pipeline.publishing.control import Control, Verdict
from pipeline.publishing.copies import Copies, Lease
from pipeline.publishing.erasing import announce_erasures
from pipeline.publishing.ownership import Ownership, Standing
from pipeline.publishing.patches import Patch, Unpatchable
from pipeline.publishing.room import bytes_per_user, refuse_unfit_shards
from pipeline.publishing.served import Served
from pipeline.publishing.session import Session
from pipeline.workdir.erasures import ErasedMeanwhile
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
    def __init__(self, session: Session, artefacts: Artefacts) -> None:
        self.artefacts, self.workdir = artefacts, artefacts.workdir
        self.session, self.control = session, Control(session)
        self.copies, self.ownership = Copies(self.control), Ownership(self.control, artefacts)
        self.served = Served(self.control, self.workdir.ledger)
        self._owner: bytes | None = None

    def verify_owner(self, *, may_move: bool = False) -> bool:
        """Before any change: refuse a stranger, and catch Redis and the ledger up with each other.

        Returns False for an empty namespace that is not the workdir's yet, which only writing a copy there takes. If
        the workdir owns another, that would give it up, so only what `may_move` is let in.
        """
        standing = self.ownership.standing()
        if standing.is_ours:
            self._move_in()
        elif standing is Standing.VACANT and not may_move:
            self.ownership.refuse_vacant()
        return standing.is_ours

    def pointer_to(self, quotas: Quotas) -> Pointer:
        return Pointer(
            version=quotas.name,
            day=quotas.day,
            cutoff=quotas.cutoff,
            stale_at=int((quotas.cutoff + self.session.settings.stale_after).timestamp()),
            ticket=self.artefacts.tickets.of(quotas),
            users=quotas.users,
            buckets=quotas.buckets,
            slots=quotas.slots,
            experiment=quotas.experiment,
            arms=quotas.arms,
            erased_through=quotas.erased_through,
        )

    def put(
        self,
        quotas: Quotas,
        pointer: Pointer,
        writers: Writers = THIS_PROCESS,
        *,
        restoring: bool = False,
        hold: Hold | None = None,
    ) -> Verdict:
        """Whatever the verdict, Redis is left with no key of a copy that did not go live."""
        quotas, pointer = self._prepare(quotas, pointer, restoring)
        with self._leased(pointer, restoring) as lease:
            self._keep(quotas, lease, faults=self._write(quotas, lease, writers))
            return self._swap_new(pointer, lease, restoring=restoring, hold=hold)

    def patch(self, quotas: Quotas, pointer: Pointer) -> Verdict | None:
        """As `put`, but it sends only what differs from the live copy. None if that cannot be done."""
        quotas = self.artefacts.verify_and_purge(quotas)
        if (patch := Patch.over(self.control.live(), self.session, self.artefacts, quotas)) is None:
            return None
        quotas, pointer = self._prepare(quotas, pointer, restoring=False)
        with self._leased(pointer, restoring=False) as lease:
            try:
                sent = patch.write(lease, self._users_per_second)
                _log.info("Patched a duplicate of the live copy: %s users", f"{sent:,}")
                if self.copies.lease_stands(lease.copy):
                    patch.keep(lease)
            except Unpatchable as cause:
                if self.copies.lease_stands(lease.copy):  # or else the swap says why it went
                    _log.warning("Warning: the live copy cannot be patched, so every user is written: %s", cause)
                    return None
            self.session.wait_for_replicas()
            return self._swap_new(pointer, lease, restoring=False)

    def _prepare(self, quotas: Quotas, pointer: Pointer, restoring: bool) -> tuple[Quotas, Pointer]:
        quotas = self.artefacts.verify_and_purge(quotas)
        self.workdir.erasures.verify()
        if not restoring:  # a restore that finds no room must have deleted nothing
            self.copies.clean_up()
        refuse_unfit_shards(self.session, quotas.users * bytes_per_user(next(self._parts(quotas))))
        self._move_in()
        announce_erasures(self.control, self.workdir)
        return quotas, quotas.describe_in(pointer)

    @property
    def _users_per_second(self) -> float:
        return self.session.settings.max_users_per_second * len(self.session.shards()) or math.inf

    def _swap_new(self, pointer: Pointer, lease: Lease, *, restoring: bool, hold: Hold | None = None) -> Verdict:
        self.workdir.erasures.confirm()
        verdict = self.swap(pointer.changed(copy_name=lease.copy), restoring=restoring, hold=hold)
        if verdict == "lease_lost":
            raise FeedquotaError("The new copy's lease ran out, or Redis lost it. Nothing was swapped; rerun.")
        return verdict

    def swap(self, pointer: Pointer, *, restoring: bool, hold: Hold | None = None) -> Verdict:
        if self._owner is None:
            self._move_in()
        if not pointer.went_live:  # a restored pointer still follows what it followed
            pointer = pointer.changed(follows=self._version_before(pointer.version))
        last_swap = 0
        with suppress(OSError):  # a rollback must not need the disk
            last_swap, _ = self.workdir.ledger.last_swap()
        verdict = self.control.swap(pointer, self._owner or b"", last_swap, restoring=restoring, hold=hold)
        if verdict == "erased":
            raise ErasedMeanwhile
        if verdict == "disowned":
            self.ownership.standing()
            raise FeedquotaError("Redis lost the namespace's owner while this ran. Nothing was swapped; rerun.")
        if verdict == "swapped":
            self.served.catch_up_ledger()
        return verdict

    def tidy(self) -> None:
        """Only once the replicas have the pointer. Until then, a failover could bring back the one before."""
        try:
            self.copies.clean_up()
        except FeedquotaError as error:
            _log.warning("Warning: old copies stay in Redis until the next round. %s", error)

    def faulty_buckets(self, quotas: Quotas, copy: str) -> int:
        """How many differ from the workdir in any user, or will expire."""
        return sum(buckets.faulty_buckets(self.session, part, copy, is_kept=True) for part in self._parts(quotas))

    def _move_in(self) -> None:
        self._owner = self.ownership.secure()
        self.served.catch_up_ledger(quietly=True)
        self.served.catch_up_redis()

    def _version_before(self, version: str) -> str | None:
        """Where a rollback from `version` goes, which is never to another copy of itself."""
        last = self.control.live() or next(self.workdir.ledger.readable_swaps(), None)
        with suppress(InputError):
            last = self.served.last_live()
        if last is None:
            return None
        return last.follows if last.version == version else last.version

    def _keep(self, quotas: Quotas, lease: Lease, faults: int) -> None:
        # Without its lease a copy may be half deleted, and the swap then says why the lease went.
        if not self.copies.lease_stands(lease.copy):
            return
        faults = faults or buckets.keep_buckets(self.session, lease.copy, range(quotas.buckets))
        if faults and self.copies.lease_stands(lease.copy):
            raise Refused(
                f"{faults:,} of {quotas.buckets:,} buckets read back from Redis differ from what was "
                "written (limit 0). Look for a restart, a failover or evictions, then rerun."
            )
        self.session.wait_for_replicas()

    def _write(self, quotas: Quotas, lease: Lease, writers: Writers) -> int:
        """Returns the number of buckets that did not read back as written."""
        parts, users_per_second = range(quotas.parts), self._users_per_second
        count = min(len(parts), writers.count)
        buckets.open_buckets(self.session, lease.copy, range(quotas.buckets), lease.expires_at)
        write = partial(_write_parts, self.session, self.artefacts, quotas, lease, users_per_second / count)
        results = writers.run(write, [parts[writer::count] for writer in range(count)])
        for result in results:
            if isinstance(result, FeedquotaError):
                raise result
        return sum(results)

    def _parts(self, quotas: Quotas) -> Iterator[Part]:
        return (Part.read(self.artefacts, quotas, number) for number in range(quotas.parts))

    @contextmanager
    def _leased(self, pointer: Pointer, restoring: bool) -> Iterator[Lease]:
        users_per_second = min(self._users_per_second / 2, _SLOWEST_USERS_PER_SECOND)
        seconds = self.session.settings.lease.total_seconds() + pointer.users / users_per_second
        lease = self.copies.lease(pointer, seconds, restoring=restoring)
        try:
            yield lease
        finally:
            # If Redis is gone, the buckets expire with the lease or go in the next cleanup.
            with suppress(FeedquotaError):
                self.copies.discard(lease.copy, pointer.buckets, revoke=True)


def _write_parts(
    session: Session, artefacts: Artefacts, quotas: Quotas, lease: Lease, users_per_second: float, numbers: range
) -> int | FeedquotaError:
    """Returns an error rather than raise it, so that it reaches the driver as it is and Spark does not retry."""
    faults = 0
    try:
        for part in (Part.read(artefacts, quotas, number) for number in numbers):
            buckets.write_part(session, part, lease.copy, users_per_second)
            faults += buckets.faulty_buckets(session, part, lease.copy)
    except FeedquotaError as error:
        return error
    return faults
