"""What a run keeps of the images that it has learnt from, and whether new ones are related."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tfgalve.data.labelled import hashes
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.columns import Kind
from tfgalve.data.relatives.copies import KEYS_ONLY, Copies
from tfgalve.data.relatives.copy_sets import NO_LABEL
from tfgalve.data.relatives.names import Names
from tfgalve.data.relatives.neighbours import appearance, excess, nearest_in_another
from tfgalve.data.relatives.proposals import (
    PATTERN_KEY_PREFIX,
    Proposal,
    propose_dicom_groups,
    proposed,
    stated,
)
from tfgalve.data.relatives.search import Relatives
from tfgalve.data.sources.options import DataOptions
from tfgalve.errors import BadInput

# The kinds of IDs. seen.npz stores these values.
SUBJECT = "subject"
COLUMN = "column"
PATH = "path"
# If more of the new images have a known id in their paths, the numbering may have started again.
MOST_BY_CHANCE = 0.5
LEAST_CONFIRMED = 0.1


@dataclass(frozen=True)
class Known:
    """`ids` has, by kind and `Proposal.key`, a hash of each image's id there, or 0.

    `marks` are further hashes of images and of subjects, whose pictures were not kept.
    """

    sketches: np.ndarray
    fingerprints: np.ndarray
    ids: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    marks: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    @classmethod
    def of(cls, clues: Clues, relatives: Relatives) -> Self:
        ids = {(_kind(each), each.key): _hashed(each) for each in relatives.kept}
        return cls(clues.sketches, clues.fingerprints, ids)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        ids = dict(zip(map(tuple, arrays["sources"].tolist()), arrays["ids"], strict=True))
        return cls(arrays["sketches"], arrays["fingerprints"], ids)

    def as_arrays(self) -> dict[str, np.ndarray]:
        ids = {"sources": np.array([*self.ids], str), "ids": np.array([*self.ids.values()])}
        return {"sketches": self.sketches, "fingerprints": self.fingerprints, **ids}

    def __getitem__(self, rows: np.ndarray) -> Self:
        ids = {key: values[rows] for key, values in self.ids.items()}
        return type(self)(self.sketches[rows], self.fingerprints[rows], ids, self.marks)

    def __add__(self, other: Known) -> Self:
        def ids(key: tuple[str, str]) -> list[np.ndarray]:
            return [x.ids.get(key, np.zeros_like(x.fingerprints)) for x in (self, other)]

        return replace(
            self,
            sketches=np.concatenate([self.sketches, other.sketches]),
            fingerprints=np.concatenate([self.fingerprints, other.fingerprints]),
            ids={key: np.concatenate(ids(key)) for key in self.ids | other.ids},
        )

    def with_pictures(self, clues: Clues) -> Self:
        return self + Known(clues.sketches, clues.fingerprints)

    def has_only_ids_of(self, relatives: Relatives) -> np.ndarray:
        """Which images have no kind of id but those that these relatives were found by."""
        kept = {each.key for each in relatives.kept}
        others = (ids for (_, key), ids in self.ids.items() if key not in kept)
        return ~np.any([np.zeros_like(self.fingerprints), *others], axis=0)

    def related(self, clues: Clues, relatives: Relatives, *, by_ids: bool = True) -> np.ndarray:
        """Which of these images have a known relative, or are in a group with one that has."""
        everything = np.ones((1, len(self.sketches)), bool)
        return self.related_to_each(everything, clues, relatives, by_ids=by_ids)[0]

    def related_to_each(
        self, sets: np.ndarray, clues: Clues, relatives: Relatives, *, by_ids: bool
    ) -> np.ndarray:
        """The same for each of several masks of the known images, from one search."""
        found = np.zeros((len(sets), len(clues)), bool)
        if not (count := len(self.sketches)):
            return found
        both = self.with_pictures(clues)
        parts = np.concatenate([np.full(count, KEYS_ONLY), clues.parts])
        labels = np.concatenate([np.full(count, NO_LABEL), clues.labels])
        pictures = Copies(both.sketches, both.fingerprints, parts, labels).pictures()
        proposals = [*self._proposals(clues, relatives)] if by_ids else []
        for at in np.flatnonzero(sets.any(1)):
            related = np.isin(pictures[count:], pictures[:count][sets[at]])
            related |= np.isin(clues.fingerprints, self.marks)
            some = self[sets[at]]
            both = some.with_pictures(clues)
            for proposal in proposals:
                related |= some._sharing_an_id(proposal, clues, both)
            found[at] = np.isin(relatives.group, relatives.group[related])
        return found

    def _proposals(self, clues: Clues, relatives: Relatives) -> Iterator[Proposal]:
        yield from relatives.kept
        # An ID that all new files share is no placeholder if the run knows it.
        yield from propose_dicom_groups(clues.dicom_ids)
        yield from proposed(clues, Names(clues.paths) if clues.paths and self.ids else None)
        for _, key in self.ids:
            if key.startswith(PATTERN_KEY_PREFIX):
                with suppress(BadInput):  # The new files are named in another way.
                    pattern = DataOptions(group_pattern=key.removeprefix(PATTERN_KEY_PREFIX))
                    yield from stated(replace(clues, columns={}), pattern) or ()

    def _sharing_an_id(self, proposal: Proposal, clues: Clues, both: Known) -> np.ndarray:
        if same := [(kind, ids) for (kind, key), ids in self.ids.items() if key == proposal.key]:
            kind, known = same[0]
        elif _kind(proposal) == SUBJECT:  # `patient` in one sheet is `patient_id` in another.
            subjects = (ids for (kind, _), ids in self.ids.items() if kind == SUBJECT)
            kind, known = SUBJECT, np.concatenate([self.marks, *subjects])
        else:
            return np.zeros(len(clues), bool)
        ids = _hashed(proposal)
        shared = (ids > 0) & np.isin(ids, known)
        if kind != PATH or shared.mean() <= MOST_BY_CHANCE:
            return shared
        is_new = np.arange(len(both.sketches)) >= len(known)
        nearest = nearest_in_another(appearance(both.sketches), is_new)[0][is_new][shared]
        values, counts = np.unique_counts(known)
        chances = counts[np.searchsorted(values, ids[shared])] / len(known)
        hits = np.append(known, ids)[nearest] == ids[shared]
        return shared & (excess(hits & ~is_new[nearest], chances) >= LEAST_CONFIRMED)


def _kind(proposal: Proposal) -> str:
    if proposal.from_path:
        return PATH
    return SUBJECT if proposal.kind is Kind.SUBJECT else COLUMN


def _hashed(proposal: Proposal) -> np.ndarray:
    return hashes(text.encode(errors="surrogateescape") for text in proposal.ids)
