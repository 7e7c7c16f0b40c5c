"""Groups of correlated images as the units of a test, with every image counting."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfgalve.selection import clusters, gaffke
from tfgalve.selection.binomial import REFUTATION_LEVEL, Budget
from tfgalve.selection.clusters import ClusteredCounts

# The exact test allows for one more group of the largest size that is wholly wrong. It counts by
# image only if that takes at most this fraction of the errors that the budget allows.
MAX_CAP_COST = 0.1
# The same where so few images have a group that counting by group hardly differs.
MAX_CAP_COST_WITH_FEW_GROUPS = 0.015
FEW_GROUPED_FRACTION = 0.1


@dataclass(frozen=True)
class Units:
    """The correlation structure of some images, and the tests that respect it.

    Attributes:
        groups: `[images]`, the group index of each image.
        weights: `[images]`, the weights in the exact test. A group weighs as its images do, but at
            most `cap`: with the largest group size every answer counts equally, and with 1 every
            group does.
        blocks: `[groups]`, the block index of each group, or None if the groups are independent.
        all_alone: Whether all images are independent.
        total: The weight of all images, also in a selection of them.
        mostly_grouped: Whether most images share their group with another.
        has_size_effect: Whether the classifier may err more on large groups.
    """

    groups: np.ndarray
    weights: np.ndarray
    cap: int
    blocks: np.ndarray | None
    all_alone: bool
    total: float
    mostly_grouped: bool
    has_size_effect: bool

    @classmethod
    def of(
        cls,
        ids: np.ndarray,
        cap: int,
        block_ids: np.ndarray | None = None,
        misclassified: np.ndarray | None = None,
    ) -> Self:
        """Build the units from each image's group ID and block ID.

        `misclassified` masks the classifier's errors, answered or not. It can only make `p_value`
        larger, so it may come from the images that are tested.
        """
        _, first, groups, sizes = np.unique_all(ids)
        weights = (np.minimum(sizes, cap) / sizes)[groups]
        blocks = None if block_ids is None else np.unique_inverse(block_ids[first])[1]
        if blocks is not None and blocks.max(initial=0) + 1 >= len(sizes):
            blocks = None
        return cls(
            groups,
            weights,
            cap,
            blocks,
            all_alone=cap == 1 and len(sizes) == len(groups) and blocks is None,
            total=weights.sum(),
            mostly_grouped=bool(sizes[sizes > 1].sum() > len(ids) / 2),
            has_size_effect=misclassified is not None
            and clusters.suspect_size_effect(sizes, np.bincount(groups, misclassified)),
        )

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Select some of the images, at the weights that they have among all."""
        return replace(self, groups=self.groups[rows], weights=self.weights[rows])

    def count(self, answered: np.ndarray, wrong: np.ndarray) -> ClusteredCounts:
        """Summarize two masks of the images for forecasts, in units of `weights`.

        Each statistic is the less favourable one of the two tests that `p_value` combines.
        """
        if self.all_alone:
            return ClusteredCounts(np.count_nonzero(answered), np.count_nonzero(wrong))
        answers, errors = self.weights[answered].sum(), self.weights[wrong].sum()
        rate = errors / max(answers, clusters.EPSILON)
        variance = np.square(self.excess(answered, wrong, rate)).sum()
        # The variance of one further error, so that the ratio is defined without any.
        prior = self.weights @ self.weights / self.weights.sum() if len(self.weights) else 1
        group_effect = (variance + prior) / (errors * (1 - rate) + 1)
        if not self._needs_test_by_image:
            return ClusteredCounts(answers, errors, group_effect, self.cap, 0, 0, group_effect)
        by_image = self._count_by_image(answered, wrong)
        scale = answers / max(by_image.answered, 1)
        return ClusteredCounts(
            answers,
            max(errors, scale * by_image.errors),
            max(group_effect, scale * by_image.group_effect),
            max(self.cap, scale * by_image.unseen_errors),
            scale * by_image.block_size,
            by_image.block_dispersion,
            group_effect,
        )

    def p_value(self, answered: np.ndarray, wrong: np.ndarray, budget: Budget) -> float:
        """Return the p-value for "the error rate exceeds the budget", from masks of the images.

        Where the exact test weighs images unequally, or ignores blocks, the test by image must
        pass too.
        """
        if self.all_alone:
            return float(budget.p_value(np.count_nonzero(wrong), np.count_nonzero(answered)))
        rate = budget.max_error
        exact = gaffke.p_value(self.excess(answered, wrong, rate), self.cap * (1 - rate))
        if not self._needs_test_by_image:
            return exact
        counts, block_count = self._count_by_image(answered, wrong), self.count_blocks(answered)
        return max(exact, clusters.compute_p_value(counts, rate, block_count))

    def refutes(self, answered: np.ndarray, wrong: np.ndarray, budget: Budget, tests: int) -> bool:
        """Return whether the errors are too many for chance, in one of `tests` tests."""
        rate = budget.max_error
        p_values = [gaffke.p_value(-self.excess(answered, wrong, rate), self.cap * rate)]
        if self._needs_test_by_image:
            counts = self._count_by_image(answered, wrong)
            p_values.append(clusters.compute_refutation_p_value(counts, rate))
        return min(p_values) * len(p_values) * tests < REFUTATION_LEVEL

    def excess(self, answered: np.ndarray, wrong: np.ndarray, rate: float) -> np.ndarray:
        """Return each group's weighted errors beyond the fraction `rate` of its answers."""
        return np.bincount(self.groups, self.weights * (wrong - rate * answered))

    def count_blocks(self, answered: np.ndarray) -> float:
        """Return the effective number of blocks that hold answers; infinite without blocks."""
        if self.blocks is None:
            return math.inf
        return clusters.count_blocks(self._sum_by_group(answered), self.blocks)

    @property
    def _needs_test_by_image(self) -> bool:
        return self.blocks is not None or self.weights.min(initial=1) < self.weights.max(initial=0)

    def _count_by_image(self, answered: np.ndarray, wrong: np.ndarray) -> ClusteredCounts:
        answers, errors = self._sum_by_group(answered), self._sum_by_group(wrong)
        return clusters.count_by_image(
            answers, errors, self.blocks, has_size_effect=self.has_size_effect
        )

    def _sum_by_group(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, mask, 0 if self.blocks is None else len(self.blocks))


def choose_cap(ids: np.ndarray, max_error: float, promises: int = 1) -> int:
    """From the groups' sizes alone: the largest, if these images can afford it, or else 1."""
    sizes = np.unique(ids, return_counts=True)[1]
    largest = int(sizes.max(initial=1))
    few = sizes[sizes > 1].sum() < FEW_GROUPED_FRACTION * len(ids)
    cost = largest * promises / (max_error * max(len(ids), 1))
    affordable = cost <= (MAX_CAP_COST_WITH_FEW_GROUPS if few else MAX_CAP_COST)
    return largest if affordable or sizes.min(initial=largest) == largest else 1
