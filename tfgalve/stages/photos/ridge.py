"""Fit a head by kernel ridge regression, whose out-of-fold answers come in closed form."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from tfgalve.classifiers.photos.heads import Head, likeness
from tfgalve.data.labelled import Labelled, rows_evenly_by_class
from tfgalve.stages.pooling import best_pool

# Up to so many images the regression is exact. Beyond, it is Nyström's approximation.
LANDMARKS = 2000
# The usual pair of images has a likeness of exp(-2 * this). So wide a kernel is nearly linear.
SHARPNESS = 0.3
PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3)
JITTER = 1e-4
# From regressed probabilities to logits, before calibration.
USUAL_SCALE = 8


class Fitted(NamedTuple):
    """`out_of_fold` has each image's logits from a head fitted without it or its relatives."""

    head: Head
    out_of_fold: np.ndarray


def standardising(features: np.ndarray, classes: int, landmarks: int = 0) -> Head:
    """A head that has yet to learn its kernel."""
    head = Head(features=features.shape[1], classes=classes, landmarks=landmarks)
    variance = features.var(0)
    head.mean.assign(features.mean(0))
    head.spread.assign(np.sqrt(variance + 0.01 * variance.mean() + 1e-12))
    return head


def fit_head(images: Labelled, classes: int, new: int | None = None) -> Fitted:
    """`images` holds features, in a random order.

    If the trunk has learnt all but the first `new` of them, only those are scored.
    """
    features, labels = images.images, images.labels
    chosen = rows_evenly_by_class(labels, LANDMARKS)
    head = standardising(features, classes, len(chosen))
    head.spread.assign(head.spread * np.sqrt(features.shape[1] / SHARPNESS))
    features = (features - head.mean.numpy()) / head.spread.numpy()
    head.centres.assign(features[chosen].T)
    head.lengths.assign(np.square(features[chosen]).sum(1))
    alike = likeness(features, head.centres, head.lengths).numpy().astype(float)

    # In this basis, the regression falls apart into one division for each column.
    strengths, basis = linalg.eigh(alike.T @ alike, alike[chosen] + JITTER * np.eye(len(chosen)))
    columns, wanted = alike @ basis, np.eye(classes)[labels] - 1 / classes
    moments, blocks = columns.T @ wanted, _rows_by_block(images, new)
    trials = []
    for penalty in PENALTIES:
        shrinking = 1 / (np.maximum(strengths, 0) + penalty)
        weights = shrinking[:, None] * moments
        residuals = wanted - columns @ weights
        for rows in blocks:  # Leaving a block out raises its residuals by its own leverage.
            leverage = (columns[rows] * shrinking) @ columns[rows].T
            residuals[rows] = np.linalg.solve(np.eye(len(rows)) - leverage, residuals[rows])
        logits = USUAL_SCALE * (wanted - residuals)[:new]
        loss, (scale,) = best_pool([logits], labels[:new], [1.0])
        trials.append((loss, scale * logits, scale * USUAL_SCALE * weights))
    _, logits, weights = min(trials, key=lambda trial: trial[0])
    head.kernel.assign(basis @ weights)
    return Fitted(head, logits.astype(np.float32))


def _rows_by_block(images: Labelled, first: int | None) -> list[np.ndarray]:
    """Of the blocks that the first so many images lie in."""
    blocks = images.block_numbers
    rows = np.flatnonzero(np.isin(blocks, blocks[:first]))
    order = rows[np.argsort(blocks[rows])]
    return np.split(order, 1 + np.flatnonzero(np.diff(blocks[order])))
