"""Find and measure the closest matches of images, in three stages of rising cost.

Descriptors of many views of an image retrieve candidates. Coarse registration ranks those, and the
best few are measured exactly.
"""

import numpy as np
from scipy import ndimage

from tfgalve.data.relatives.hard_negatives import MIN_REFERENCE_DISTANCE, HardNegatives
from tfgalve.data.relatives.image_similarity import (
    compute_coarse_distances,
    compute_distances,
    compute_unaligned_distances,
)
from tfgalve.data.relatives.nearest import Tree
from tfgalve.data.relatives.outlines import ORIENTATIONS, Describer, compute_phase_descriptors, warp
from tfgalve.data.relatives.sketches import make_thumbnails
from tfgalve.data.relatives.threads import in_parallel

LEAF_SIZE = 2000
# The unmoved view of all images may take this many comparisons, so it is exact in small sets.
UNMOVED_COMPARISON_COUNT = 3 * 10**8
QUERY_BATCH_SIZE = 2**15
VIEWS_PER_CANDIDATE = 4
MIN_CANDIDATE_COUNT = 8
FINE_CANDIDATE_COUNT = 3
MAX_COARSE_DISTANCE = 0.3
MIN_PHASE_SIMILARITY = 0.3
# A pair is measured again only if its coarse distance falls below this fraction of the last one.
MIN_IMPROVEMENT = 0.7
# Only pairs this close are compared with a hard negative.
MAX_REFERENCED_DISTANCE = 0.05
# A hard negative counts as at most this many times as far as the median retrieved candidate.
LOCAL_REFERENCE_FACTOR = 3
MAX_DEGREES = 21
ROTATION_PROBABILITY = 0.6
MIN_CROP_FRACTION = 0.73
CROP_PROBABILITY = 0.75


