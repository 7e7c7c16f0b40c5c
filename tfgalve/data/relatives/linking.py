"""From pairs of rows, or rows with equal keys, to sets of rows."""

import numpy as np
from scipy import sparse


def linked(count: int, *pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, a number that it shares with all that a chain of pairs reaches."""
    links = np.concatenate([np.empty((0, 2), int), *pairs])
    graph = sparse.coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def first_with(keys: np.ndarray) -> np.ndarray:
    """For each row, the first row that has the same key."""
    _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return first[kinds]


def pairs_of(keys: np.ndarray) -> np.ndarray:
    """Enough pairs to link all rows that have the same key."""
    return np.stack([np.arange(len(keys)), first_with(keys)], 1)


def merged(*partitions: np.ndarray) -> np.ndarray:
    """The sets of rows that share a key in any of these."""
    return linked(len(partitions[0]), *map(pairs_of, partitions))


def sizes_of(keys: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its key."""
    _, kinds, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[kinds]


def combined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Keys that are equal where both of these are."""
    return np.unique_inverse(one.astype(np.int64) * (np.ptp(other) + 1) + other).inverse_indices


def count_of(keys: np.ndarray) -> int:
    return len(np.unique(keys))
