"""Every image that a run, or one that it started from, has given a split."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from tfgalve.data.labelled import Labelled, hashes
from tfgalve.data.relatives.clues import Clues, is_file
from tfgalve.data.relatives.known import Known

# A group with images in several of these belongs to the first.
SIDES = ("train", "tune", "certify", "test")
NO_CLASS = -1


@dataclass(frozen=True)
class History:
    """A row for each image of `known`. The run's own come first, in the order of its splits.

    sides: the split of its group, one of `SIDES`.
    used: whether it was in that split itself, and not set aside.
    own: whether this run had it, and not only an earlier one.
    places: a hash of its path.
    chosen: whether it came from a review sheet to be trained on, and so was picked by a model.
    """

    known: Known
    sides: np.ndarray
    used: np.ndarray
    own: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    places: np.ndarray
    chosen: np.ndarray

    @classmethod
    def of_strangers(cls, strangers: Labelled) -> Self:
        """The gate learns from them, so they count as trained on."""
        clues, count = Clues.of(strangers), len(strangers)
        return cls(
            Known(clues.sketches, clues.fingerprints),
            sides=np.full(count, "train"),
            used=np.zeros(count, bool),
            own=np.ones(count, bool),
            labels=np.full(count, NO_CLASS),
            groups=np.arange(count),
            places=places_of(strangers),
            chosen=np.zeros(count, bool),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `as_arrays`."""
        return cls(
            Known.from_arrays(arrays),
            sides=arrays["sides"],
            used=arrays["used"],
            own=arrays["own"],
            labels=arrays["labels"],
            groups=arrays["groups"],
            places=arrays["places"],
            chosen=arrays["chosen"],
        )

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of seen.npz, by their stored keys."""
        return self.known.as_arrays() | {
            "sides": self.sides,
            "used": self.used,
            "own": self.own,
            "labels": self.labels,
            "groups": self.groups,
            "places": self.places,
            "chosen": self.chosen,
        }

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.known[rows], **{k: x[rows] for k, x in self._columns.items()})

    def __len__(self) -> int:
        return len(self.sides)

    def __add__(self, other: Self) -> Self:
        later = replace(other, groups=other.groups + self.groups.max(initial=0) + 1)._columns
        columns = {name: np.append(x, later[name]) for name, x in self._columns.items()}
        return type(self)(self.known + other.known, **columns)

    def known_in(self, *sides: str) -> Known:
        return self.known[np.isin(self.sides, sides)]

    def was_chosen(self, fingerprints: np.ndarray) -> np.ndarray:
        """A batch that holds such images has lost its hardest to training, and can't certify."""
        return np.isin(fingerprints, self.known.fingerprints[self.chosen])

    def fingerprints_of(self, split: str) -> np.ndarray:
        """Of this run's split. For certify and test, they are in the order of its evidence."""
        return self.known.fingerprints[self.own & self.used & (self.sides == split)]

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}


def places_of(images: Labelled) -> np.ndarray:
    return hash_paths(images.origins)


def hash_paths(origins: np.ndarray) -> np.ndarray:
    names = (Path(str(x)).absolute() if is_file(x) else x for x in origins)
    return hashes(str(name).encode(errors="surrogateescape") for name in names)


def sides_of(groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each image's side, or "". `members` is `[SIDES, images]`: which images belong to each."""
    return np.select([np.isin(groups, groups[rows]) for rows in members], SIDES, "")
