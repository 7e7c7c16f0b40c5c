"""Find the relatives among some images, from their pictures and from every kind of structure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tfgalve.data.relatives import runs
from tfgalve.data.relatives.chaining import merge_without_chaining
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.columns import FEW_SETS, SEVERAL_SETS, Kind
from tfgalve.data.relatives.copies import Copies
from tfgalve.data.relatives.linking import (
    combined,
    count_of,
    first_with,
    merged,
    sizes_of,
)
from tfgalve.data.relatives.names import Names
from tfgalve.data.relatives.neighbours import Neighbours, appearance, excess, nearest_in_another
from tfgalve.data.relatives.proposals import Proposal, proposed, stated
from tfgalve.data.relatives.threads import one_blas_thread
from tfgalve.data.sources.options import DataOptions
from tfgalve.selection.ids import numbered

# Fewer sets than `FEW_SETS` are strata, and so are fewer than this unless most images look like
# another of their set.
SOME_SETS = 40
# Of the images, how many must look like another of their set for the sets to be groups.
MOST, MANY = 0.5, 0.2
# Sets of up to so many groups cost little, so any evidence will do.
SMALL_SET = 6
# A value that so many images share is a placeholder, or says nothing but their class.
PLACEHOLDER_SHARE = 0.1
# Two ways of grouping agree if together they leave this share of the coarser one's sets.
AGREEMENT = 0.6


@dataclass(frozen=True)
class Finding:
    """`source` put `images` into `sets`, which are groups or blocks."""

    source: str
    images: int
    sets: int
    are_groups: bool = True

    def __str__(self) -> str:
        kind = "sets," if self.are_groups else "blocks of loosely related ones,"
        return f"{self.images:,} images in {self.sets:,} {kind} from {self.source}"


@dataclass
class Relatives:
    """Numbers for each image, from fine to coarse.

    picture: shared with its copies.
    group: shared with all its relatives. Groups are the units of every test.
    block: shared with images that are too loosely related for that, but belong in its split.
    """

    picture: np.ndarray
    group: np.ndarray
    block: np.ndarray
    repeat: np.ndarray
    findings: list[Finding] = field(default_factory=list)
    strata: dict[str, list[str]] = field(default_factory=dict)
    kept: list[Proposal] = field(default_factory=list)

    def conflicts(self, labels: np.ndarray) -> np.ndarray:
        """Pairs of rows that show one picture under two labels."""
        first = first_with(self.picture)
        differing = np.flatnonzero(labels != labels[first])
        return np.stack([first[differing], differing], 1)


def find_relatives(clues: Clues, options: DataOptions | None = None) -> Relatives:
    """What the user has stated takes the place of the search in the structure."""
    given = stated(clues, options or DataOptions())
    with one_blas_thread():
        search = _Search(clues)
        if given is None:
            search.try_structures()
            search.try_runs()
    for proposal in given or ():
        search.keep(proposal, numbered(proposal.ids))
    return search.finished()


class _Search:
    """Each structure is judged by what it adds to the groups so far, so the likeliest go first."""

    def __init__(self, clues: Clues) -> None:
        self.clues, self.labels = clues, clues.labels
        self.names = Names(clues.paths) if clues.paths else None
        self.copies = Copies(clues.sketches, clues.fingerprints, clues.parts, clues.labels)
        self.structure, pictures = np.arange(len(clues)), self.copies.pictures()
        repeat = first_with(clues.fingerprints) != np.arange(len(clues))
        self.found = Relatives(pictures, pictures, np.arange(len(clues)), repeat)

    @cached_property
    def looks(self) -> np.ndarray:
        return appearance(self.clues.sketches)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours.of(self.looks, self.labels, self.found.group)

    def keep(self, proposal: Proposal, keys: np.ndarray) -> None:
        self.structure = merge_without_chaining(self.structure, keys)
        pictures = self.copies.pictures(self.structure)
        self.found.group = merge_without_chaining(self.structure, pictures)
        self.found.picture = combined(pictures, self.found.group)
        self.found.kept.append(proposal)
        self._note(proposal.source, keys)
        vars(self).pop("neighbours", None)

    def try_structures(self) -> None:
        proposals = [*proposed(self.clues, self.names)]
        subjects = [(x, [*self._readings(x)]) for x in proposals if x.kind is Kind.SUBJECT]
        coarsest = [
            (proposal, (keys or [numbered(proposal.ids)])[-1]) for proposal, keys in subjects
        ]
        for proposal, keys in sorted(coarsest, key=lambda each: -count_of(each[1])):
            # Lesions 1 and 2 of every patient would chain all the patients.
            if count_of(keys) >= SEVERAL_SETS or _agree(keys, self.structure):
                self.keep(proposal, keys)
        others = (each for each in proposals if each.kind is not Kind.SUBJECT)
        distinct: dict[bytes, tuple[Proposal, np.ndarray]] = {}
        for proposal in others:
            for keys in self._readings(proposal):
                distinct.setdefault(first_with(keys).tobytes(), (proposal, keys))
        for proposal, keys in sorted(distinct.values(), key=self._rank, reverse=True):
            self._try(proposal, keys)

    def _rank(self, candidate: tuple[Proposal, np.ndarray]) -> tuple[float, int]:
        """A part of a name that is the id in some files and chance in others must come after it."""
        keys = candidate[1]
        return self.neighbours.evidence(keys, self.labels, self.found.group), count_of(keys)

    def try_runs(self) -> None:
        found = self.found
        orders = [(name, np.argsort(np.argsort(x, kind="stable"))) for name, x in self._orders()]
        shares = [runs.close_in(x, self.neighbours, self.labels, found.group)[0] for _, x in orders]
        source, order = orders[np.argmax(shares)]
        if max(shares):
            found.group = runs.join_runs(order, self.looks, self.labels, found.group)
            self._note(source, found.group)
            blocks = runs.cut_into_blocks(order, self.looks, self.labels, found.group)
            self._keep_together(source, blocks)

    def finished(self) -> Relatives:
        """A group that reaches into several blocks belongs to that of its first image."""
        self._note("copies of one picture", self.found.picture)
        self.found.block = self.found.block[first_with(self.found.group)]
        return self.found

    def _readings(self, proposal: Proposal) -> Iterator[np.ndarray]:
        """Numbering may start again in each folder, or in each class."""
        keys = numbered(proposal.ids)
        if keys.max() < 0 or count_of(keys) == len(keys):
            return
        if not (proposal.from_path and self.names):
            yield keys
            return
        yield combined(keys, numbered(f"{x}/" for x in self.names.folders))
        by_class = combined(keys, self.labels)
        seldom_shared = count_of(keys) >= AGREEMENT * count_of(by_class)
        yield keys if seldom_shared or self._crosses_classes(keys) else by_class

    def _crosses_classes(self, keys: np.ndarray) -> bool:
        if count_of(keys) < SOME_SETS:
            return False
        rows, nearest = self.across_classes
        could = sizes_of(keys) - sizes_of(combined(keys, self.labels))
        chances = could[rows] / (len(keys) - sizes_of(self.labels)[rows])
        return excess((keys[rows] == keys[nearest])[chances > 0], chances[chances > 0]) >= MANY

    @cached_property
    def across_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Images, and the most similar image of another class."""
        nearest, similarity = nearest_in_another(self.looks, self.labels)
        return np.flatnonzero(np.isfinite(similarity)), nearest[np.isfinite(similarity)]

    def _try(self, proposal: Proposal, keys: np.ndarray) -> None:
        groups, sets = self.found.group, count_of(keys[sizes_of(keys) > 1])
        if proposal.kind is Kind.STRATUM or count_of(keys) < FEW_SETS:
            if proposal.kind is Kind.STRATUM or self.neighbours.within(keys, self.labels, groups):
                self._note_strata(proposal)
            return
        keys = self._without_placeholders(keys)
        together = count_of(merged(groups, keys))
        if together == count_of(groups) and proposal.kind is not Kind.ID:
            return
        agrees = _agree(keys, groups)
        if agrees and (
            (proposal.kind is Kind.ID and sets >= SEVERAL_SETS) or self._completes(keys)
        ):
            self.keep(proposal, keys)
        elif share := self.neighbours.within(keys, self.labels, groups):
            small = together * SMALL_SET >= count_of(groups)
            few = count_of(keys) < SOME_SETS
            if agrees and (share >= (MOST if few else MANY) or (small and not few)):
                self.keep(proposal, keys)
            elif few or (sets < SOME_SETS and not agrees):
                self._note_strata(proposal)
            else:
                self._keep_together(proposal.source, keys)

    def _completes(self, keys: np.ndarray) -> bool:
        """Whether these are the sets of copies, and some more that the pictures didn't show."""
        pictures, rows = self.found.picture, np.flatnonzero(~self.found.repeat)
        copied = rows[(first_with(pictures)[rows] != rows)]
        if len(copied) < MANY * (len(keys) - count_of(keys)) or not len(copied):
            return False
        return bool(np.mean(keys[copied] == keys[first_with(pictures)[copied]]) >= AGREEMENT)

    def _without_placeholders(self, keys: np.ndarray) -> np.ndarray:
        sizes = sizes_of(keys)
        whole_class = sizes_of(combined(keys, self.labels)) > MOST * sizes_of(self.labels)
        outsize = sizes > max(
            PLACEHOLDER_SHARE * len(keys), 5 * np.median(np.unique_counts(keys).counts)
        )
        return np.where(
            outsize | (whole_class & (sizes > SMALL_SET)),
            keys.max() + 1 + np.arange(len(keys)),
            keys,
        )

    def _orders(self) -> Iterator[tuple[str, np.ndarray | list]]:
        if self.names:
            yield from self.names.orders()
        if self.clues.times is not None:
            yield "runs of EXIF times", self.clues.times
        yield "runs of rows", np.arange(len(self.labels))

    def _keep_together(self, source: str, blocks: np.ndarray) -> None:
        """Only the first and finest blocks count: two kinds could chain all images together."""
        if all(finding.are_groups for finding in self.found.findings):
            self.found.block = blocks
            self._note(source, blocks, are_groups=False)

    def _note(self, source: str, keys: np.ndarray, *, are_groups: bool = True) -> None:
        if len(shared := keys[sizes_of(keys) > 1]):
            self.found.findings.append(Finding(source, len(shared), count_of(shared), are_groups))

    def _note_strata(self, proposal: Proposal) -> None:
        values, counts = np.unique_counts(proposal.ids)
        commonest = [x for x in values[np.argsort(-counts, kind="stable")].tolist() if x]
        if len(commonest) > 1 and sorted(commonest) not in self.found.strata.values():
            self.found.strata[proposal.source] = sorted(commonest[:SOME_SETS])


def _agree(keys: np.ndarray, groups: np.ndarray) -> bool:
    """Sets that cut across the groups, as exposures cut across parts, would chain them all."""
    shared = sizes_of(keys) > 1
    keys, groups = keys[shared], groups[shared]
    return count_of(merged(groups, keys)) >= AGREEMENT * min(count_of(groups), count_of(keys))
