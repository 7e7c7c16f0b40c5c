"""Whether images that look alike lie together in some structure more often than chance has it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from tfgalve.data.relatives.linking import combined, sizes_of
from tfgalve.data.relatives.nearest import Tree
from tfgalve.data.relatives.sketches import centres, gaussian_weights, unit

LEAF_SIZE = 3000
# Some hundred structures are tried on each set of images.
LEVEL = 1e-4
LEAST_EXCESS = 0.02


def appearance(sketches: np.ndarray) -> np.ndarray:
    """A unit vector an image, of its layout, its brightness and where it has texture."""
    layout, regions = (gaussian_weights(centres(n), sketches.shape[1], 0.4 / n) for n in (10, 4))
    parts = []
    for chunk in np.array_split(sketches, 1 + len(sketches) // 2000):
        grey = chunk.astype(np.float32)
        slopes = np.abs(np.stack([np.gradient(grey, axis=axis) for axis in (1, 2)], 1))
        maps = (layout @ grey @ layout.T, np.log1p(regions @ slopes @ regions.T))
        levels, texture = (each.reshape(len(chunk), -1) for each in maps)
        parts.append((unit(levels), levels.mean(1, keepdims=True), texture))
    shape, brightness, texture = (_standard(np.concatenate(x)) for x in zip(*parts, strict=True))
    return unit(np.concatenate([shape, 0.3 * brightness, 0.7 * texture], axis=1))


def nearest_in_another(looks: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the most similar one of another set, and how similar; -inf if none."""
    return Tree(looks, LEAF_SIZE, np.random.default_rng(0)).nearest(looks, sets, sets)


@dataclass(frozen=True)
class Neighbours:
    """For one image of each group, the most similar image of its class in another group.

    The closest pairs come first.
    """

    rows: np.ndarray
    nearest: np.ndarray

    @classmethod
    def of(cls, looks: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Neighbours:
        nearest, similarity = np.arange(len(looks)), np.empty(len(looks))
        for rows in np.split(np.argsort(labels), np.cumsum(np.unique_counts(labels).counts)[:-1]):
            best, similarity[rows] = nearest_in_another(looks[rows], groups[rows])
            nearest[rows] = rows[best]
        closest_first = np.argsort(-similarity)[: np.isfinite(similarity).sum()]
        rows = closest_first[np.sort(np.unique(groups[closest_first], return_index=True)[1])]
        return cls(rows, nearest[rows])

    def within(self, keys: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
        """The `excess` of neighbours that share a key."""
        return excess(*self._hits(keys, labels, groups))

    def evidence(self, keys: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
        """The log-likelihood ratio of that excess. It is highest for the finest sets that fit."""
        hits, chances = self._hits(keys, labels, groups)
        share = min(excess(hits, chances), 0.99)
        return float(np.log1p(share * (hits / chances - 1)).sum())

    def _hits(
        self, keys: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the images whose neighbour could share their key, which do, and the chance of it."""
        same_key = combined(labels, keys)
        could = sizes_of(same_key) - sizes_of(combined(same_key, groups))
        others = sizes_of(labels) - sizes_of(combined(labels, groups))
        able = could[self.rows] > 0
        rows, nearest = self.rows[able], self.nearest[able]
        return keys[rows] == keys[nearest], could[rows] / others[rows]


def excess(hits: np.ndarray, chances: np.ndarray) -> float:
    """The share of hits beyond chance, from 0 to 1; or 0 if luck could explain them."""
    found, expected = np.count_nonzero(hits), chances.sum()
    if found <= expected:
        return 0.0
    # Two images are often each other's neighbour, so only half of them are independent trials.
    luck = special.bdtrc(found // 2 - 1, len(hits) // 2, chances.mean())
    share = (found - expected) / (len(hits) - expected)
    return share if luck < LEVEL and share >= LEAST_EXCESS else 0.0


def _standard(values: np.ndarray) -> np.ndarray:
    """With mean 0, and a mean square length of 1."""
    return (values - values.mean(0)) / (np.sqrt(values.var(0).sum()) + 1e-6)
