"""Keep an earlier run's splits: its images stay where they were, and their relatives follow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfgalve.data.given_splits import REVIEWED
from tfgalve.data.history import NO_CLASS, SIDES, History, places_of, sides_of
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.clues import Clues, is_file
from tfgalve.data.relatives.linking import first_with, merged
from tfgalve.data.relatives.search import Relatives


@dataclass(frozen=True)
class Recognised:
    """What some images are to a `history`.

    is_old, rows: whether each is one of its images, by content, and if so which.
    stays: whether it also has the same path.
    sides: where its group belongs; "" if it is unrelated to all.
    absent: the history's images that these don't stand for.
    """

    history: History
    is_old: np.ndarray
    rows: np.ndarray
    stays: np.ndarray
    sides: np.ndarray
    absent: History

    @classmethod
    def among(
        cls,
        images: Labelled,
        clues: Clues,
        relatives: Relatives,
        history: History,
        *,
        spent: np.ndarray,
        by_ids: bool,
    ) -> Self:
        """It joins groups that were one before. The user's model has learnt the `spent` images."""
        known, places = history.known, places_of(images)
        order = np.lexsort((~history.used, ~history.own, known.fingerprints))
        at = np.searchsorted(known.fingerprints[order], clues.fingerprints)
        rows = order[at.clip(max=len(order) - 1)]
        is_old = known.fingerprints[rows] == clues.fingerprints
        before = np.where(is_old, history.groups[rows], -1 - np.arange(len(rows)))
        relatives.group = merged(relatives.group, before)
        relatives.block = relatives.block[first_with(relatives.group)]

        # The search among these images has already found the relatives of those that are here.
        here = np.isin(known.fingerprints, clues.fingerprints) & known.has_only_ids_of(relatives)
        absent = history[~here]
        sets = np.array([absent.sides == side for side in SIDES])
        members = absent.known.related_to_each(sets, clues, relatives, by_ids=by_ids)
        # A file that has been edited or saved again is known by its path, if not by its picture.
        changed = ~is_old & np.array([*map(is_file, images.origins)])
        for side, related, of_side in zip(SIDES, members, sets, strict=True):
            related |= is_old & (history.sides[rows] == side)
            related |= changed & np.isin(places, absent.places[of_side])
        members[0] |= spent
        stays = is_old & (history.places[rows] == places)
        return cls(history, is_old, rows, stays, sides_of(relatives.group, members), absent)

    def labels(self, given: np.ndarray) -> np.ndarray:
        """Images that certify or test keep their labels, unless they now are of a new class.

        People look again at the labels that a model disputes. Correcting only those would hide
        its errors, and leave the wrong labels that it agrees with.
        """
        before = self.history.labels[self.rows]
        tested = self.is_old & np.isin(self.sides, ("certify", "test")) & self.was_used
        return np.where(tested & (given <= self.history.labels.max()), before, given).astype("i4")

    def names(self, given: np.ndarray, fingerprints: np.ndarray, *, only_val: bool) -> np.ndarray:
        """The split of each image that has a side."""
        history, rows, sides = self.history, self.rows, self.sides
        never_trained_on = np.isin(given, ("val", "test") if only_val else "test")
        follows = ~(never_trained_on & (sides == "train")) & ~(
            (given == "test") & (sides == "tune")
        )
        keeps = self.was_used & (history.sides[rows] == sides)
        keeps &= self.stays | ~np.isin(fingerprints, fingerprints[self.stays & (given != REVIEWED)])
        was_labelled = self.is_old & (history.labels[rows] != NO_CLASS)
        names = np.where(np.where(was_labelled, keeps, follows), sides, "unused")
        return np.where(given == REVIEWED, np.where(sides == "train", REVIEWED, "unused"), names)

    @property
    def was_used(self) -> np.ndarray:
        return self.is_old & self.history.used[self.rows]

    @property
    def carried(self) -> History:
        """What the next history must remember, beside its own images."""
        return replace(self.absent, own=np.zeros(len(self.absent), bool))


def follow_blocks(
    names: np.ndarray, blocks: np.ndarray, *, settled: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Move the `free` images to where most `settled` ones of their block are; say which moved."""
    dealt = np.array(SIDES[:3])
    size = blocks.max() + 1
    votes = np.array([np.bincount(blocks[settled & (names == x)], minlength=size) for x in dealt])
    moved = free & (votes.sum(0)[blocks] > 0)
    names[moved] = dealt[votes.argmax(0)][blocks[moved]]
    return moved
