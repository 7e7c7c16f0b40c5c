"""The promise about misses: of the images that truly are of some classes, few are called others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfgalve.selection.binomial import Budget, MissLimit
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.units import Units, choose_cap


@dataclass(frozen=True)
class Misses:
    """The images that a limit is about. They are tested as answers are, with misses as errors."""

    limit: MissLimit
    evidence: Evidence
    units: Units

    @classmethod
    def among(cls, evidence: Evidence, limit: MissLimit, cap: int | None = None) -> Self:
        own = evidence[np.isin(evidence.labels, limit.labels)]
        return cls(limit, own, own.units(cap or choose_cap(own.groups, limit.rate)))

    def could_miss(self, answers: np.ndarray) -> np.ndarray:
        """An image that goes to a person is not missed."""
        return ~np.isin(answers, (-1, *self.limit.labels))

    def masks(self, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
        answers = policy.answers(self.evidence.signals)
        return np.ones(len(answers), bool), self.could_miss(answers)

    def p_value(self, policy: Policy, budget: Budget) -> float:
        return self.units.p_value(*self.masks(policy), budget.for_misses(self.limit))
