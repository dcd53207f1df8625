"""Keeps a host with a wrong clock from winning over the others. Redis's clock is the one that counts."""

import logging
from datetime import UTC, datetime, timedelta

from pipeline.artefacts.tickets import CLOCK_TOLERANCE, take_ticket
from pipeline.errors import Refused
from pipeline.workdir.pointer import Pointer

_log = logging.getLogger(__name__)

_A_DAY = 86_400_000_000  # in microseconds


def agreed_now(now: int, last_swap: int) -> int:
    """Redis's `now`, unless the time of the last swap shows that its clock has jumped and this host's has not."""
    own = take_ticket()
    if not _host_ahead_by(now):
        return max(now, own)  # a click may have been dated by either
    has_redis_jumped = now < last_swap - CLOCK_TOLERANCE or now > own + _A_DAY
    return own if has_redis_jumped and 0 < last_swap <= own else now


def by_redis_clock(pointer: Pointer, now: int) -> Pointer:
    """Correct the pointer's ticket for this host's clock. `now` is Redis's, in epoch microseconds."""
    ahead = _host_ahead_by(now)
    if _is_in_the_future(pointer.cutoff, now):
        raise Refused(
            f"The cutoff {pointer.cutoff:%FT%TZ} is in the future by Redis's clock, which says "
            f"{datetime.fromtimestamp(now / 1e6, UTC):%FT%TZ}. Set the clocks right, then rerun."
        )
    # An earlier stage may have run on a host with a sound clock. Its ticket is not in the future, and needs no change.
    is_own_ticket = pointer.ticket > now or ahead < 0
    ticket = pointer.ticket - ahead if is_own_ticket else pointer.ticket
    has_a_wrong_clock_touched_it = ahead != 0 or ticket > now + CLOCK_TOLERANCE
    return pointer.changed(ticket=min(ticket, now) if has_a_wrong_clock_touched_it else ticket)


def outranks(live: Pointer, order: tuple[datetime, int], now: int) -> bool:
    """Whether `live` is later than a round of that order. A time that has not come yet makes no round later."""
    if _is_in_the_future(live.cutoff, now):
        return False
    live_ticket = 0 if live.ticket > now + CLOCK_TOLERANCE else live.ticket
    return order < (live.cutoff, live_ticket)


def _host_ahead_by(now: int) -> int:
    """How far this host's clock is ahead, with a warning. Within the tolerance, that is 0."""
    ahead = round(take_ticket() - now, -6)
    if abs(ahead) <= CLOCK_TOLERANCE:
        return 0
    gap = timedelta(microseconds=abs(ahead))
    side = "ahead of" if ahead > 0 else "behind"
    _log.warning("Warning: this host's clock is %s %s Redis's. Set both right.", gap, side)
    return ahead


def _is_in_the_future(instant: datetime, now: int) -> bool:
    return instant.timestamp() * 1e6 > now + CLOCK_TOLERANCE
