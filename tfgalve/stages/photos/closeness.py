"""Fit the distance that holds back near strangers."""

import numpy as np
from scipy import linalg

from tfgalve.classifiers.photos.closeness import Closeness
from tfgalve.data.labelled import Labelled

# With fewer, each fit would have so few images that all others seem farther than they will be.
FOLDS = 16
# Of the mean variance, what is added in every direction, since the images may be few.
SHRINKAGE = 1.0


def fit_closeness(images: Labelled, scored: int) -> tuple[Closeness, np.ndarray]:
    """With its values for the first so many images, each from a fit without its relatives."""
    folds = np.unique(images.block_numbers, return_inverse=True)[1] % FOLDS
    values = np.zeros(scored, np.float32)
    for fold in np.unique(folds[:scored]):
        rows = np.flatnonzero(folds[:scored] == fold)
        values[rows] = _fitted(images[folds != fold] or images)(images[rows].images)
    closeness, level, spread = _fitted(images), values.mean(), values.std() + 1e-6
    closeness.level.assign(level)
    closeness.spread.assign(spread)
    return closeness, (values - level) / spread


def _fitted(images: Labelled) -> Closeness:
    features = images.images.astype(float)
    present, labels = np.unique(images.labels, return_inverse=True)
    means = np.stack([features[labels == label].mean(0) for label in range(len(present))])
    within, width = features - means[labels], features.shape[1]
    covariance = within.T @ within / len(within)
    covariance += (SHRINKAGE * covariance.diagonal().mean() + 1e-6) * np.eye(width)
    whitening = linalg.inv(linalg.cholesky(covariance))
    closeness = Closeness(features=width, classes=len(present))
    closeness.whitening.assign(whitening)
    closeness.means.assign(means @ whitening)
    return closeness
