"""The test of the error rate by image, on images that are correlated within groups and blocks.

It is the binomial test on an effective sample size (Korn and Graubard, 1998), with an allowance for
one unseen group of errors (Fay and Feuer, 1997). It is approximate, so it is only ever required in
addition to an exact test. docs/certificate.md has the formulas and the simulations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

# A few errors say little about how the blocks' error rates vary, so the estimate of their squared
# coefficient of variation is shrunk to a prior. The weight is in pairs of errors in one block.
PRIOR_BLOCK_DISPERSION = 1.0
PRIOR_BLOCK_WEIGHT = 10.0
# The z-score from which large groups are taken to have a higher error rate than small ones.
SIZE_EFFECT_Z = 1.645
EPSILON = 1e-9


@dataclass(frozen=True)
class ClusteredCounts:
    """Sufficient statistics of one policy as floats, or of several as arrays.

    Attributes:
        answered: The number of answers.
        errors: The number of wrong answers.
        group_effect: The design effect of the groups: the variance of `errors`, as a multiple of
            the binomial variance (Kish, 1965).
        unseen_errors: The size of the one further wrong group that a test allows for.
        block_size: The mean number of answers in other groups of an answer's block.
        block_dispersion: The squared coefficient of variation of the blocks' error rates.
        weighted_group_effect: `group_effect` under the weights of the exact test.
    """

    answered: Any
    errors: Any
    group_effect: Any = 1.0
    unseen_errors: Any = 1.0
    block_size: Any = 0.0
    block_dispersion: Any = 0.0
    weighted_group_effect: Any = 1.0

    @property
    def error_rate(self) -> Any:
        return self.errors / np.maximum(self.answered, EPSILON)

    @property
    def design_effect(self) -> Any:
        """The design effect of groups and blocks together, at the observed error rate."""
        return self.group_effect + self._compute_block_effect(self.error_rate)

    @property
    def weighted_design_effect(self) -> Any:
        return self.weighted_group_effect + self._compute_block_effect(self.error_rate)

    def compute_effective_counts(self, max_error: float) -> tuple[Any, Any]:
        """Return the shape parameters (wrong, right) of the beta bound on the error rate.

        The blocks' design effect grows with the error rate, so it is taken at the null hypothesis
        `max_error`. For independent images the result is (errors + 1, answered - errors).
        """
        block_effect = self._compute_block_effect(max_error)
        unseen = self.unseen_errors + block_effect
        wrong = self.errors + unseen
        effect = (self.errors * (self.group_effect + block_effect) + unseen**2) / wrong
        return wrong / effect, np.maximum(self.answered - self.errors, EPSILON) / effect

    def _compute_block_effect(self, error_rate: Any) -> Any:
        return error_rate * self.block_size * self.block_dispersion


def count_by_image(
    answers: np.ndarray, errors: np.ndarray, blocks: np.ndarray | None, *, has_size_effect: bool
) -> ClusteredCounts:
    """Compute the statistics of one policy, with every answer counting equally.

    Args:
        answers: `[groups]`, the number of answers in each group.
        errors: `[groups]`, the number of wrong answers in each group.
        blocks: `[groups]`, the block index of each group, or None if the groups are independent.
        has_size_effect: From `suspect_size_effect`. If true, most of the risk may
            lie in a few of them, so the unseen group is a large one instead of one image.
    """
    answer_count, error_count = float(answers.sum()), float(errors.sum())
    if error_count >= answer_count:
        return ClusteredCounts(answer_count, error_count)
    rate = error_count / answer_count
    residuals = errors - rate * answers
    group_effect = max(residuals @ residuals / (error_count * (1 - rate) + EPSILON), 1.0)
    unseen_errors = _estimate_errors_in_large_group(answers, errors) if has_size_effect else 1.0
    block_terms = () if blocks is None else _measure_blocks(answers, residuals, blocks, rate)
    return ClusteredCounts(answer_count, error_count, group_effect, unseen_errors, *block_terms)


def compute_p_value(counts: ClusteredCounts, max_error: float, block_count: float) -> float:
    """Return the p-value for "the error rate by image exceeds `max_error`".

    `block_count` is from `count_blocks`, or infinite for independent groups.
    """
    wrong, right = counts.compute_effective_counts(max_error)
    z_score = special.ndtri(special.betainc(right, wrong, 1 - max_error))
    return float(convert_z_score(max(z_score, -40.0), block_count))


def compute_refutation_p_value(counts: ClusteredCounts, max_error: float) -> float:
    """Return the p-value for "the error rate by image is at most `max_error`"."""
    wrong, right = counts.errors, counts.answered - counts.errors
    effect = counts.design_effect
    return float(special.betainc(wrong / effect, right / effect + 1, max_error)) if wrong else 1.0


def compute_error_free_p_value(answer_count: float, block_count: float, max_error: float) -> float:
    """Return the p-value of a policy without any error, on lone images in blocks of equal size."""
    block_size = max(answer_count / block_count - 1, 0)
    counts = ClusteredCounts(answer_count, 0, 1, 1, block_size, PRIOR_BLOCK_DISPERSION)
    return compute_p_value(counts, max_error, block_count)


def convert_z_score(z_score: Any, block_count: Any) -> Any:
    """Return the lower tail of Student's t for a variance that is estimated from `block_count`.

    One block gives no estimate, and so a p-value of at least one half.
    """
    return special.stdtr(np.maximum(block_count - 1, EPSILON), z_score)


def count_blocks(answers: np.ndarray, blocks: np.ndarray) -> float:
    """Return the effective number of blocks that hold the `answers` of each group.

    It is their number if they hold equally many, and near 1 if one block holds nearly all.
    """
    by_block = np.bincount(blocks, answers)
    return float(by_block.sum() ** 2 / (by_block @ by_block + EPSILON))


def suspect_size_effect(sizes: np.ndarray, errors: np.ndarray) -> bool:
    """Return whether large groups may have a higher error rate than small ones.

    That is so if a group's error rate rises with the logarithm of its size. It is also so if
    several large groups have no error at all, since nothing then shows how they fail.

    Args:
        sizes: `[groups]`, the number of images in each group.
        errors: `[groups]`, how many of them the classifier gets wrong, answered or not.
    """
    if len(sizes) < 2 or not np.ptp(sizes):
        return False
    is_large = sizes >= _compute_large_size(sizes) / 2
    if is_large.sum() > 1 and not errors[is_large].any():
        return True
    if not np.ptp(rates := errors / sizes):
        return False
    return bool(np.corrcoef(np.log(sizes), rates)[0, 1] * np.sqrt(len(sizes)) > SIZE_EFFECT_Z)


def _compute_large_size(sizes: np.ndarray) -> float:
    """Return the mean size, weighted by the squared size as a group's variance is."""
    return float(np.average(sizes, weights=np.square(sizes, dtype=float)))


