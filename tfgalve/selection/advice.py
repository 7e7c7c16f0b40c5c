"""What to try when nothing passed. It reads the tune split alone, to leave the other unspent."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from tfgalve.selection.binomial import Budget
from tfgalve.selection.candidates import EVERY_TRUTH, CandidatePolicies
from tfgalve.selection.rehearsal import Rehearsal
from tfgalve.selection.smoothing import DRAWS
from tfgalve.selection.units import Units
from tfgalve.text import percent

BUDGETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
GROWTHS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 20, 30, 50)
# Above 4 in 5, since the smooth fit is only a model.
LIKELY = 0.9
UNLIKELY = 0.15
# A refusal that the simulation gives less often than this shows that its model is wrong.
MIN_REFUSAL_RATE = 0.05
# Only the rehearsals that were refused too are of use, so there are so many times as many.
REPEATS = 4


def advice(
    tuned: CandidatePolicies, certify: Units, failed: Budget, budget: Budget, *, like_tune: bool
) -> str:
    """Name a wider budget, and a number of new labels, that would probably pass the next try."""
    truths = np.tile(EVERY_TRUTH, REPEATS)
    same_images = tuned.rehearsal(certify.total, failed, truths, seed=1)

    def passes(rehearsal: Rehearsal, units: Units, *, like_tune: bool) -> np.ndarray:
        shares = tuned.starts(units, rehearsal.budget, like_tune=like_tune)
        return rehearsal.outcomes(shares).coverages > 0

    refused = ~passes(same_images, certify, like_tune=like_tune)
    if not like_tune and refused.mean() < UNLIKELY:
        return (
            "The tune split suggests that they should, so they are probably harder than the "
            "training images. Raise --max-error, or fit again with images from their source."
        )
    if certify.blocks is not None:
        # A few blocks decide the result, and the tune split has other ones.
        return (
            f"They lie in {certify.blocks.max() + 1} blocks of correlated files, which prove less "
            "than as many independent images. Raise --max-error, or label images of more objects "
            "and fit again."
        )
    if refused.mean() < MIN_REFUSAL_RATE:
        return (
            "The tune split suggests that they should, so it can't forecast what would pass. "
            "Raise --max-error, or label more images and fit again."
        )
    # The refusal is news too: it makes the higher error rates likelier.
    rows = np.resize(np.flatnonzero(refused), DRAWS)
    same_images = same_images[rows]

    def passes_with(max_error: float) -> bool:
        wider = replace(same_images, budget=replace(budget, max_error=max_error))
        return bool(passes(wider, certify, like_tune=like_tune).mean() >= LIKELY)

    def chance_on(size: int) -> float:
        fresh = replace(certify, total=certify.total * size / images)
        rehearsal = tuned.rehearsal(fresh.total, budget, truths[rows], seed=2)
        return float(passes(rehearsal, fresh, like_tune=False).mean())

    images = len(certify.groups)
    wider = next((e for e in BUDGETS if e > budget.max_error and passes_with(e)), None)
    sizes = [int(round(max(images, budget.answers_needed()) * x, -1)) for x in GROWTHS]
    return f"{_on_budget(wider, budget)} {_on_labels(sizes, cache(chance_on), budget)}"


def _on_budget(wider: float | None, budget: Budget) -> str:
    if wider:
        return f"The tune split suggests a budget of {percent(wider)} (--max-error {wider})."
    remedy = "raise --max-missed" if budget.max_missed else "check the labels"
    return f"The tune split suggests no budget up to 50%: {remedy}."


def _on_labels(sizes: list[int], chance_on: Callable[[int], float], budget: Budget) -> str:
    asked, best = f"For {percent(budget.max_error)}", chance_on(sizes[-1])
    refit = "fit again with more training images or more minutes"
    if best < UNLIKELY:
        return f"{asked}, more held-out labels alone are unlikely to do: {refit}."
    if best >= LIKELY:
        size = sizes[bisect_left(sizes, LIKELY, key=chance_on)]
        return f"{asked}, about {size:,} more labelled images would probably do, as NEW_DATA."
    size = sizes[bisect_left(sizes, LIKELY * best, key=chance_on)]
    return (
        f"{asked}, it can't tell whether more labels would do: {size:,} as NEW_DATA have a chance "
        f"of about {round(chance_on(size), 1):.0%}. It is safer to {refit}."
    )
