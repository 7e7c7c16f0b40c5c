"""The most similar of many unit vectors, in about n log n time."""

import numpy as np

BRANCHES = 24
# So many products fit in a processor's cache.
PRODUCTS_AT_ONCE = 2**18


class Tree:
    """Clusters within clusters. A query is compared with the keys of one leaf, so it can miss.

    `rows` are the keys under this node.
    """

    def __init__(
        self,
        keys: np.ndarray,
        leaf_size: int,
        rng: np.random.Generator,
        rows: np.ndarray | None = None,
    ) -> None:
        rows = np.arange(len(keys)) if rows is None else rows
        self.keys, self.rows = keys, rows[:leaf_size]
        self.branches: list[Tree] = []
        if len(rows) <= leaf_size:
            return
        sample = keys[rng.choice(rows, 100 * BRANCHES)]
        centres = _k_means(sample, min(BRANCHES, 2 * len(rows) // leaf_size))
        sides = (keys[rows] @ centres.T).argmax(1)
        used = np.unique(sides)
        if len(used) > 1:  # Otherwise they are all alike, and the first can stand for the rest.
            self.centres = centres[used]
            self.branches = [Tree(keys, leaf_size, rng, rows[sides == s]) for s in used]

    def nearest(
        self, queries: np.ndarray, sets: np.ndarray, key_sets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the most similar key whose set differs, and their dot product."""
        best, similarity = np.zeros(len(queries), np.int32), np.zeros(len(queries), np.float32)
        if self.branches:
            sides = (queries @ self.centres.T).argmax(1)
            for side, branch in enumerate(self.branches):
                if len(sent := np.flatnonzero(sides == side)):
                    best[sent], similarity[sent] = branch.nearest(
                        queries[sent], sets[sent], key_sets
                    )
            return best, similarity
        rows = self.rows[np.argsort(key_sets[self.rows])]
        keys, key_sets = self.keys[rows].T, key_sets[rows]
        size = max(PRODUCTS_AT_ONCE // len(self.rows), 32)
        for start in range(0, len(queries), size):
            at = slice(start, start + size)
            products = queries[at] @ keys
            products[_equal(sets[at], key_sets)] = -np.inf
            places = products.argmax(1)
            best[at], similarity[at] = rows[places], products[np.arange(len(places)), places]
        return best, similarity


def _k_means(vectors: np.ndarray, count: int) -> np.ndarray:
    centres = vectors[:count]
    for _ in range(3):
        centres = np.eye(count, dtype=np.float32)[(vectors @ centres.T).argmax(1)].T @ vectors
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
    return centres


def _equal(values: np.ndarray, rising: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.nonzero(values[:, None] == rising)`, without comparing every pair."""
    starts, ends = np.searchsorted(rising, values), np.searchsorted(rising, values, "right")
    rows = np.repeat(np.arange(len(values)), ends - starts)
    return rows, np.arange(len(rows)) + (ends - np.cumsum(ends - starts))[rows]
