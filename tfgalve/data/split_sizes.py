"""How many groups a budget needs in each split, and what to say where there are too few."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfgalve.data.relatives.linking import count_of
from tfgalve.selection.binomial import Budget, MissLimit
from tfgalve.selection.clusters import compute_error_free_p_value, count_blocks
from tfgalve.selection.units import Units
from tfgalve.text import percent

# Chance costs a certify split of n groups about 1/√n of its budget, and each of them is lost to
# training. In simulations the two balance at about twice √(groups · answers needed).
LOOSE, TIGHT = 31, 63  # The answers that budgets of 10% and 5% need.
USUAL_CERTIFY_SHARE, USUAL_CERTIFY_LIMIT = 0.15, 50_000
# Of the groups, the first may always certify. Up to the second may, if that leaves enough to learn.
LARGEST_CERTIFY_SHARES = (0.5, 0.7)
FEWEST_TO_TRAIN = 60
VAL_TUNE_SHARE = 0.25
# The gate turns some familiar images away, so a few more are needed than must be answered.
SPARE = 1.05
FEWEST_GROUPS = 20
# The blocks that each guarantee should rest on, if that takes at most half of the groups.
TARGET_BLOCK_COUNT = 24
# With fewer, most tests fail however good the model is, so these may take more than half.
MIN_BLOCK_COUNT = 12


class Needs(NamedTuple):
    """What a kind of model asks of the splits.

    to_learn: the images of each class that it learns well from.
    to_tune: the groups that tune it well.
    balances: the multiple of that root, for a loose and a tight budget. Within a loose one a
        good model answers nearly everything, and more training is all that can improve it.
    """

    to_learn: int
    to_tune: int
    balances: tuple[float, float]


PRETRAINED, FROM_SCRATCH = Needs(15, 300, (1.7, 2.3)), Needs(300, 2000, (1.7, 1.7))


@dataclass(frozen=True)
class SplitSizes:
    """`groups` and `labels` are those of the images that are dealt out.

    With `only_val` they are new to a classifier that is trained already. A `pretrained` trunk
    needs few of them to learn from. `blocks` has each image's block, if the groups lie in such.
    """

    budget: Budget
    class_names: list[str]
    groups: np.ndarray
    labels: np.ndarray
    only_val: bool
    pretrained: bool
    blocks: np.ndarray | None = None

    @property
    def promises(self) -> int:
        return len(self.class_names) if self.budget.per_class else 1

    @property
    def of_one_promise(self) -> Budget:
        return self.budget.before_widening().for_one_class(self.promises)

    @property
    def answers_needed(self) -> int:
        return self.promises * self.of_one_promise.answers_needed()

    @property
    def tune(self) -> int:
        return self._tune(self._groups)

    @property
    def certify(self) -> int:
        count, answers = self._groups, float(self.answers_needed)
        if self.only_val:
            return count - self.tune
        for limit in self.budget.max_missed:  # So many groups hold enough of its classes.
            answers = max(answers, self._proof(limit) * count / max(self._count(limit), 1))
        usual = min(USUAL_CERTIFY_SHARE * count, USUAL_CERTIFY_LIMIT)
        if self.blocks is not None:
            guarded = [
                count_blocks(self._select_rows(x), self.blocks) for x in self.budget.max_missed
            ]
            block_count = max(min([count_of(self.blocks) / self.promises, *guarded]), 1)
            fraction = min(TARGET_BLOCK_COUNT / block_count, LARGEST_CERTIFY_SHARES[0])
            usual = max(usual, count * fraction, count * MIN_BLOCK_COUNT / block_count)
        balance = np.interp(answers, (LOOSE, TIGHT), self._needs.balances)
        return min(math.ceil(max(usual, balance * math.sqrt(count * answers))), self._most(count))

    def tightest_budget(self, groups: int) -> float:
        """What so many could prove of a model that is never wrong."""
        budget, answers = self.of_one_promise, int(self._most(groups) / SPARE / self.promises)
        if self.blocks is None or not answers:
            return budget.tightest(answers)
        block_count = count_blocks(np.ones(len(self.blocks)), self.blocks) * answers / self._groups

        def is_provable(max_error: float) -> bool:
            return compute_error_free_p_value(answers, block_count, max_error) <= budget.delta

        grid = np.geomspace(budget.tightest(answers), 1, 1000)
        return float(grid[bisect_left(grid, True, hi=len(grid) - 1, key=is_provable)])

    def too_few(self) -> str | None:
        images, groups, answers = len(self.groups), self._groups, self.answers_needed
        needed = bisect_left(range(2**62), SPARE * answers, FEWEST_GROUPS, key=self._most)
        if groups >= needed:
            return None
        related = (
            f" Relatives count as one, and the {images:,} images are {groups:,} groups. If they "
            "are not related, say what is with --group COLUMN, or pass --group none."
        )
        return (
            f"Too few images for a budget of {percent(self.budget.max_error)}. Even a model that "
            f"is never wrong must answer {answers:,} unrelated held-out images to prove it, so you "
            f"need at least {needed:,} {'val' if self.only_val else 'labelled'} images, and have "
            f"{groups:,}. Label more, or raise --max-error."
        ) + related * (groups < 0.9 * images)

    def too_few_guarded(self, certify: SplitSizes, *, drawn: bool) -> str | None:
        """A certify split that is `drawn` from these can fall short, so more are asked for."""
        largest = max(self._most(self._groups), 1) / max(self._groups, 1)
        source, share = (self, largest) if drawn else (certify, 1)
        for limit in self.budget.max_missed:
            if certify._count(limit) < (proof := self._proof(limit)):
                classes = self._join_class_names(limit)
                have = source._count(limit)
                needed = math.ceil((proof + 2 * math.sqrt(proof * (1 - share))) / share)
                return (
                    f"Too few images of {classes} to prove that at most {percent(limit.rate)} are "
                    f"missed. Even if none is, {proof:,} unrelated ones must certify, so you need "
                    f"about {max(needed, have + 1):,}, and have {have:,}. Label more of them, or "
                    "raise --max-missed."
                )
        return None

    def check_block_counts(self) -> str | None:
        """Return why this certify split has too few blocks for some guarantee, or None."""
        if self.blocks is None:
            return None
        budget, everything = self.budget.before_widening(), np.ones(len(self.groups), bool)
        guarantees = [("", everything, budget)] + [
            (
                f" of {self._join_class_names(limit)}",
                self._select_rows(limit),
                budget.for_misses(limit),
            )
            for limit in budget.max_missed
        ]
        for subject, rows, allowed in guarantees:
            units = Units.of(self.groups[rows], 1, self.blocks[rows])
            if units.p_value(everything[rows], ~everything[rows], allowed) > allowed.delta:
                return (
                    f"The {rows.sum():,} calibration images{subject} lie in only "
                    f"{count_of(self.blocks[rows]):,} blocks of correlated files, too few to prove "
                    f"a rate of {percent(allowed.max_error)} even without any error. Label images "
                    "of more objects. If you know which images are correlated, say so with --group "
                    "or --group-pattern, or pass --group none if none are."
                )
        return None

    def _select_rows(self, limit: MissLimit) -> np.ndarray:
        return np.isin(self.labels, limit.labels)

    def _join_class_names(self, limit: MissLimit) -> str:
        return " or ".join(self.class_names[label] for label in limit.labels)

    @cached_property
    def _groups(self) -> int:
        return count_of(self.groups)

    @property
    def _needs(self) -> Needs:
        return PRETRAINED if self.pretrained else FROM_SCRATCH

    def _tune(self, count: int) -> int:
        if self.only_val:
            return round(VAL_TUNE_SHARE * count)
        return math.ceil(min(max(0.07 * count, self._needs.to_tune), 0.12 * count, 20_000))

    def _most(self, count: int) -> int:
        """Of so many groups like these, the most that may certify."""
        most = float(count - self._tune(count))
        if not self.only_val:
            size = len(self.groups) / self._groups if self._groups else 1
            spare = count - len(self.class_names) * self._needs.to_learn / size
            always, at_most = (share * count for share in LARGEST_CERTIFY_SHARES)
            most = min(max(always, spare), at_most, most - FEWEST_TO_TRAIN / size)
        return max(math.floor(most), 0)

    def _proof(self, limit: MissLimit) -> int:
        return self.budget.before_widening().for_misses(limit).answers_needed()

    def _count(self, limit: MissLimit) -> int:
        return count_of(self.groups[self._select_rows(limit)])
