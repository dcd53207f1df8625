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


class Standing(Enum):
    OURS = auto()
    UNMARKED = auto()  # ours, but one side lacks the token: Redis was emptied, or it dates from release 0.1
    UNUSED = auto()  # empty, and the workdir has never published
    VACANT = auto()  # empty, while the workdir owns a namespace elsewhere

    @property
    def is_ours(self) -> bool:
        return self in (Standing.OURS, Standing.UNMARKED)


class Ownership:
    def __init__(self, control: Control, artefacts: Artefacts) -> None:
        self._control, self._artefacts = control, artefacts
        self._workdir, self._ledger = artefacts.workdir, artefacts.workdir.ledger
        settings = control.session.settings
        self._namespace = f'The namespace "{settings.namespace}"'
        url = settings.url.get_secret_value() if settings.url else ""
        self._address = digest(_without_secrets(url), re.findall(r"[?&]db=(\d+)", url), settings.namespace)

    def standing(self) -> Standing:
        """Refuses a stranger, and writes nothing."""
        owner, deed = self._owner(), self._ledger.owner_token()
        if owner is None:
            return self._standing_without_owner(deed)
        if deed and deed.token == owner.token:
            return Standing.OURS if deed.address == self._address else Standing.UNMARKED
        if deed is None and self._has_lost_the_token_of(owner):
            return Standing.UNMARKED
        if owner.workdir != _without_secrets(self._workdir.location):
            raise NotOwner(f"{self._namespace} belongs to {owner}, and not to {self._workdir.location}. {_TAKE_OVER}")
        cause = "it has published to another Redis or namespace since" if deed else "that file is missing or damaged"
        raise NotOwner(
            f"{self._namespace} belongs to {owner}, but {self._ledger.owner_token_place()} does not hold its token: "
            f"{cause}. Check redis.url and, if this is the Redis that the workdir should serve, run `feedquota claim`."
        )

    def refuse_vacant(self) -> None:
        raise NotOwner(
            f"{self._namespace} of this Redis is empty, and {self._workdir.location} owns one elsewhere. "
            "Check redis.url or, to move here, run `feedquota publish` or `feedquota claim`."
        )

    def secure(self) -> bytes:
        """Give the token to the side that lacks it. Returns the owner's key, which a swap must find unchanged."""
        stored = self._control.stored("owner")
        if self.standing() is Standing.OURS and stored:
            return stored
        with self._control.turn():
            try:
                self._mark(self.standing())
            except OSError as error:
                if self.standing() is Standing.VACANT:
                    raise
                _log.warning("Warning: could not record that this workdir owns the namespace. %s", error)
            return self._control.stored("owner")

    def claim(self) -> Owner | None:
        """Returns the owner that it replaced."""
        with self._control.turn():
            former = None
            try:
                former = self._control.read("owner", Owner)
            except Damaged:
                _log.warning("Warning: the record of the former owner is damaged.")
            self._renew()
            return former

    def _standing_without_owner(self, deed: OwnerToken | None) -> Standing:
        live, owns_another = self._control.live(), deed is not None and deed.address != self._address
        if live is None:
            if owns_another:
                return Standing.VACANT
            return Standing.UNMARKED if deed or self._ledger.has_swaps() else Standing.UNUSED
        if owns_another:
            raise NotOwner(
                f"{self._namespace} of this Redis serves {live.version}, and {self._workdir.location} owns one "
                "elsewhere. Check redis.url or, to move here, run `feedquota claim`."
            )
        if live.version in self._artefacts.names(Quotas):
            return Standing.UNMARKED
        raise NotOwner(
            f"{self._namespace} belongs to another workdir: it serves {live.version}, which "
            f"{self._workdir.location} does not hold. {_TAKE_OVER}"
        )

    def _has_lost_the_token_of(self, owner: Owner) -> bool:
        """For a workdir without a readable deed. A copy's name is random, so the ledger can vouch for it."""
        is_same_place = owner.workdir == _without_secrets(self._workdir.location)
        try:
            has_torn_deed, (_, last_copy) = self._ledger.has_owner_token(), self._ledger.last_swap()
        except OSError:
            return is_same_place
        if is_same_place and has_torn_deed:
            return True
        ours = [pointer for pointer in self._control.kept() if pointer.copy_name == last_copy]
        return any(is_same_place or pointer.live_since >= owner.since for pointer in ours)

    def _mark(self, standing: Standing) -> None:
        if standing is Standing.OURS:
            return
        owner, deed = self._owner(), self._ledger.owner_token()
        if owner:
            self._ledger.set_owner_token(OwnerToken(token=owner.token, address=self._address))
        elif deed and deed.address == self._address:
            self._set_owner(deed.token)
        else:
            if deed:
                _log.warning("Warning: this workdir moves to this Redis. Its former one now needs `feedquota claim`.")
            self._renew()

    def _renew(self) -> None:
        deed = OwnerToken(token=secrets.token_hex(16), address=self._address)
        self._ledger.set_owner_token(deed)
        self._set_owner(deed.token)

    def _set_owner(self, token: str) -> None:
        place, now = _without_secrets(self._workdir.location), self._control.session.now()
        owner = Owner(token=token, workdir=place, host=socket.gethostname(), since=now)
        self._control.overwrite("owner", encode(owner))

    def _owner(self) -> Owner | None:
        return self._control.read("owner", Owner)


def _without_secrets(uri: str) -> str:
    return re.sub(r"://.*@", "://", uri.partition("?")[0]) if "://" in uri else uri
