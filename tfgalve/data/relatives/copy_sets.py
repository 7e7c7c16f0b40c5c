"""Decide which of the measured matches are copies.

Copies form an isolated cluster: its members are far closer to each other than to any other image.
Images that merely resemble each other form a continuum without such a gap, and so do not chain.
"""

import numpy as np

from tfgalve.data.relatives.chaining import (
    MAX_GROWTH,
    compute_median_size,
    compute_size_limit,
    merge_up_to,
)
from tfgalve.data.relatives.dendrogram import Dendrogram
from tfgalve.data.relatives.linking import combined, sizes_of
from tfgalve.data.relatives.matching import FINE_CANDIDATE_COUNT, MatchGraph

NO_LABEL = -1
# Added to all distances, so that rounding noise cannot form a gap.
DISTANCE_OFFSET = 0.001
UNRELATED_DISTANCE = 0.5
# Where copies are common, a close match is more often one. So each of the following thresholds
# goes from its first to its second value as the fraction of images with a copy crosses this range.
COPY_RATE_RANGE = (0.1, 0.55)
# A cluster's inner distance, absolute and relative to its outer distance.
MAX_INNER_DISTANCE = (0.06, 0.3)
MAX_GAP_RATIO = (0.2, 0.65)
# The distance from an undersized set to its closest set, relative to the second closest. It
# rises with the fraction of images in sets of at least the median size: if nearly all are, then an
# undersized set is probably incomplete.
MAX_ATTACHMENT_RATIO = (0.35, 0.95)
COMPLETE_RATE_RANGE = (0.65, 0.8)
# Relative to the hard negative. Frames of a slow video are this close, without forming a gap.
MAX_REFERENCE_RATIO = 0.04
# A larger cluster is a kind of image, such as one part under a fixed camera.
MAX_DATASET_FRACTION = 1 / 6
MAX_CLASS_FRACTION = 0.5
# A parent run's images have no labels, so the few new ones must decide.
MIN_CLASS_COUNT = 4
MIN_CLUSTER_SIZE_LIMIT = 8


