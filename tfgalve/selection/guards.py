"""Candidates with thresholds of their own for the answers that could be a miss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from tfgalve.selection.binomial import Budget
from tfgalve.selection.forecast import Counts
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.units import Units

# Under a budget for each class the guards can't move, so they keep this far within their limits.
FIXED_STRAIN = 0.6
# Of a limit. Too few images pass no rate at all, but the candidates must still have an order.
LOWEST_PASSING = 0.1


def with_guards(
    policies: list[Policy],
    tune: Evidence,
    units: Units,
    misses: Sequence[Misses],
    scale: float,
    budget: Budget,
    lead: float,
) -> list[Policy]:
    """From strict to lenient, such that every limit should be strained alike at each step.

    A limit's strain is its rate as a multiple of what would pass on `scale` times as many images.
    Each threshold is that of one of the plain `policies`. That of the answers which can't be a miss
    leads the most lenient guard by this share of them, and `widened` tries the rest afterwards.
    """
    strains = [
        _strains(miss_counts(each, policies, tune, units), scale, budget.for_misses(each.limit))
        for each in misses
    ]

    def floors_at(strain: float) -> list[int]:
        return [max(int(np.searchsorted(each, strain, "right")) - 1, 0) for each in strains]

    def guard(policy: Policy, floors: Sequence[int]) -> Policy:
        guards = [
            [[*each.limit.labels], policies[floor].accept_from, policies[floor].relabel_from]
            for each, floor in zip(misses, floors, strict=True)
        ]
        return replace(policy, guards=guards)

    if budget.per_class:
        return [guard(policy, floors_at(FIXED_STRAIN)) for policy in policies]
    steps = np.sort(strains, axis=None)[len(misses) - 1 :: len(misses)]
    ahead, last = round(lead * len(policies)), len(policies) - 1
    return [guard(policies[min(max(x) + ahead, last)], x) for x in map(floors_at, steps)]


def widened(policy: Policy, ladder: list[Policy]) -> list[Policy]:
    """The rest of the ladder with this policy's guards. None misses an image that it doesn't."""
    return [replace(each, guards=policy.guards) for each in ladder[ladder.index(policy) :]]


def miss_counts(misses: Misses, policies: list[Policy], tune: Evidence, units: Units) -> Counts:
    """`misses` are among `tune`, whose `units` these are."""
    others = (misses.could_miss(policy.answers(tune.signals)) for policy in policies)
    at_risk = np.array([units.weights[rows].sum() for rows in others])
    return Counts.of(misses.units, map(misses.masks, policies), at_risk)


def _strains(missed: Counts, scale: float, budget: Budget) -> np.ndarray:
    rate, images = budget.max_error, scale * max(missed.images, 1)
    passing = rate + special.ndtri(budget.delta) * np.sqrt(rate * (1 - rate) / images)
    return np.maximum.accumulate(missed.likely_rates.mean(0)) / max(passing, LOWEST_PASSING * rate)
