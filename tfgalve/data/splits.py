"""The four splits: train fits, tune chooses, certify tests, and test is only reported on."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfgalve.data import repeats
from tfgalve.data.earlier_splits import Recognised, follow_blocks
from tfgalve.data.given_splits import REVIEWED, settle_overlaps
from tfgalve.data.history import NO_CLASS, SIDES, History, places_of, sides_of
from tfgalve.data.labelled import Dataset, Labelled
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.known import Known
from tfgalve.data.relatives.linking import combined, count_of
from tfgalve.data.relatives.proposals import ids_count
from tfgalve.data.relatives.search import Relatives, find_relatives
from tfgalve.data.reviewed import corrected
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.split_sizes import SplitSizes
from tfgalve.errors import BadInput
from tfgalve.selection.binomial import Budget
from tfgalve.text import percent

SPLITS = (*SIDES, "unused")
FEWEST_IMAGES = 100
RETURNED = (
    "The data holds %s images that an earlier run learnt from review sheets. The new images may be "
    "the rest of their batch, and so easier than most: none of them will certify. To certify on "
    "new images, keep reviewed ones in their sheets, and add a sample that no review has drawn on."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    """`names` has each image's split, one of `SPLITS`.

    like_tune: the certify split was drawn from the same pool as the tune split.
    tightest_budget: what these labels could prove of a model that is never wrong.
    shortfall: why they can't prove the budget asked for, if they can't.
    earlier: what the images are to the run that this one starts from.
    relabelled: which images have a review's label, or an earlier run's, in the place of the data's.
    chosen: which were first trained on because a review sheet had them, here or in an earlier run.
    """

    images: Labelled
    names: np.ndarray
    clues: Clues
    relatives: Relatives
    seed: int
    like_tune: bool
    tightest_budget: float
    shortfall: str | None
    earlier: Recognised | None
    relabelled: np.ndarray
    chosen: np.ndarray

    @cached_property
    def train(self) -> Labelled:
        return self._shuffled("train")

    @cached_property
    def tune(self) -> Labelled:
        return self._shuffled("tune")

    @cached_property
    def certify(self) -> Labelled:
        return self.images[self.names == "certify"]

    @cached_property
    def test(self) -> Labelled | None:
        return self.images[self.names == "test"] or None

    @property
    def held_out(self) -> dict[str, Labelled]:
        parts = {"tune": self.tune, "certify": self.certify, "test": self.test}
        return {name: part for name, part in parts.items() if part}

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(part) for name, part in {"train": self.train, **self.held_out}.items()}

    @property
    def contents(self) -> list[np.ndarray]:
        """Equal if and only if the splits are."""
        return [self.clues.fingerprints, self.images.labels, self.names, self.relatives.group]

    @cached_property
    def history(self) -> History:
        """What recognises each split's images and their relatives, now and in earlier runs."""
        groups, used = self.relatives.group, self.names != "unused"
        sides = sides_of(groups, np.array([self.names == side for side in SIDES]))
        if self.earlier:  # A group can have lost all its images to one that isn't here.
            sides = np.where(self.earlier.sides == "", sides, self.earlier.sides)
        rows = used | ((sides != "") & ~self.relatives.repeat)
        everything = History(
            Known.of(self.clues, self.relatives),
            sides,
            used,
            own=np.ones(len(used), bool),
            labels=self.images.labels,
            groups=groups,
            places=places_of(self.images),
            chosen=self.chosen,
        )
        return everything[rows] + self.earlier.carried if self.earlier else everything[rows]

    def _shuffled(self, name: str) -> Labelled:
        """Stages take the first few images of a split for a random sample."""
        rows = np.flatnonzero(self.names == name)
        return self.images[np.random.default_rng(self.seed).permutation(rows)]


def split(dataset: Dataset, budget: Budget, seed: int) -> Splits:
    """As `plan_splits`, for data that must suffice."""
    splits = plan_splits(dataset, budget, seed)
    if splits.shortfall:
        raise BadInput(splits.shortfall)
    return splits


