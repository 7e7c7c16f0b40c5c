"""Weigh several opinions, or calibrate one, by their log loss on held-out labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# Of the prior, which keeps the weights near the usual ones where there are few errors.
STRENGTH = 5
HEAVIEST = 3


class Pool(NamedTuple):
    """`loss` is summed over the images, and includes the prior's."""

    loss: float
    weights: tuple[float, ...]


def best_pool(opinions: Sequence[np.ndarray], labels: np.ndarray, usual: Sequence[float]) -> Pool:
    """The weights under which the sum of these logits best predicts the labels."""
    stacked = np.stack(opinions, -1)

    def loss(weights: np.ndarray) -> float:
        prior = STRENGTH * np.sum((weights - usual) ** 2)
        return log_losses(stacked @ weights, labels).sum() + prior

    best = optimize.minimize(loss, usual, bounds=[(0, HEAVIEST)] * len(usual))
    return Pool(best.fun, tuple(best.x.round(3).tolist()))


def log_losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
