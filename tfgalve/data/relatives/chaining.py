"""Limits on transitive closure, by which a few weak links can put unrelated images in one group."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from tfgalve.data.relatives.linking import count_of, first_with, linked, merged, pairs_of, sizes_of

MIN_SIZE_LIMIT = 32
SIZE_LIMIT_FRACTION = 0.02
# Where sets are large already, a union may have this multiple of their median size.
MAX_GROWTH = 4
# Chains are cut only if that splits at most this fraction of the linking sets.
MAX_SPLIT_FRACTION = 0.02
COMPACTNESS_SAMPLE_SIZE = 50
# Relative to the set's size. It allows for a few frames of the scene that were not linked.
MAX_OUTSIDE_FRACTION = 0.2


def compute_size_limit(image_count: int) -> float:
    """Return the size beyond which a set that pairwise links have grown may be a chain."""
    return max(MIN_SIZE_LIMIT, SIZE_LIMIT_FRACTION * image_count)


def compute_median_size(set_ids: np.ndarray) -> float:
    """Return the median set size over the images that are not alone in their set."""
    sizes = sizes_of(set_ids)
    return float(np.median(sizes[sizes > 1])) if sizes.max() > 1 else 1.0


def merge_up_to(set_ids: np.ndarray, pairs: np.ndarray, max_size: float) -> np.ndarray:
    """Join the sets of each pair of rows in turn, unless the result would exceed `max_size`."""
    _, set_indices, sizes = np.unique(set_ids, return_inverse=True, return_counts=True)
    links = set_indices[pairs]
    components, accepted = DisjointSet(np.unique(links).tolist()), []
    for first, second in links.tolist():
        size = sizes[components[first]] + sizes[components[second]]
        if size <= max_size and components.merge(first, second):
            sizes[components[first]] = size
            accepted.append((first, second))
    return linked(len(sizes), np.array(accepted, int).reshape(-1, 2))[set_indices]


def merge_without_chaining(set_ids: np.ndarray, linking_ids: np.ndarray) -> np.ndarray:
    """Merge two partitions, unless a few sets of `linking_ids` would chain many of `set_ids`.

    One blank slice in every patient's series is such a set. If many sets link them, the images
    really are correlated, and cutting the links would leak.
    """
    merged_ids = merged(set_ids, linking_ids)
    largest_parts = np.zeros(len(set_ids), int)
    np.maximum.at(largest_parts, merged_ids, np.maximum(sizes_of(set_ids), sizes_of(linking_ids)))
    max_size = max(compute_size_limit(len(set_ids)), MAX_GROWTH * compute_median_size(set_ids))
    is_chained = sizes_of(merged_ids) > largest_parts[merged_ids] + max_size
    if not is_chained.any():
        return merged_ids
    bounded_ids = _rebuild_chains(set_ids, pairs_of(linking_ids), is_chained, max_size)
    split_count = count_of(linking_ids[bounded_ids != bounded_ids[first_with(linking_ids)]])
    return bounded_ids if split_count <= MAX_SPLIT_FRACTION * count_of(linking_ids) else merged_ids


def link_without_chaining(
    set_ids: np.ndarray, pairs: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Join the sets of `pairs`, which are sorted from the strongest to the weakest.

    A result above the size limit stays whole only if it is compact, as the frames of one scene are.
    `features` holds a unit vector for each row.
    """
    merged_ids = linked(len(set_ids), pairs_of(set_ids), pairs)
    max_size = compute_size_limit(len(set_ids))
    oversized_ids = np.flatnonzero(np.bincount(merged_ids) > max_size)
    chain_ids = [x for x in oversized_ids if not _is_compact(features, merged_ids == x)]
    return _rebuild_chains(set_ids, pairs, np.isin(merged_ids, chain_ids), max_size)


def _is_compact(features: np.ndarray, is_member: np.ndarray) -> bool:
    """Return whether few images outside the set are as similar to a member as other members are."""
    members = features[is_member]
    similarities = members[:: 1 + len(members) // COMPACTNESS_SAMPLE_SIZE] @ features.T
    inner_similarities = np.median(similarities[:, is_member], axis=1, keepdims=True)
    outside_counts = np.sum(similarities[:, ~is_member] > inner_similarities, axis=1)
    max_count = MAX_OUTSIDE_FRACTION * min(len(members), len(features) - len(members))
    return bool(np.median(outside_counts) < max_count)


def _rebuild_chains(
    set_ids: np.ndarray, pairs: np.ndarray, is_chained: np.ndarray, max_size: float
) -> np.ndarray:
    """Join all `pairs`, but those among the rows of `is_chained` only up to `max_size`."""
    is_limited = is_chained[pairs[:, 0]]
    set_ids = linked(len(set_ids), pairs_of(set_ids), pairs[~is_limited])
    return merge_up_to(set_ids, pairs[is_limited], max_size)
