"""Repeated images are trained on once, and count in a test as often as they occur."""

import numpy as np

from tfgalve.data.relatives.linking import combined, first_with, sizes_of

# A picture recurs if its copies alone could take this fraction of the error budget.
MIN_BUDGET_FRACTION = 0.25
# It must also have this many times the median number of copies, which augmented data has not.
MIN_SIZE_RATIO = 10
# A picture with more of its class's images than this is needed for training.
MAX_CLASS_FRACTION = 0.5


def drop_repeats(split_names: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    """Return `split_names` with all but the first of a split's identical images "unused"."""
    keys = _combine_keys(fingerprints, split_names)
    return np.where(first_with(keys) == np.arange(len(keys)), split_names, "unused")


def restore_tested_repeats(
    split_names: np.ndarray, fingerprints: np.ndarray, given_splits: np.ndarray
) -> np.ndarray:
    """Return `split_names` with the repeats of certify and test images back in those splits.

    A repeat follows only an image from the same one of the user's `given_splits`.
    """
    keys = _combine_keys(fingerprints, given_splits)
    tested = ("certify", "test")
    masks = [np.isin(keys, keys[split_names == name]) for name in tested]
    return np.select(masks, tested, split_names)


def find_recurring_images(
    pictures: np.ndarray, labels: np.ndarray, pool: np.ndarray, max_error: float
) -> np.ndarray:
    """Mask the copies of pictures that occur so often that the certificate must cover them.

    A random split would hide such a picture from the test as often as not.

    Args:
        pictures: `[images]`, an ID that each image shares with its near-duplicates.
        labels: `[images]`, the class indices.
        pool: `[images]`, a mask of those that the certify split is drawn from.
    """
    recurring = np.zeros(len(pool), bool)
    if pool.any():
        sizes, median_size = (
            sizes_of(pictures[pool]),
            np.median(np.unique_counts(pictures[pool])[1]),
        )
        min_size = max(MIN_BUDGET_FRACTION * max_error * pool.sum(), MIN_SIZE_RATIO * median_size)
        recurring[pool] = (sizes >= min_size) & (
            sizes <= MAX_CLASS_FRACTION * sizes_of(labels[pool])
        )
    return recurring


def thin_recurring_images(
    split_names: np.ndarray, keys: np.ndarray, recurring: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    """Return `split_names` with the recurring images as frequent in certify as in the `pool`.

    `keys` is equal for the copies of one picture under one label, so each label keeps its share.
    """
    split_names = split_names.copy()
    for key in np.unique(keys[recurring]):
        copies = recurring & (keys == key)
        fraction = np.mean(split_names[pool & ~recurring] == "certify")
        rows = np.flatnonzero(copies & (split_names == "certify"))
        split_names[rows[max(round(fraction * copies.sum()), 1) :]] = "unused"
    return split_names


def _combine_keys(fingerprints: np.ndarray, split_names: np.ndarray) -> np.ndarray:
    return combined(first_with(fingerprints), first_with(split_names))