def plan_splits(
    dataset: Dataset,
    budget: Budget,
    seed: int,
    options: DataOptions | None = None,
    *,
    only_val: bool = False,
    pretrained: bool = False,
    reviewed: Labelled | None = None,
    history: History | None = None,
    try_number: int = 1,
) -> Splits:
    """Deal out whole groups at random, whatever their size.

    The user's val split certifies if it is large enough. With `only_val` the classifier has
    already seen the train split, so val must tune too. `reviewed` images are only trained on.
    The groups that a `history` knows stay where they were.
    """
    of_a_class = reviewed and reviewed[reviewed.labels != NO_CLASS]
    parts = dataset.parts | ({REVIEWED: of_a_class} if of_a_class else {})
    images = Labelled.joined(parts.values())
    given = np.repeat([*parts], [*map(len, parts.values())])
    clues = Clues.of(images, given)
    relatives, rng = find_relatives(clues, options), np.random.default_rng(seed)
    earlier, settled, labels = None, np.zeros(len(images), bool), images.labels
    chosen = np.zeros(len(images), bool)
    if history is not None:
        chosen = history.was_chosen(clues.fingerprints)
        spent, by_ids = (given == "train") & only_val, ids_count(options)
        earlier = Recognised.among(images, clues, relatives, history, spent=spent, by_ids=by_ids)
        settled, labels = earlier.sides != "", earlier.labels(labels)
    groups = relatives.group
    with_repeats = settle_overlaps(given, groups, rng, train_is_spent=only_val)
    names = repeats.drop_repeats(with_repeats, clues.fingerprints)

    def sizes_for(rows: np.ndarray, number: int = try_number) -> SplitSizes:
        asked, names = budget.for_try(number), dataset.class_names
        blocks = np.unique_inverse(relatives.block[rows]).inverse_indices
        kinds = only_val, pretrained, blocks if count_of(blocks) < count_of(groups[rows]) else None
        return SplitSizes(asked, names, groups[rows], labels[rows], *kinds)

    val = names == "val"
    like_tune = only_val or count_of(groups[val]) < 1.5 * sizes_for(val, 1).answers_needed
    pool = val if only_val else (names == "train") | (val & like_tune)
    names[val & ~pool] = "certify"
    sizes, free = sizes_for(pool), pool & ~settled
    certify, tune = sizes.certify * like_tune, sizes.tune
    if earlier:
        kept = earlier.names(given, clues.fingerprints, only_val=only_val)
        names[settled] = repeats.drop_repeats(kept, clues.fingerprints)[settled]
        free &= ~follow_blocks(names, relatives.block, settled=pool & settled, free=free)
        shares = _shares(sizes, names[pool & settled], groups[pool & settled])
        certify, tune = np.rint(count_of(groups[free]) * np.multiply(shares, (like_tune, 1)))
    if returned := np.sum(chosen & (given != REVIEWED)):
        log.warning(RETURNED, f"{returned:,}")
        names[~settled & ~free & (names == "certify")], certify = "unused", 0
    places = _places(relatives, labels, free, rng)
    certifying = places < certify
    tuning = places < places[~certifying].min(initial=len(places)) + tune
    names[free] = np.select([certifying, tuning], ["certify", "tune"], "train")
    traffic = np.isin(with_repeats, with_repeats[pool]) & like_tune
    recurring = repeats.find_recurring_images(relatives.picture, labels, traffic, budget.max_error)
    names[free & np.isin(groups, groups[recurring]) & (certify > 0)] = "certify"
    if not only_val:
        _bring_every_class_to_train(names, free, labels, groups)
    if reviewed:
        labels, names = corrected(replace(images, labels=labels), names, reviewed)
    held_out = np.isin(groups, groups[np.isin(names, ("tune", "certify", "test"))])
    names[names == REVIEWED] = np.where(held_out, "unused", "train")[names == REVIEWED]
    names = repeats.restore_tested_repeats(names, clues.fingerprints, given)
    names = repeats.thin_recurring_images(
        names, combined(relatives.picture, labels), recurring, traffic
    )

    certify_sizes = sizes_for(names == "certify")
    shortfall = (
        _no_train_split(dataset)
        or (_too_few_again(certify_sizes) if earlier else None)
        or (sizes.too_few() if like_tune else None)
        or _too_few_to_train(names)
        or sizes.too_few_guarded(certify_sizes, drawn=like_tune)
        or certify_sizes.check_block_counts()
    )
    tightest = sizes.tightest_budget(count_of(groups[pool | val]))
    if earlier:  # Its images can't be dealt out again.
        proving = count_of(groups[names == "certify"]) // sizes.promises
        tightest = sizes.of_one_promise.tightest(proving)
    marks = labels != images.labels, chosen | ((given == REVIEWED) & (names == "train"))
    images = replace(images, labels=labels, groups=groups, blocks=relatives.block)
    return Splits(
        images, names, clues, relatives, seed, like_tune, tightest, shortfall, earlier, *marks
    )


