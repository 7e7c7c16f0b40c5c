"""Policies in the order that they are tested in: what the tune split expects, and the test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfgalve.selection.binomial import Budget
from tfgalve.selection.fixed_sequence import passing, spread_starts, widest_with_room
from tfgalve.selection.forecast import Counts
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.rehearsal import Outcomes, Rehearsal
from tfgalve.selection.smoothing import DRAWS
from tfgalve.selection.units import Units

EVERY_TRUTH = np.arange(DRAWS)

# For each policy, the images that it answers, and those that it answers wrongly.
Masks = Sequence[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class CandidatePolicies:
    """Policies from the strictest to the most lenient, and how each did on the tune split.

    `missed` has their misses, for each limit of the budget that they were made for.
    """

    policies: list[Policy]
    counts: Counts
    missed: Sequence[Counts] = ()
    accepted_share: float | None = None

    def rehearsal(
        self,
        images: float,
        budget: Budget,
        truths: np.ndarray = EVERY_TRUTH,
        *,
        seed: int = 0,
        enough_guarded: bool = False,
    ) -> Rehearsal:
        """On new images of this weight, for these draws of the true error rates.

        A few tune images say little of how rare a guarded class is. With `enough_guarded`, or
        without any, the new images have at least enough of it to pass.
        """
        rng = np.random.default_rng(seed)
        promises = [self.counts.drawn(images, truths, rng)]
        for counts, limit in zip(self.missed, budget.max_missed, strict=True):
            own = images * counts.images / self.counts.images
            if enough_guarded or not own:
                own = max(own, budget.for_misses(limit).answers_needed(1 / 2) * counts.cap)
            promises.append(counts.drawn(own, truths, rng))
        return Rehearsal(promises, budget)

    def starts(self, units: Units, budget: Budget, *, like_tune: bool) -> np.ndarray:
        """Each policy's share of delta."""
        rehearsal = self.rehearsal(units.total, budget, enough_guarded=True)
        return self._starts(rehearsal, units, like_tune=like_tune)

    def outcomes(self, units: Units, budget: Budget, *, like_tune: bool) -> Outcomes:
        """Draws of what `certify` would give on these units."""
        rehearsal = self.rehearsal(units.total, budget)
        return rehearsal.outcomes(self._starts(rehearsal, units, like_tune=like_tune))

    def _starts(self, rehearsal: Rehearsal, units: Units, *, like_tune: bool) -> np.ndarray:
        """If the images come from the tune split's source, all of delta goes to the best start.

        Others may be harder, and so may a few blocks. Then stricter starts share it, if they have
        answers enough to pass.
        """
        best, shares = rehearsal.best_start(), np.zeros(len(self.policies))
        answers = np.maximum.accumulate(self.counts.coverage[: best + 1]) * units.total / units.cap
        alike = like_tune and units.blocks is None
        if alike or answers[-1] < 2 * rehearsal.budget.answers_needed():
            shares[best] = 1
        else:
            shares[: best + 1] = spread_starts(answers, rehearsal.budget)
        return shares

    def certify(self, evidence: Evidence, budget: Budget, *, like_tune: bool) -> Policy | None:
        """The most lenient policy that `evidence` certifies with some room to spare."""
        units = evidence.units(self.counts.cap)
        masks = [evidence.masks(policy) for policy in self.policies]
        misses = [Misses.among(evidence, limit) for limit in budget.max_missed]
        return self.widest(units, masks, budget, misses, like_tune=like_tune)

    def widest(
        self,
        units: Units,
        masks: Masks,
        budget: Budget,
        misses: Sequence[Misses] = (),
        *,
        like_tune: bool,
    ) -> Policy | None:
        """The same, from each policy's answers and errors."""

        def passes(index: int, level: float) -> bool:
            return (
                level > 0
                and units.p_value(*masks[index], budget) <= level
                and all(each.p_value(self.policies[index], budget) <= level for each in misses)
            )

        shares = self.starts(units, budget, like_tune=like_tune)
        if not len(passed := np.flatnonzero(passing(passes, shares, budget))):
            return None
        policies = [self.policies[index] for index in passed]
        promises = [Counts.of(units, (masks[index] for index in passed.tolist()))]
        promises += [Counts.of(each.units, map(each.masks, policies)) for each in misses]
        return policies[widest_with_room(promises, np.array(True), budget)]
