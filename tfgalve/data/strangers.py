"""The user's strangers, without any that would leak from one use to another."""

from typing import Any

import numpy as np

from tfgalve.data.fresh import fresh_images
from tfgalve.data.labelled import Labelled, Shape
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.known import Known
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import read_stranger_splits
from tfgalve.errors import BadInput

FEWEST, MOST_TRAINED_ON = 2, 5000
# Strangers' names and sheets have nothing to do with those of the labelled images.
BY_PICTURES = DataOptions(group="none")


def strangers_to_train_on(
    given: dict[str, Labelled], inherited: Labelled | None, held_out: Known, seed: int
) -> Labelled:
    """One copy of each picture, unless it is held out, or in the test split of `given`.

    `given` has the user's outliers by split, and `inherited` those of the parent run.
    """
    parts = dict(given)
    if len(parts) > 1 and "test" in parts:
        held_out = held_out.with_pictures(Clues.of(parts.pop("test")))
    if inherited:
        parts["inherited"] = inherited
    images = Labelled.joined(_enough(parts).values())
    images = images[np.sort(np.unique(images.fingerprints, return_index=True)[1])]
    some = images[np.random.default_rng(seed).permutation(len(images))[:MOST_TRAINED_ON]]
    fresh = fresh_images({"train": some}, held_out, BY_PICTURES).images
    one_of_each = fresh[np.sort(np.unique(fresh.group_numbers, return_index=True)[1])]
    return _enough({"train": one_of_each})["train"]


def strangers_to_test(data: Any, shape: Shape, bit_depth: int, learnt: Known) -> Labelled:
    """Their test split, or without one all of them; but none that the gate has learnt."""
    parts = _enough(read_stranger_splits(data, shape, bit_depth))
    fresh = fresh_images({"test": parts["test"]} if "test" in parts else parts, learnt, BY_PICTURES)
    fresh.announce("strangers")
    return _enough({"test": fresh.images})["test"]


def _enough(parts: dict[str, Labelled]) -> dict[str, Labelled]:
    if sum(map(len, parts.values())) < FEWEST:
        raise BadInput(
            "Too few strangers are left, once unreadable files and copies of other images are set "
            f"aside. Bring at least {FEWEST} new ones."
        )
    return parts
