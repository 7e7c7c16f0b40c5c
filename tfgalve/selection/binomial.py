"""An error budget, and the exact binomial tests of it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from tfgalve.defaults import CONFIDENCE_LEVEL, MAX_ERROR
from tfgalve.errors import BadInput

REFUTATION_LEVEL = 0.01
FIRST_TRY = 0.8
# Of a try's delta, what is kept for giving more of the answers that can't be a miss.
WIDENING = 0.1


class MissLimit(NamedTuple):
    """Of the images with one of these labels, at most `rate` are answered as another class."""

    labels: tuple[int, ...]
    rate: float


@dataclass(frozen=True)
class Budget:
    """With probability `confidence_level`, at most `max_error` of the answers are wrong.

    With `per_class`, that holds for the answers of every class at once, and each of `max_missed`
    holds with it. `share` is how much of the allowed chance of a false certificate one test
    may use.
    """

    max_error: float = MAX_ERROR
    confidence_level: float = CONFIDENCE_LEVEL
    per_class: bool = False
    max_missed: tuple[MissLimit, ...] = ()
    share: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.max_error < 1:
            raise BadInput(
                f"The error budget must lie between 0 and 1, but is {self.max_error}. "
                "For 1%, write 0.01."
            )
        if not 0.5 <= self.confidence_level < 1:
            raise BadInput(
                "The confidence level must be at least 0.5 and below 1, but is "
                f"{self.confidence_level}. For 95%, write 0.95."
            )

    @property
    def delta(self) -> float:
        """The chance of a false certificate that this test may take."""
        return self.share * (1 - self.confidence_level)

    @property
    def rates(self) -> list[float]:
        """Of each promise: that about errors, and then those about misses."""
        return [self.max_error, *(limit.rate for limit in self.max_missed)]

    @property
    def widens(self) -> bool:
        """Whether some answer is never a miss, and has no threshold of its own otherwise."""
        limits = [set(limit.labels) for limit in self.max_missed]
        return bool(limits and set.intersection(*limits)) and not self.per_class

    def before_widening(self) -> Self:
        return replace(self, share=self.share * (1 - WIDENING * self.widens))

    def for_widening(self, policies: int) -> Self:
        """Any of so many policies may be the one to be widened, so they share equally."""
        return replace(self, max_missed=(), share=self.share * WIDENING / policies)

    def for_try(self, number: int) -> Self:
        """The shares of all the tries on one run, however many, add up to less than 1."""
        later = (1 - FIRST_TRY) / (number * (number - 1) or 1)
        return replace(self, share=FIRST_TRY if number == 1 else later)

    def for_one_class(self, classes: int) -> Self:
        """So many classes' promises share delta equally."""
        return replace(self, max_missed=(), share=self.share / classes)

    def for_misses(self, limit: MissLimit) -> Self:
        """With all of delta: a false policy must pass the test of the promise that it breaks."""
        return replace(self, max_error=limit.rate, per_class=False, max_missed=())

    def answers_needed(self, share_of_delta: float = 1.0) -> int:
        """The fewest error-free answers that pass: (1 - max_error)^n <= delta."""
        return math.ceil(math.log(self.delta * share_of_delta) / math.log1p(-self.max_error))

    def p_value(self, errors: ArrayLike, answered: ArrayLike) -> np.ndarray:
        """The chance of so few errors if the true error rate were just over the budget."""
        return special.bdtr(errors, answered, self.max_error)

    def tightest(self, answers: float) -> float:
        """The smallest budget that so many error-free answers prove."""
        return 1 - self.delta ** (1 / answers) if answers else 1.0


def error_bound(errors: ArrayLike, answered: ArrayLike, delta: float) -> np.ndarray:
    """The Clopper-Pearson upper bound on the error rate."""
    right = np.subtract(answered, errors)
    return np.where(right > 0, special.betaincinv(np.add(errors, 1), right, 1 - delta), 1.0)
