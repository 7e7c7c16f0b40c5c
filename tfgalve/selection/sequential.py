"""Tests of reviewed answers that stay valid however often they are looked at.

Each group of answers is one bet against the budget. A mean of products of such bets is a
supermartingale, so by Ville's inequality it ever reaches 1/p with a chance of at most p.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from tfgalve.selection.binomial import REFUTATION_LEVEL, Budget
from tfgalve.selection.units import Units

type Verdict = Literal["holds", "refuted", "undecided"]

# The alternatives to an error rate of exactly the budget, as multiples of its odds.
WORSE = np.array([1.3, 1.7, 2.2, 3, 5, 10, 30])
BETTER = np.array([0.02, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9])
# While the budget holds, the test for a recent break takes on average this many groups to raise a
# false alarm. From the second level on, it keeps the verdict from being "holds".
BREAK_AT, SUSPECT_AT = 200_000, 2_000


@dataclass(frozen=True)
class Reviewed:
    """Masks of answers in the order that they were given, and their groups, numbered likewise.

    `traffic_weights` is from `compute_traffic_weights`. None means that all the traffic was sampled
    and reviewed at one rate.
    """

    wrong: np.ndarray
    passed_over: np.ndarray
    units: Units
    traffic_weights: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Reviewed:
        weights = None if self.traffic_weights is None else self.traffic_weights[rows]
        return Reviewed(self.wrong[rows], self.passed_over[rows], self.units[rows], weights)


def verdict(reviewed: Reviewed, budget: Budget, promises: int = 1) -> Verdict:
    """What a random sample of reviewed answers says of one of so many promises.

    An answer that the reviewer passed over counts against whichever verdict is being tested.
    """
    if not len(reviewed.wrong):
        return "undecided"
    against = _log_gains(reviewed.wrong, reviewed.units, budget.max_error, WORSE)
    recent = _since_a_break(against)
    if _log_mean(against.sum(0)) >= math.log(promises / REFUTATION_LEVEL):
        return "refuted"
    if recent.max() >= math.log(promises * BREAK_AT):
        return "refuted"
    doubtful = reviewed.wrong | reviewed.passed_over
    lately = _since_a_break(_log_gains(doubtful, reviewed.units, budget.max_error, WORSE))[-1]
    is_confirmed = lately < math.log(SUSPECT_AT) and _confirm_budget(reviewed, doubtful, budget)
    return "holds" if is_confirmed else "undecided"


def compute_traffic_weights(traffic: np.ndarray, reviewed_counts: np.ndarray) -> np.ndarray:
    """Return the weight of a reviewed row of each table, such that a table weighs as its traffic.

    The weights are inverse inclusion probabilities, scaled so that the largest is 1.

    Args:
        traffic: `[tables]`, the number of images that each table's sample was drawn from.
        reviewed_counts: `[tables]`, the number of its sampled rows that count; at least 1.
    """
    weights = traffic / reviewed_counts
    return weights / weights.max(initial=1)


def _confirm_budget(reviewed: Reviewed, wrong: np.ndarray, budget: Budget) -> bool:
    """Test the budget by group and by image, with and without traffic weights."""
    weightings = [reviewed.units, Units.of(np.arange(len(wrong)), 1)]
    if (traffic_weights := reviewed.traffic_weights) is not None:
        weightings += [replace(x, weights=x.weights * traffic_weights) for x in weightings]
    log_gains = (_log_gains(wrong, units, budget.max_error, BETTER).sum(0) for units in weightings)
    return (
        all(_log_mean(each) >= -math.log(budget.delta) for each in log_gains)
        # The bets by image take correlated images for independent, which this test does not.
        and reviewed.units.p_value(np.ones(len(wrong), bool), wrong, budget) <= budget.delta
    )


def _log_gains(wrong: np.ndarray, units: Units, rate: float, odds: np.ndarray) -> np.ndarray:
    """`[groups, odds]`. For a lone answer, the likelihood ratio of these odds to the budget's."""
    excess = units.excess(np.ones(len(wrong)), wrong, rate)[np.unique(units.groups)]
    stakes = (odds - 1) / (1 + rate * (odds - 1))
    # No group of any allowed size may take the whole fortune.
    stakes = stakes.clip(-0.99 / (units.cap * (1 - rate)), 0.99 / (units.cap * rate))
    return np.log1p(excess[:, None] * stakes)


def _since_a_break(log_gains: np.ndarray) -> np.ndarray:
    """After each group, the log of Shiryaev and Roberts' sum of the gains since each start."""
    totals = np.cumsum(log_gains, axis=0)
    return _log_mean(totals + np.logaddexp.accumulate(log_gains - totals, axis=0))


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return special.logsumexp(logs, axis=-1) - math.log(logs.shape[-1])
