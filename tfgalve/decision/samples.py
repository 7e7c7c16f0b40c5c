"""What a run keeps of its images: for its report, for `explain`, and for checking its exports."""

from typing import NamedTuple

import numpy as np

NEAREST = 3
NOTHING = np.empty(0)


class Samples(NamedTuple):
    """Images of one split that the run has not trained on, and the networks' outputs for them.

    The fields that an older run lacks are empty. Runs that store no `split` hold validation
    images, which the heads on a pretrained backbone have trained on.

    rows: the images' indices in the validation split; empty if `split` is another one.
    images, transformed: their pixels, and GWIN's x'.
    signals: a record for each, from the networks as served.
    heat_maps: RGB saliency maps of `first_label`; empty if each would take many backbone passes.
    nearest, nearest_images: `[N, NEAREST]` indices of training images, and thumbnails of them.
    train_features, train_origins, train_labels: of the training images that can be nearest.
    split: a scalar, "tune", "certify" or "test".
    labels, origins: each image's class index, and its path or row number.
    second_heat_maps: saliency maps of `second_label`; empty if that never differs from the first.
    """

    rows: np.ndarray
    images: np.ndarray
    transformed: np.ndarray
    signals: np.ndarray = NOTHING
    heat_maps: np.ndarray = NOTHING
    nearest: np.ndarray = NOTHING
    nearest_images: np.ndarray = NOTHING
    train_features: np.ndarray = NOTHING
    train_origins: np.ndarray = NOTHING
    train_labels: np.ndarray = NOTHING
    split: np.ndarray = NOTHING
    labels: np.ndarray = NOTHING
    origins: np.ndarray = NOTHING
    second_heat_maps: np.ndarray = NOTHING


def nearest_rows(features: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`[N, NEAREST]`: the rows of `known` that are most like each, first the best.

    Both have rows of length 1.
    """
    pieces = np.array_split(features, 1 + len(features) // 1000)
    return np.concatenate([np.argsort(-piece @ known.T)[:, :NEAREST] for piece in pieces])
