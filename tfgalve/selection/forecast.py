"""What counts on one set of images suggest about another. It guides choices and proves nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from tfgalve.selection.clusters import ClusteredCounts, convert_z_score
from tfgalve.selection.smoothing import likely_errors
from tfgalve.selection.units import Units


@dataclass(frozen=True, kw_only=True)
class Counts(ClusteredCounts):
    """What `Units.count` gives, as arrays with an entry for each candidate policy.

    Counts that are `drawn` have a row of `answered` and `errors` for each draw.

    Attributes:
        images: The weight of all images.
        cap: That of the units that were counted.
        at_risk: The answers that could be such an error, where those are not `answered`.
    """

    images: float
    cap: int
    at_risk: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        units: Units,
        masks: Iterable[tuple[np.ndarray, np.ndarray]],
        at_risk: np.ndarray | None = None,
    ) -> Self:
        columns = np.array([[*vars(units.count(*each)).values()] for each in masks], float).T
        return cls(*columns, images=units.total, cap=units.cap, at_risk=at_risk)

    @cached_property
    def likely_rates(self) -> np.ndarray:
        """`[draws, policies]`: true error rates that these counts allow."""
        at_risk = self.answered if self.at_risk is None else self.at_risk
        errors = likely_errors(at_risk, self.errors, self.design_effect[-1])
        return np.minimum(errors / np.maximum(self.answered, 1), 1)

    @property
    def coverage(self) -> np.ndarray:
        """Misses are counted among all their images, even where there are none."""
        return self.answered / self.images if self.images else np.ones_like(self.answered)

    def drawn(self, images: float, truths: np.ndarray, rng: np.random.Generator) -> Self:
        """Made-up counts on new images of this weight, for each of these rows of `likely_rates`."""
        # A threshold lets through other shares of new images than it did of these.
        share = np.minimum(self.coverage, 1)
        spread = np.sqrt(share * (1 - share) * (1 / max(self.images, 1) + 1 / max(images, 1)))
        answered = images * np.clip(share + rng.normal(size=(len(truths), 1)) * spread, 0, 1)
        expected = np.maximum.accumulate(self.likely_rates[truths] * answered, axis=1)
        effect = self.design_effect[-1:]
        errors = effect * rng.poisson(np.diff(expected, prepend=0) / effect).cumsum(1)
        errors = np.minimum(errors, answered)
        return replace(
            self,
            answered=answered,
            errors=errors,
            group_effect=self.group_effect[-1:],
            weighted_group_effect=self.weighted_group_effect[-1:],
            images=images,
        )

    def rough_p_values(self, max_error: float) -> np.ndarray:
        """Close to `Units.p_value`, from the counts alone and at a fraction of the cost."""
        wrong, right = self.compute_effective_counts(max_error)
        # The binomial test, in the approximation of Camp and Paulson.
        odds = np.cbrt(wrong * (1 - max_error) / (right * max_error))
        of_wrong, of_right = 1 / (9 * wrong), 1 / (9 * right)
        gap = (1 - of_wrong) * odds - (1 - of_right)
        z_scores = gap / np.sqrt(of_wrong * odds**2 + of_right)
        if not self.block_size.any():
            return special.ndtr(z_scores)
        return convert_z_score(z_scores, self.answered / (self.block_size + 1))

    def room(self, max_error: float) -> np.ndarray:
        """How far within this the error rate should be on as many images again, as a z-score."""
        # On this scale a rate's variance is 1 / 4n whatever the rate, and there are two samples.
        gap = np.arcsin(np.sqrt(max_error)) - np.arcsin(np.sqrt(self.error_rate))
        return gap * np.sqrt(2 * self.answered / self.weighted_design_effect)
