"""What the engineer on call does to Redis: rollback, resume, refill, claim and verify."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

from pipeline.artefacts.manifests import Quotas
from pipeline.errors import Damaged, FeedquotaError, InputError, Refused
from pipeline.publishing.buckets import incomplete_buckets
from pipeline.publishing.erasing import impose_our_list
from pipeline.publishing.failover import durably
from pipeline.publishing.namespace import Namespace
from pipeline.publishing.restore import load_version, restore_last_live, restore_with_hold
from pipeline.workdir.pointer import Hold, Pointer

_log = logging.getLogger(__name__)


class Recovery:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._control, self._serving, self._workdir = namespace.control, namespace.serving, namespace.workdir

    def prepare_rollback(self, *, to: str | None, by: str, reason: str | None) -> Hold:
        """Choose the version to go back to, and return the hold that names it."""
        self._namespace.verify_owner()
        version = to.removeprefix(f"{Quotas.kind}/") if to else self._previous_version()
        if not version:
            raise InputError(
                "There is no earlier version to go back to. Choose one from `feedquota versions` with --to."
            )
        if to:
            self._warn_unless_it_passed_the_checks(version)
        return self._hold_at(version, by, reason)

    def rollback(self, hold: Hold) -> None:
        """Make the hold's version live and hold publishing. If it cannot do both, it does neither."""

        def change() -> None:
            self._namespace.verify_owner()
            restore_with_hold(self._namespace, hold)

        self._namespace.publish_durably(change, needs_replicas=False)

    def resume(self) -> None:
        def change() -> None:
            self._namespace.verify_owner()
            if self._hold_if_readable():  # its rollback may have undone that policy on purpose
                self._workdir.ledger.set_applied(None)
            self._serving.lift_hold()

        durably(self._control, change, needs_replicas=False)

    def refill(self) -> None:
        """Put back what the ledger says was last live."""

        def change() -> None:
            self._namespace.verify_owner(may_move=True)
            restore_last_live(self._namespace)

        self._namespace.publish_durably(change)

    def claim(self) -> str | None:
        """Take the namespace over, with its live version and its hold. Returns the workdir that owned it."""
        former: list[str] = []

        def change() -> None:
            if not self._is_ours():
                impose_our_list(self._namespace)
                if owner := self._namespace.owners.claim():
                    former.append(owner.workdir)
            self._namespace.verify_owner()

        durably(self._control, change)
        return former[0] if former else None

    def verify(self) -> Pointer:
        """Compare the pointer, the hold and every user in Redis with the workdir. Returns what is live."""
        if self._namespace.owners.is_ours():
            self._serving.catch_up_ledger(quietly=True)
        live, last = self._control.live(), self._serving.last_live()
        if last is None:
            raise FeedquotaError("Nothing has been published. Run `feedquota run` first.")
        differences = list(self._compare(live, last))
        for kept in self._control.kept():
            if kept != live and incomplete_buckets(self._namespace.redis, kept):
                _log.warning("Warning: the previous version is not whole in Redis, so a rollback needs the workdir.")
        if differences:
            raise Refused(f"{'. '.join(differences)}. `feedquota publish` puts the record back.")
        return last

    def _compare(self, live: Pointer | None, last: Pointer) -> Iterator[str]:
        if live != last:
            yield f"Redis serves {live.version if live else 'nothing'}, but the record has {last.version}"
        elif faults := self._namespace.faulty_buckets(load_version(self._namespace, last.version), last.copy_name):
            yield f"{faults:,} of {last.buckets:,} buckets of {last.version} differ from the record, or will expire"
        if any(kept.erased_through < self._workdir.erasures.latest for kept in self._control.kept()):
            yield "Redis has missed an erasure"
        hold, in_redis = self._serving.hold(), self._control.stored("hold")
        if bool(hold) != bool(in_redis):
            yield "Redis has lost the hold" if hold else "Redis has a hold that was lifted"

    def _is_ours(self) -> bool:
        with suppress(Refused, Damaged):
            return self._namespace.owners.is_ours()
        return False

    def _hold_at(self, version: str, by: str, reason: str | None) -> Hold:
        current = self._hold_if_readable()
        if current and current.version == version and reason is None:
            return current
        now = datetime.fromtimestamp(self._namespace.redis.now() // 1_000_000, UTC)
        since = max(now, current.since) if current else now  # of two holds, the later one counts
        reason = reason or (current.reason if current else "no reason given")
        return Hold(id=secrets.token_hex(6), by=by, reason=reason, since=since, version=version)

    def _hold_if_readable(self) -> Hold | None:
        with suppress(InputError, OSError):
            return self._serving.hold()
        return None

    def _previous_version(self) -> str | None:
        hold = self._hold_if_readable()
        if hold and hold.version:  # so that repeating a rollback goes no further back
            return hold.version
        try:
            last = self._serving.last_live()
        except (InputError, OSError):
            if (last := self._control.live()) is None:
                raise
        if last is None:
            return None
        with suppress(InputError, OSError):
            return self._workdir.ledger.last_clean_before(last.version) or last.follows
        return last.follows

    def _warn_unless_it_passed_the_checks(self, version: str) -> None:
        with suppress(InputError, OSError):
            served = chain(self._control.kept(), self._workdir.ledger.readable_swaps())
            was_served = any(pointer.version == version for pointer in served)
            if was_served or version not in self._namespace.artefacts.names(Quotas):
                return
            if findings := self._workdir.reports.refusals().get(version):
                _log.warning("Warning: the checks refused %s, and a rollback skips them. %s", version, findings)
            else:
                _log.warning("Warning: %s was never served, and may never have been checked.", version)
