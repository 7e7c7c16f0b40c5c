"""The test, run on many made-up certify splits. It guides choices and proves nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tfgalve.selection.binomial import Budget
from tfgalve.selection.fixed_sequence import passing, widest_with_room
from tfgalve.selection.forecast import Counts

# Of starts that are this close to the best, the middle one suffers least from a wrong forecast.
NEARLY_AS_GOOD = 0.995


class Outcomes(NamedTuple):
    """For each draw, the candidate that is certified and what it answers; 0 for a refusal."""

    chosen: np.ndarray
    coverages: np.ndarray


@dataclass(frozen=True)
class Rehearsal:
    """The drawn counts of each promise: that about errors, and then those about misses."""

    promises: Sequence[Counts]
    budget: Budget

    def __getitem__(self, draws: np.ndarray) -> Self:
        rows = (
            replace(x, answered=x.answered[draws], errors=x.errors[draws]) for x in self.promises
        )
        return replace(self, promises=[*rows])

    @cached_property
    def p_values(self) -> np.ndarray:
        """`[draws, policies]`."""
        promises = zip(self.promises, self.budget.rates, strict=True)
        return np.max([counts.rough_p_values(rate) for counts, rate in promises], axis=0)

    def best_start(self) -> int:
        """The one that answers most in the end. Too strict a one has too few answers to pass."""
        passes = self.p_values <= self.budget.delta
        places = np.where(passes, passes.shape[1], np.arange(passes.shape[1]))
        stops = np.minimum.accumulate(places[:, ::-1], axis=1)[:, ::-1]
        reached = np.take_along_axis(self.promises[0].coverage, stops - 1, axis=1)
        worth = (reached * passes).mean(0)
        good = np.flatnonzero(worth >= NEARLY_AS_GOOD * worth.max())
        return int(good[len(good) // 2])

    def outcomes(self, shares: np.ndarray) -> Outcomes:
        """With these shares of delta."""
        p_values, budget = self.p_values, self.budget
        passed = passing(lambda index, level: p_values[:, index] < level, shares, budget).T
        chosen = widest_with_room(self.promises, passed, budget)
        coverages = self.promises[0].coverage[np.arange(len(chosen)), chosen]
        return Outcomes(chosen, coverages * passed.any(1))
