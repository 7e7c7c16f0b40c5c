"""How well a score ranks right answers above wrong ones."""

from typing import NamedTuple

import numpy as np


class RiskCurve(NamedTuple):
    """For each distinct score, falling: the answers at or above it, and the errors among them."""

    thresholds: np.ndarray
    answered: np.ndarray
    errors: np.ndarray

    @property
    def coverage(self) -> np.ndarray:
        return self.answered / self.answered[-1]

    @property
    def risk(self) -> np.ndarray:
        return self.errors / self.answered

    @property
    def area(self) -> float:
        """AURC: the mean risk over all coverages. Lower is better."""
        return float(np.diff(self.coverage, prepend=0) @ self.risk)

    def risk_at(self, coverage: float) -> float:
        """Inside a block of ties, as if its images came in random order."""
        answered = coverage * self.answered[-1]
        return float(np.interp(answered, [0, *self.answered], [0, *self.errors]) / answered)


def risk_curve(scores: np.ndarray, correct: np.ndarray) -> RiskCurve:
    """Tied scores enter as one block, since no threshold can part them."""
    order = np.argsort(scores)[::-1]
    falling = scores[order]
    ends = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))
    return RiskCurve(falling[ends], ends + 1, np.cumsum(~correct[order])[ends])


def auroc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    rising = np.sort(negative)
    below = np.searchsorted(rising, positive, "left") + np.searchsorted(rising, positive, "right")
    return float(below.mean() / (2 * len(negative)))
