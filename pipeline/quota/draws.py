"""The daily draw, which decides which way sampled rounding goes for a user when a lookup has no request id."""

from datetime import date

import numpy as np

from feedquota_client.keys import POINTS

# Steps of the golden ratio leave the smallest gaps: any 30 days' draws leave none wider than 600 points. Independent
# draws would be as fair in the mean, but by bad luck they would keep a small slot from some users for months.
_DAILY_STEP = 6181


def salt_of(last_whole_day: date) -> int:
    """The salt of that day's round, and of the refreshes that follow it."""
    return last_whole_day.toordinal() * _DAILY_STEP % POINTS


def daily_draws(points: np.ndarray, salt: int) -> np.ndarray:
    """Each user's draw for the day, from their point under `keys.DAILY_DRAW`."""
    return (points + salt) % POINTS
