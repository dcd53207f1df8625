"""One workdir owns a namespace: both hold the same token."""

import logging
import re
import secrets
import socket
from datetime import UTC, datetime
from enum import Enum, auto

from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.store import Artefacts
from pipeline.digest import digest
from pipeline.errors import Damaged, NotOwner
from pipeline.publishing.control import Control, encode
from pipeline.records import Record
from pipeline.workdir.ledger import OwnerToken

_log = logging.getLogger(__name__)

_TAKE_OVER = "Give this deployment a redis.namespace of its own or, to take this one over, run `feedquota claim`."


class Owner(Record):
    token: str
    # For people. A workdir may move, and hosts may mount it in different places.
    workdir: str
    host: str
    since: int  # epoch microseconds

    def __str__(self) -> str:
        return f"the workdir {self.workdir} (from {self.host}, {datetime.fromtimestamp(self.since / 1e6, UTC):%FT%TZ})"


class Ownership(Enum):
    OURS = auto()
    UNMARKED = auto()  # ours, but one side lacks the token: Redis was emptied, or it dates from release 0.1
    UNUSED = auto()  # empty, and the workdir has never published
    VACANT = auto()  # empty, while the workdir owns a namespace elsewhere


class OwnerRegistry:
    def __init__(self, control: Control, artefacts: Artefacts) -> None:
        self._control, self._artefacts = control, artefacts
        self._location, self._ledger = artefacts.workdir.location, artefacts.workdir.ledger
        self._place = _without_secrets(self._location)
        settings = control.redis.settings
        self._namespace = f'The namespace "{settings.namespace}"'
        url = settings.url.get_secret_value() if settings.url else ""
        self._address = digest(_without_secrets(url), re.findall(r"[?&]db=(\d+)", url), settings.namespace)

    def is_ours(self, *, refuse_vacant: bool = False) -> bool:
        """False if nobody owns the namespace. Raises NotOwner if another does or, with `refuse_vacant`, if VACANT."""
        return self._ownership(refuse_vacant) in (Ownership.OURS, Ownership.UNMARKED)

    def _ownership(self, refuse_vacant: bool = False) -> Ownership:
        owner, ours = self._owner(), self._ledger.owner_token()
        if owner is None:
            return self._ownership_without_owner(ours, refuse_vacant)
        if ours and ours.token == owner.token:
            return Ownership.OURS if ours.address == self._address else Ownership.UNMARKED
        if ours is None and self._has_lost_the_token_of(owner):
            return Ownership.UNMARKED
        if owner.workdir != self._place:
            raise NotOwner(f"{self._namespace} belongs to {owner}, and not to {self._location}. {_TAKE_OVER}")
        cause = "it has published to another Redis or namespace since" if ours else "that file is missing or damaged"
        raise NotOwner(
            f"{self._namespace} belongs to {owner}, but {self._ledger.owner_token_place()} does not hold its token: "
            f"{cause}. Check redis.url and, if this is the Redis that the workdir should serve, run `feedquota claim`."
        )

    def secure(self) -> bytes:
        """Give the token to the side that lacks it. Returns the owner's key, which a swap must find unchanged."""
        stored = self._control.stored("owner")
        if self._ownership() is Ownership.OURS and stored:
            return stored
        with self._control.turn():
            try:
                self._mark(self._ownership())
            except OSError as error:
                if self._ownership() is Ownership.VACANT:
                    raise
                _log.warning("Warning: could not record that this workdir owns the namespace. %s", error)
            return self._control.stored("owner")

    def claim(self) -> Owner | None:
        """Become the owner, and return the former one."""
        with self._control.turn():
            former = None
            try:
                former = self._owner()
            except Damaged:
                _log.warning("Warning: the record of the former owner is damaged.")
            self._renew()
            return former

    def _ownership_without_owner(self, ours: OwnerToken | None, refuse_vacant: bool) -> Ownership:
        live = self._control.live()
        owns_another = ours is not None and ours.address != self._address
        if live is None and not owns_another:
            return Ownership.UNMARKED if ours or self._ledger.has_swaps() else Ownership.UNUSED
        if live is None and not refuse_vacant:
            return Ownership.VACANT
        if live is None:
            raise NotOwner(
                f"{self._namespace} of this Redis is empty, and {self._location} owns one elsewhere. "
                "Check redis.url or, to move here, run `feedquota publish` or `feedquota claim`."
            )
        if owns_another:
            raise NotOwner(
                f"{self._namespace} of this Redis serves {live.version}, and {self._location} owns one "
                "elsewhere. Check redis.url or, to move here, run `feedquota claim`."
            )
        if live.version in self._artefacts.names(Quotas):
            return Ownership.UNMARKED
        raise NotOwner(
            f"{self._namespace} belongs to another workdir: it serves {live.version}, which "
            f"{self._location} does not hold. {_TAKE_OVER}"
        )

    def _has_lost_the_token_of(self, owner: Owner) -> bool:
        """Whether a workdir that cannot read its token is that owner. A copy's name is random, so it is proof."""
        is_same_place = owner.workdir == self._place
        try:
            has_torn_token = self._ledger.has_owner_token()
            _, last_copy = self._ledger.last_swap()
        except OSError:
            return is_same_place
        if is_same_place and has_torn_token:
            return True
        last = [pointer for pointer in self._control.kept() if pointer.copy_name == last_copy]
        return any(is_same_place or pointer.live_since >= owner.since for pointer in last)

    def _mark(self, ownership: Ownership) -> None:
        if ownership is Ownership.OURS:
            return
        owner, ours = self._owner(), self._ledger.owner_token()
        if owner:
            self._ledger.set_owner_token(OwnerToken(token=owner.token, address=self._address))
        elif ours and ours.address == self._address:
            self._set_owner(ours.token)
        else:
            if ours:
                _log.warning("Warning: this workdir moves to this Redis. Its former one now needs `feedquota claim`.")
            self._renew()

    def _renew(self) -> None:
        ours = OwnerToken(token=secrets.token_hex(16), address=self._address)
        self._ledger.set_owner_token(ours)
        self._set_owner(ours.token)

    def _set_owner(self, token: str) -> None:
        owner = Owner(token=token, workdir=self._place, host=socket.gethostname(), since=self._control.redis.now())
        self._control.overwrite("owner", encode(owner))

    def _owner(self) -> Owner | None:
        return self._control.read("owner", Owner)


def _without_secrets(uri: str) -> str:
    return re.sub(r"://.*@", "://", uri.partition("?")[0]) if "://" in uri else uri