def _estimate_errors_in_large_group(answers: np.ndarray, errors: np.ndarray) -> float:
    """Return the expected number of errors in a large group that has at least one."""
    # Of an error's other group members, the fraction that is wrong too; 1 without evidence.
    shared_fraction = (errors @ (errors - 1) + 1) / (errors @ (answers - 1) + 1)
    return float(1 + (_compute_large_size(answers) - 1) * shared_fraction)


def _measure_blocks(
    answers: np.ndarray, residuals: np.ndarray, blocks: np.ndarray, rate: float
) -> tuple[float, float]:
    """Return `block_size` and `block_dispersion`, from the pairs of groups that share a block."""
    block_answers, block_residuals = np.bincount(blocks, answers), np.bincount(blocks, residuals)
    pair_count = block_answers @ block_answers - answers @ answers
    block_count = max(count_blocks(answers, blocks), 2)
    between_blocks = block_residuals @ block_residuals * block_count / (block_count - 1)
    covariance = between_blocks - residuals @ residuals
    dispersion = (covariance + PRIOR_BLOCK_WEIGHT * PRIOR_BLOCK_DISPERSION) / (
        rate**2 * pair_count + PRIOR_BLOCK_WEIGHT
    )
    return float(pair_count / answers.sum()), float(max(dispersion, 0))
