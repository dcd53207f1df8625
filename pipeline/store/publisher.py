"""Writes a version as a new copy, reads it back, and swaps the pointer to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from pipeline.errors import FeedquotaError, Refused
from pipeline.store import buckets, keys
from pipeline.store.buckets import Part
from pipeline.store.control import Control, Lease, Pointer, Verdict
from pipeline.store.room import bytes_per_user, refuse_unfit_shards
from pipeline.store.session import Session
from pipeline.workdir import Artefact, Json, Workdir

_log = logging.getLogger(__name__)

_SLOWEST_USERS_PER_SECOND = 10_000  # sizes the lease of a large version


class Publisher:
    def __init__(self, session: Session, workdir: Workdir) -> None:
        self.session, self.workdir, self.control = session, workdir, Control(session)

    def pointer_to(self, quotas: Artefact) -> Pointer:
        cutoff = datetime.fromisoformat(quotas["cutoff"])
        return {
            "format": keys.FORMAT,
            "version": quotas.name,
            "day": quotas["day"],
            "cutoff": f"{cutoff:%Y-%m-%dT%H:%M:%SZ}",
            "stale_at": int((cutoff + self.session.settings.stale_after).timestamp()),
            "ticket": self.workdir.ticket(quotas),
        } | {key: quotas[key] for key in ("users", "buckets", "slots", "arms")}

    def put(self, quotas: Artefact, pointer: Pointer, *, restoring: bool = False) -> Verdict:
        """Whatever the verdict, Redis is left with no key of a copy that did not go live."""
        self.control.clean_up()
        refuse_unfit_shards(self.session, quotas["users"] * bytes_per_user(next(self._parts(quotas))))
        with self._leased(pointer, restoring) as lease:
            faults = self._write(quotas, lease)
            # Without its lease a copy may be half deleted, and the swap then says why the lease went.
            if self.control.lease_stands(lease.copy):
                kept = buckets.for_each_bucket(self.session, lease.copy, range(quotas["buckets"]), "PERSIST")
                faults = faults or quotas["buckets"] - kept
                if faults and self.control.lease_stands(lease.copy):
                    raise Refused(
                        f"{faults:,} of {quotas['buckets']:,} buckets read back from Redis differ from what was "
                        "written (limit 0). Look for a restart, a failover or evictions, then rerun."
                    )
                self.session.wait_for_replicas()
            verdict = self.swap(pointer | {"copy": lease.copy}, restoring=restoring)
        if verdict == "lease_lost":
            raise FeedquotaError("The new copy's lease ran out, or Redis lost it. Nothing was swapped; rerun.")
        return verdict

    def swap(self, pointer: Pointer, *, restoring: bool) -> Verdict:
        if "follows" not in pointer:  # where a rollback goes; a restored version keeps its own
            last = self.last_live() or {}
            pointer = pointer | {
                "follows": last.get("follows" if last.get("version") == pointer["version"] else "version")
            }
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
        """What Redis serves or, if it has lost data, what the record says that it should."""
        if live := self.control.live():
            self.workdir.record_swap(live)  # in case its publisher died just after the swap
        return next(self.workdir.swaps(), None)

    def hold(self) -> Json | None:
        return self.workdir.hold() or self.control.hold()

    def set_hold(self, hold: Json | None) -> None:
        """Redis's copy stops a swap that is under way. The workdir's outlives Redis."""
        self.control.set_hold(hold)
        self.workdir.set_hold(hold)

    def is_whole(self, quotas: Artefact, copy: str, *, every_user: bool = False) -> bool:
        """Without `every_user` it goes by the sizes of the buckets alone, which is quick."""
        if every_user:
            return not self.faulty_buckets(quotas, copy, every_user=True)
        fields = buckets.for_each_bucket(self.session, copy, range(quotas["buckets"]), "HLEN")
        return fields == quotas["users"] + quotas["buckets"]

    def faulty_buckets(self, quotas: Artefact, copy: str, *, every_user: bool = False) -> int:
        return sum(
            buckets.faulty_buckets(self.session, part, copy, every_user=every_user) for part in self._parts(quotas)
        )

    def _write(self, quotas: Artefact, lease: Lease) -> int:
        """Returns the number of buckets that did not read back as written."""
        faults = 0
        for part in self._parts(quotas):
            buckets.write_part(self.session, part, lease.copy, lease.expires_at)
            faults += buckets.faulty_buckets(self.session, part, lease.copy)
        return faults

    def _parts(self, quotas: Artefact) -> Iterator[Part]:
        if (found := self.workdir.count_rows(quotas)) != quotas["users"]:
            raise Refused(
                f"{self.workdir.data_uri(quotas)} holds {found:,} of its {quotas['users']:,} users. "
                "Restore its files, or rebuild the day with `feedquota backfill --rebuild`."
            )
        return (Part.read(self.workdir, quotas, number) for number in range(buckets.part_count(quotas)))

    @contextmanager
    def _leased(self, pointer: Pointer, restoring: bool) -> Iterator[Lease]:
        seconds = self.session.settings.lease.total_seconds() + pointer["users"] / _SLOWEST_USERS_PER_SECOND
        lease = self.control.lease(pointer, seconds, restoring=restoring)
        try:
            yield lease
        finally:
            # If Redis is gone, the buckets expire with the lease or go in the next cleanup.
            with suppress(FeedquotaError):
                self.control.discard(lease.copy, pointer["buckets"], revoke=True)