class CopyClustering:
    """The clusters of `graph` as it is now.

    Args:
        parts: The part of each image. The copy rate is estimated for each part.
        labels: The class of each image, or `NO_LABEL`.
        image_hashes: Random uint64, whose sum over a cluster identifies it.
        verified_hashes: The clusters whose outer distance has been searched for.
    """

    def __init__(
        self,
        graph: MatchGraph,
        parts: np.ndarray,
        labels: np.ndarray,
        image_hashes: np.ndarray,
        verified_hashes: np.ndarray,
    ) -> None:
        self.parts, self.labels, self.is_queried = parts, labels, graph.is_queried.copy()
        self.pairs, self.distances = graph.pairs, graph.distances.clip(0) + DISTANCE_OFFSET
        self.close_pairs = graph.pairs[graph.ratios < MAX_REFERENCE_RATIO]
        self.tree = tree = Dendrogram(len(parts), self.pairs, self.distances)
        self.gap_ratios = tree.inner_distances / tree.outer_distances.clip(max=UNRELATED_DISTANCE)
        self.is_verified = np.isin(tree.compute_sums(image_hashes), verified_hashes)
        self.is_verified |= tree.sizes <= FINE_CANDIDATE_COUNT
        self.strict_ids = self.find_clusters(np.zeros(len(parts)))

    def estimate_copy_rates(self, stated_ids: np.ndarray | None = None) -> np.ndarray:
        """Return for each image the fraction of its part that has a copy in another stated set."""
        within = 1 if stated_ids is None else sizes_of(combined(self.strict_ids, stated_ids))
        return self._average_by_part(sizes_of(self.strict_ids) > within)

    def find_sets(self, copy_rates: np.ndarray) -> np.ndarray:
        """Return a set ID for each image, shared with its copies."""
        return self._attach_undersized_sets(self.find_clusters(copy_rates), copy_rates)

    def find_clusters(self, copy_rates: np.ndarray) -> np.ndarray:
        """Like `find_sets`, but without the uncertain attachments of undersized sets."""
        set_ids = self.tree.assign_set_ids(self._select_isolated(copy_rates) & self.is_verified)
        return merge_up_to(set_ids, self.close_pairs, compute_size_limit(len(set_ids)))

    def find_unverified_sets(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the set IDs of the clusters that seem isolated, and a mask of the images."""
        is_selected = self._select_isolated(self.estimate_copy_rates()) & ~self.is_verified
        set_ids = self.tree.assign_set_ids(is_selected)
        return set_ids, sizes_of(set_ids) > 1

    def _select_isolated(self, copy_rates: np.ndarray) -> np.ndarray:
        tree = self.tree
        rates = tree.compute_sums(copy_rates) / tree.sizes
        if copy_rates.any():
            rates[tree.sizes > MAX_GROWTH * compute_median_size(self.strict_ids)] = 0
        is_isolated = self.gap_ratios < np.interp(rates, COPY_RATE_RANGE, MAX_GAP_RATIO)
        is_isolated &= tree.inner_distances < np.interp(rates, COPY_RATE_RANGE, MAX_INNER_DISTANCE)
        max_size = max(MAX_DATASET_FRACTION * len(self.parts), MIN_CLUSTER_SIZE_LIMIT)
        is_isolated &= tree.sizes <= max_size
        is_large = tree.sizes > compute_size_limit(len(self.parts))
        for cluster in np.flatnonzero(is_isolated & is_large).tolist():
            is_isolated[cluster] = not self._dominates_a_class(tree.get_members(cluster))
        return is_isolated

    def _dominates_a_class(self, members: np.ndarray) -> bool:
        labels = self.labels[members]
        counts = np.bincount(labels[labels > NO_LABEL], minlength=1)
        class_size = np.sum(self.labels == counts.argmax())
        return bool(counts.max() > max(MAX_CLASS_FRACTION * class_size, MIN_CLASS_COUNT))

    def _attach_undersized_sets(self, set_ids: np.ndarray, copy_rates: np.ndarray) -> np.ndarray:
        """Join each set that is smaller than most to its closest set, if that stands out."""
        median_size = compute_median_size(set_ids)
        is_complete = sizes_of(set_ids) >= median_size
        complete_rates = self._average_by_part(is_complete)
        max_ratios = np.interp(complete_rates, COMPLETE_RATE_RANGE, MAX_ATTACHMENT_RATIO)
        max_ratios *= np.interp(copy_rates, COPY_RATE_RANGE, (0, 1))
        pairs, ratios = self._find_closest_sets(set_ids)
        is_accepted = ~is_complete[pairs[:, 0]] & (ratios < max_ratios[pairs].max(1))
        is_accepted &= np.isin(set_ids[pairs[:, 0]], set_ids[self.is_queried])
        max_size = min(MAX_GROWTH * median_size, median_size + compute_size_limit(len(set_ids)))
        return merge_up_to(set_ids, pairs[is_accepted], max_size)

    def _find_closest_sets(self, set_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each set's shortest outgoing edge, and its ratio to that to the next set."""
        pairs = np.stack([self.pairs, self.pairs[:, ::-1]], 1).reshape(-1, 2)
        distances = self.distances.repeat(2)
        sources, targets = set_ids[pairs.T]
        edges = np.flatnonzero(sources != targets)
        shortest = np.sort(edges[np.unique(sources[edges], return_index=True)[1]])
        closest_sets = np.full(len(set_ids), -1)
        closest_sets[sources[shortest]] = targets[shortest]
        others = edges[targets[edges] != closest_sets[sources[edges]]]
        second_distances = np.full(len(set_ids), UNRELATED_DISTANCE)
        np.minimum.at(second_distances, sources[others], distances[others])
        return pairs[shortest], distances[shortest] / second_distances[sources[shortest]]

    def _average_by_part(self, values: np.ndarray) -> np.ndarray:
        return (np.bincount(self.parts, values) / np.bincount(self.parts))[self.parts]