class MatchGraph:
    """The pairs of images that have been measured.

    Attributes:
        pairs: `[edges, 2]` image indices, each pair once, from the closest to the farthest.
        distances: The least distance measured for each pair.
        ratios: The distances relative to the hard negatives', or infinity if they are large.
        is_queried: For each image, whether its own closest matches have been sought.
    """

    def __init__(self, sketches: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        self.sketches, self.rng = sketches, rng
        self.thumbnails = make_thumbnails(sketches)
        self.describe = Describer(sketches)
        keys = np.concatenate([self.describe(self.thumbnails, x[None])[0] for x in ORIENTATIONS])
        self.tree = self.unmoved_tree = Tree(keys, LEAF_SIZE, rng)
        if (leaf_size := UNMOVED_COMPARISON_COUNT // len(sketches)) > 4 * LEAF_SIZE:
            self.unmoved_tree = Tree(keys, leaf_size, rng)
        self.phase_tree = Tree(compute_phase_descriptors(sketches), max(leaf_size, LEAF_SIZE), rng)
        self.hard_negatives = HardNegatives(self.thumbnails, labels, rng)
        self.pairs, self.distances, self.ratios = np.empty((0, 2), int), np.empty(0), np.empty(0)
        self.is_queried = np.zeros(len(sketches), bool)
        self._local_references = np.full(len(sketches), np.inf)
        self._coarse_distances: dict[tuple[int, int], float] = {}
        self._unaligned_pairs: set[tuple[int, int]] = set()

    def screen(self, indices: np.ndarray, max_ratio: float, min_distance: float) -> np.ndarray:
        """Return those of `indices` whose best unmoved match is close, at a low cost per image."""
        set_ids = np.arange(len(self.sketches))
        pairs, warps, _ = self._retrieve(indices, set_ids, ORIENTATIONS[:1])
        distances, _ = compute_coarse_distances(self.thumbnails, pairs, warps)
        ratios = self._compute_ratios(pairs, distances)
        return pairs[(ratios < max_ratio) | (distances < min_distance), 0]

    def add_matches(self, indices: np.ndarray, set_ids: np.ndarray, view_count: int) -> None:
        """Measure the best matches of each of `indices` among the images of other sets."""
        self.is_queried[indices] = True
        views = np.array([ORIENTATIONS[0], *(_draw_view(self.rng) for _ in range(view_count - 1))])
        pairs, warps, is_unmoved = self._retrieve(indices, set_ids, views)
        coarse, refined = compute_coarse_distances(self.thumbnails, pairs, warps)
        self._update_local_references(pairs[:, 0], coarse)
        best = _select_best(pairs, coarse)
        best = best[self._register_coarse_distances(pairs[best], coarse[best])]
        distances = compute_distances(self.sketches, pairs[best], refined[best])
        self._add_edges(pairs[best], distances, coarse[best])
        self._add_unaligned_matches(pairs[is_unmoved], warps[is_unmoved])
        matches, similarities = self.phase_tree.nearest(
            self.phase_tree.keys[indices], set_ids[indices], set_ids
        )
        pairs = np.stack([indices, matches], 1)[similarities > MIN_PHASE_SIMILARITY]
        self._add_unaligned_matches(pairs, ORIENTATIONS[:1].repeat(len(pairs), 0))

    def _add_unaligned_matches(self, pairs: np.ndarray, warps: np.ndarray) -> None:
        is_new = self._register_unaligned_pairs(pairs)
        distances = compute_unaligned_distances(self.sketches, pairs[is_new], warps[is_new])
        self._add_edges(pairs[is_new], distances, distances)

    def _retrieve(
        self, indices: np.ndarray, set_ids: np.ndarray, views: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return candidate pairs, their warps, and which of them come from the first view."""
        key_set_ids = np.tile(set_ids, len(ORIENTATIONS))

        def query_tree(batch: np.ndarray) -> list[np.ndarray]:
            queries = self.describe(self.thumbnails[batch], views)
            unmoved = self.unmoved_tree.nearest(queries[0], set_ids[batch], key_set_ids)
            moved_queries = queries[1:].reshape(-1, queries.shape[-1])
            moved_set_ids = np.tile(set_ids[batch], len(views) - 1)
            moved = self.tree.nearest(moved_queries, moved_set_ids, key_set_ids)
            columns = zip(unmoved, moved, strict=True)
            return [np.concatenate(column).reshape(len(views), -1).T for column in columns]

        batches = np.array_split(indices, 1 + len(indices) * len(views) // QUERY_BATCH_SIZE)
        results = in_parallel(query_tree, batches)
        keys, similarities = map(np.concatenate, zip(*results, strict=True))
        rows, selected = np.arange(len(indices)), np.zeros(keys.shape, bool)
        selected[:, 0] = np.isfinite(similarities[:, 0])
        for _ in range(max(len(views) // VIEWS_PER_CANDIDATE, MIN_CANDIDATE_COUNT)):
            best_views = similarities.argmax(1)
            selected[rows, best_views] |= np.isfinite(similarities[rows, best_views])
            similarities[keys == keys[rows, best_views, None]] = -np.inf
        rows, view_indices = np.nonzero(selected)
        orientations, matches = np.divmod(keys[rows, view_indices], len(set_ids))
        warps = ORIENTATIONS[orientations] @ np.linalg.inv(views)[view_indices]
        return np.stack([indices[rows], matches], 1), warps, view_indices == 0

    def _update_local_references(self, queries: np.ndarray, distances: np.ndarray) -> None:
        """Bound the hard negative's distance: the random sample can miss a rare kind of image."""
        if len(indices := np.unique(queries)):
            medians = np.maximum(
                ndimage.median(distances, queries, indices), MIN_REFERENCE_DISTANCE
            )
            np.minimum.at(self._local_references, indices, LOCAL_REFERENCE_FACTOR * medians)

    def _register_coarse_distances(self, pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Return which pairs are new or much better aligned than before, and remember those."""
        is_improved = np.zeros(len(pairs), bool)
        for row, pair in enumerate(map(tuple, np.sort(pairs).tolist())):
            if distances[row] < MIN_IMPROVEMENT * self._coarse_distances.get(pair, np.inf):
                self._coarse_distances[pair], is_improved[row] = distances[row], True
        return is_improved

    def _register_unaligned_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return which pairs are new, and remember them."""
        is_new = np.zeros(len(pairs), bool)
        for row, pair in enumerate(map(tuple, np.sort(pairs).tolist())):
            is_new[row] = pair not in self._unaligned_pairs
            self._unaligned_pairs.add(pair)
        return is_new

    def _add_edges(self, pairs: np.ndarray, distances: np.ndarray, coarse: np.ndarray) -> None:
        larger = np.maximum(distances, coarse)
        local_ratios = larger / self._local_references[pairs].min(1)
        new_ratios = np.maximum(self._compute_ratios(pairs, larger), local_ratios)
        ratios = np.concatenate([self.ratios, new_ratios])
        pairs = np.concatenate([self.pairs, np.sort(pairs)])
        distances = np.concatenate([self.distances, distances])
        order = np.argsort(distances, kind="stable")
        kept = order[np.sort(np.unique(_encode_pairs(pairs[order]), return_index=True)[1])]
        self.pairs, self.distances, self.ratios = pairs[kept], distances[kept], ratios[kept]

    def _compute_ratios(self, pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
        ratios, mask = np.full(len(pairs), np.inf), distances < MAX_REFERENCED_DISTANCE
        ratios[mask] = distances[mask] / self.hard_negatives.get_distances(pairs[mask]).min(1)
        return ratios


def _select_best(pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the indices of each query image's closest distinct matches."""
    order = np.lexsort((distances, pairs[:, 0]))
    order = order[np.sort(np.unique(_encode_pairs(pairs[order]), return_index=True)[1])]
    ranks = np.arange(len(order)) - np.searchsorted(pairs[order, 0], pairs[order, 0])
    return order[(ranks < FINE_CANDIDATE_COUNT) & (distances[order] < MAX_COARSE_DISTANCE)]


def _encode_pairs(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def _draw_view(rng: np.random.Generator) -> np.ndarray:
    """Draw the warp between two randomly edited copies of an image."""
    return np.linalg.inv(_draw_edit(rng)) @ _draw_edit(rng)


def _draw_edit(rng: np.random.Generator) -> np.ndarray:
    degrees = rng.uniform(-MAX_DEGREES, MAX_DEGREES) if rng.random() < ROTATION_PROBABILITY else 0
    zoom = rng.uniform(MIN_CROP_FRACTION, 1) if rng.random() < CROP_PROBABILITY else 1
    return warp(degrees) @ warp(0, zoom, *rng.uniform(-0.5, 0.5, 2) * (1 - zoom))