def _shares(sizes: SplitSizes, names: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Of the new groups, to certify and to tune, beside the old ones with these `names`.

    At the old shares, the certify split stays a fair sample of all the data, new classes included.
    """
    count, old = max(count_of(sizes.groups), 1), count_of(groups)
    certify, tune = (count_of(groups[names == x]) / max(old, 1) for x in ("certify", "tune"))
    if old < FEWEST_IMAGES or not tune:
        return sizes.certify / count, sizes.tune / count
    will_do = certify * count >= min(sizes.certify, 2 * sizes.answers_needed)
    return certify if will_do else sizes.certify / count, tune


def _places(
    relatives: Relatives, labels: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each image of the pool, how many groups come before its block in a random order.

    Blocks of several groups are few, and mostly of one class, so each class's are spread evenly.
    Lone groups are simply shuffled: the tests want an independent sample.
    """
    _, first, blocks = np.unique(relatives.block[pool], return_index=True, return_inverse=True)
    groups = np.bincount(blocks[np.unique(relatives.group[pool], return_index=True)[1]])
    keys = rng.random(len(first))
    if groups.max(initial=1) > 1:
        for label in np.unique(classes := labels[pool][first]):
            count = np.sum(classes == label)
            keys[classes == label] = (rng.permutation(count) + rng.random()) / count
    order = np.argsort(keys)
    return (np.cumsum(groups[order]) - groups[order])[np.argsort(order)][blocks]


def _bring_every_class_to_train(
    names: np.ndarray, pool: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> None:
    """Move one group of each class that train lacks, from the certify split only if it must be."""
    for label in np.setdiff1d(labels[pool], labels[names == "train"]):
        rows = np.flatnonzero(pool & (labels == label))
        names[pool & (groups == groups[rows[np.argmin(names[rows] == "certify")]])] = "train"


def _no_train_split(dataset: Dataset) -> str | None:
    if "train" in dataset.parts:
        return None
    return f"The data has no train split, only {sorted(dataset.parts)}. Add one."


def _too_few_again(certify: SplitSizes) -> str | None:
    if (count := count_of(certify.groups)) >= certify.answers_needed:
        return None
    return (
        f"Only {count:,} unrelated images would certify, and a budget of "
        f"{percent(certify.budget.max_error)} needs {certify.answers_needed:,}, since the earlier "
        "run's tries have used some of the confidence. Give the old images as well as the new, "
        "label more, or raise --max-error."
    )


def _too_few_to_train(names: np.ndarray) -> str | None:
    if (left := np.sum(names == "train")) >= FEWEST_IMAGES / 2 and "tune" in names:
        return None
    return (
        f"Only {left} images are left to train on, once copies and the relatives of held-out "
        f"images are set aside. Bring at least {FEWEST_IMAGES} in the train split."
    )
