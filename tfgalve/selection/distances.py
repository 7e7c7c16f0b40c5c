"""Two simple controls for R. Each scores feature vectors: the higher, the more familiar."""

import numpy as np
from scipy import linalg, spatial


def mahalanobis(features: np.ndarray, known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the distance to the nearest class mean, under one covariance (Lee et al., 2018)."""
    classes, rows = np.unique(labels, return_inverse=True)
    means = np.stack([known[labels == label].mean(0) for label in classes])
    covariance = np.cov(known - means[rows], rowvar=False)
    covariance += 1e-4 * covariance.diagonal().mean() * np.eye(len(covariance))  # Dead units.
    whiten = linalg.cholesky(linalg.inv(covariance), lower=True)
    return -spatial.distance.cdist(features @ whiten, means @ whiten).min(1)


def nearest_neighbour(features: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The cosine to the nearest known vector (Sun et al., 2022, with k = 1)."""
    features, known = (x / (linalg.norm(x, axis=1)[:, None] + 1e-12) for x in (features, known))
    blocks = np.array_split(features, 1 + len(features) // 1000)
    return np.concatenate([(block @ known.T).max(1) for block in blocks])
