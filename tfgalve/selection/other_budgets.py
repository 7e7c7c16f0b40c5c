"""The coverage that other budgets have given, or a range for what they would give."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence

# A range must hold the real coverage 4 times in 5. It is wider, for the model's own error.
RANGE_QUANTILES = (0.03, 0.97)
# The coverage is counted on images that the simulation has not seen.
RANGE_MARGIN = 0.01
# Simulations count if their coverage under the tested budget is this close to the real one.
MAX_COVERAGE_GAP = 0.05
MIN_SIMULATION_COUNT = 30


class CoverageRange(NamedTuple):
    """Bounds on a coverage, where 0 means that the attempt is refused."""

    low: float
    high: float


def forecast_coverages(
    held_out: HeldOutEvidence, tested: Budget, coverage: float, budgets: Iterable[Budget]
) -> dict[float, CoverageRange]:
    """Forecast the coverage of a further attempt under each of `budgets`, by their `max_error`.

    Only the simulations that agree with the result of the `tested` budget count. Of the certify
    split this reads nothing but that result, which the user knows.

    Args:
        coverage: What the tested budget gave; 0 for a refusal.

    Returns:
        A range for each budget. There are none if too few simulations agree with that result, or
        if the certify split lies in blocks, of which a few decide the result.
    """
    if held_out.units(tested).blocks is not None:
        return {}
    candidates = held_out.candidates(tested)
    simulated = held_out.simulate_coverages(tested, candidates)
    agrees = (np.abs(simulated - coverage) <= MAX_COVERAGE_GAP) & (
        (simulated > 0) == (coverage > 0)
    )
    if agrees.sum() < MIN_SIMULATION_COUNT:
        return {}
    return {
        budget.max_error: _compute_range(held_out.simulate_coverages(budget, candidates)[agrees])
        for budget in budgets
    }


def _compute_range(coverages: np.ndarray) -> CoverageRange:
    low, high = np.quantile(coverages, RANGE_QUANTILES, method="nearest").tolist()
    return CoverageRange(max(low - RANGE_MARGIN, 0), min(high + RANGE_MARGIN, 1) if high else 0)
