"""What every ranker offers. Each is made for one log, and sees only what came before a list's start."""

from typing import Protocol

import numpy as np


class Ranker(Protocol):
    retrieves: bool

    def score(self, lists: np.ndarray) -> np.ndarray:
        """(rows,) for the items of the lists, in the order of `log.rows_of(lists)`."""

    def score_catalogue(self, lists: np.ndarray) -> np.ndarray:
        """(lists, items). Only for one that `retrieves`."""
