"""The user's own train, val and test splits, where one group has images in several of them."""

import numpy as np

REVIEWED = "reviewed"
# A val split with more relatives in train was drawn from the same images, so it joins them.
MOST_SHARED = 0.05
# Of the train split, the most that is given up for its relatives in the test split.
MOST_GIVEN_UP = 0.5


def settle_overlaps(
    given: np.ndarray, groups: np.ndarray, rng: np.random.Generator, *, train_is_spent: bool
) -> np.ndarray:
    """Each image's split, or "unused", such that no group is in two.

    A group goes to the latest split that has a member, unless a classifier has already been trained
    on the train split: then nothing related to that can be held out.
    """
    names = given.astype("U8")

    def related_to(name: str) -> np.ndarray:
        return np.isin(groups, groups[names == name])

    def share(name: str, rows: np.ndarray) -> float:
        return np.sum(rows & (names == name)) / max(np.sum(names == name), 1)

    if train_is_spent:
        names[related_to("train") & np.isin(names, ("val", "test"))] = "unused"
    elif share("val", related_to("train")) > MOST_SHARED:
        names[names == "val"] = "train"
    if share("train", related_to("test")) > MOST_GIVEN_UP:
        # The test split was drawn image by image, so each group follows one random member.
        rows = rng.permutation(np.flatnonzero(names != REVIEWED))
        members = rows[np.unique(groups[rows], return_index=True)[1]]
        tested = np.isin(groups, groups[members[names[members] == "test"]])
        names[(names == "test") & ~tested] = "unused"
    names[related_to("test") & np.isin(names, ("train", "val"))] = "unused"
    names[related_to("val") & (names == "train")] = "unused"
    return names
