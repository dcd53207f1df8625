"""From shares to counts, in whole numbers and the standard library, so that every client gets the same answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub

WHOLE = 10_000  # shares are ten-thousandths
LARGEST_COUNT = 10_000


@dataclass(frozen=True)
class Rules:
    """Each slot's floor and cap on a page of `page_size`."""

    page_size: int
    floors: Sequence[int]
    caps: Sequence[int]

    def bounds(self, count: int) -> tuple[list[int], list[int]]:
        """For a page of `count`. Floors round down and caps up, so rules that fit one page fit all."""
        floors = [floor * count // self.page_size for floor in self.floors]
        caps = [-(-cap * count // self.page_size) for cap in self.caps]
        return floors, caps

    def mean_bounds(self, count: int) -> tuple[list[int], list[int]]:
        """For the mean of many pages of `count`, in ten-thousandths of a place."""
        return self.bounds(count * WHOLE)


def round_counts(shares: Sequence[int], count: int, floors: Sequence[int], caps: Sequence[int]) -> list[int]:
    """The counts within the bounds that lie closest to count x shares in squared error. Ties favour earlier slots."""
    slots = range(len(shares))
    counts = [min(max(shares[slot] * count // WHOLE, floors[slot]), caps[slot]) for slot in slots]

    def owed(slot: int) -> int:
        return shares[slot] * count - counts[slot] * WHOLE

    for _ in range(count - sum(counts)):
        counts[max((slot for slot in slots if counts[slot] < caps[slot]), key=owed)] += 1
    for _ in range(sum(counts) - count):
        counts[min((slot for slot in reversed(slots) if counts[slot] > floors[slot]), key=owed)] -= 1
    return counts


def quantise(weights: Sequence[float]) -> list[int]:
    """Ten-thousandths in proportion to `weights` that sum to exactly WHOLE, by largest remainder."""
    total = sum(weights)
    exact = [weight / total * WHOLE for weight in weights]
    shares = [int(share) for share in exact]
    by_remainder = sorted(range(len(shares)), key=lambda slot: shares[slot] - exact[slot])
    for slot in by_remainder[: WHOLE - sum(shares)]:
        shares[slot] += 1
    return shares


def project(shares: Sequence[int], count: int, least: Sequence[int], most: Sequence[int]) -> list[int]:
    """The point within the mean bounds that is closest to count x shares, in ten-thousandths of a place on the page."""
    amounts, fits = [], True
    for slot, share in enumerate(shares):
        amounts.append(share * count)
        if not least[slot] <= share * count <= most[slot]:
            fits = False
    if fits:
        return amounts

    shift, missing = _largest_shift(amounts, count * WHOLE, least, most)
    for slot, amount in enumerate(amounts):
        amount += shift
        if amount < least[slot]:
            amount = least[slot]
        elif amount >= most[slot]:
            amount = most[slot]
        elif missing:
            amount += 1
            missing -= 1
        amounts[slot] = amount
    return amounts


def _largest_shift(amounts: list[int], total: int, least: Sequence[int], most: Sequence[int]) -> tuple[int, int]:
    """The most that all amounts can move before their sum within the bounds passes `total`, and what it then lacks.

    That sum grows in a straight line between the shifts at which a slot leaves its floor or reaches its cap.
    """
    starts = list(map(sub, least, amounts))
    bends = sorted([*starts, *map(sub, most, amounts)])
    shift, missing, moving = 0, total - sum(least), 0
    for bend in bends:
        growth = moving * (bend - shift)
        if growth > missing:
            return shift + missing // moving, missing % moving
        shift = bend
        missing -= growth
        if bend in starts:
            starts.remove(bend)
            moving += 1
        else:
            moving -= 1
    return shift, 0


def sample_counts(amounts: Sequence[int], draw: int) -> list[int]:
    """Each projected amount rounded down or up. Over all draws from 0 to 9,999, the mean is exactly the amount."""
    counts, carried = [], draw
    for amount in amounts:
        carried += amount
        counts.append(carried // WHOLE)
        carried %= WHOLE
    return counts


def fit_supply(counts: Sequence[int], shares: Sequence[int], limits: Sequence[int]) -> list[int]:
    """Cut the counts to their limits, and hand what was cut to the slots with room, in proportion to their shares."""
    fitted = list(map(min, counts, limits))

    def claim(slot: int) -> tuple[float, int]:
        """To the next place. Of equal ones, the slot with fewer places wins."""
        return shares[slot] / (fitted[slot] + 1), -fitted[slot]

    for _ in range(min(sum(counts), sum(limits)) - sum(fitted)):
        with_room = (slot for slot, limit in enumerate(limits) if fitted[slot] < limit)
        fitted[max(with_room, key=claim)] += 1
    return fitted
