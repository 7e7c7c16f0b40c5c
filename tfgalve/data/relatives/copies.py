"""Find copies from the pixels alone, and spend effort only while it yields more of them."""

import numpy as np

from tfgalve.data.relatives.copy_sets import NO_LABEL, CopyClustering
from tfgalve.data.relatives.linking import combined, count_of, merged, sizes_of
from tfgalve.data.relatives.matching import MatchGraph
from tfgalve.data.relatives.threads import one_blas_thread

# Smaller images resemble each other by chance, so only their exact copies count.
MIN_SKETCH_SIDE = 6
VIEW_COUNT = 64
# Where over this fraction of the queries has a copy, small sets are searched in more views.
MIN_COPY_RATE = 0.25
UNDERSIZED_VIEW_COUNT = 384
SCREENED_VIEW_COUNT = 16
# Screening passes images whose match is this close, relative to a hard negative or absolutely.
SCREENING_RATIO = 0.15
SCREENING_DISTANCE = 0.003
# A round continues past its first queries only if this fraction of them had a copy still to find.
PILOT_SIZE = 3000
MIN_YIELD = 0.01
MAX_ROUND_COUNT = 6
MAX_VERIFICATION_ROUND_COUNT = 8
# The clusters of one round share the budget, and each gets from 1 to the maximum.
VERIFICATION_QUERY_BUDGET = 500
MAX_VERIFICATION_QUERY_COUNT = 32
# The part whose images are queried only if over this fraction of the others has a copy in it.
KEYS_ONLY = -1
MIN_KEY_MATCH_RATE = 0.1


class Copies:
    """The copies among some images, exact and near.

    Each of the `parts` is probed apart: a small val split can be all copies beside a clean train.
    With `labels`, a cluster that makes up most of a class is not taken for copies.
    """

    def __init__(
        self,
        sketches: np.ndarray,
        fingerprints: np.ndarray,
        parts: np.ndarray,
        labels: np.ndarray | None = None,
    ) -> None:
        _, self.distinct, self.original, _ = np.unique_all(fingerprints)
        labels = np.full(len(parts), NO_LABEL) if labels is None else labels
        self.clustering = None
        is_searchable = len(self.distinct) > 1 and sketches.shape[1] >= MIN_SKETCH_SIDE
        if is_searchable and np.any(parts[self.distinct] != KEYS_ONLY):
            with one_blas_thread():
                search = CopySearch(*(x[self.distinct] for x in (sketches, parts, labels)))
                self.clustering = search.run()

    def pictures(self, stated: np.ndarray | None = None) -> np.ndarray:
        """For each image, a number that it shares with its copies.

        Copies within the `stated` sets make a match between two of those sets no likelier.
        """
        if (clustering := self.clustering) is None:
            return self.original
        sets = clustering.find_sets(clustering.estimate_copy_rates())
        if stated is not None:
            keys = stated[self.distinct]
            between = clustering.find_sets(clustering.estimate_copy_rates(keys))
            sets = merged(combined(sets, keys), between)
        return sets[self.original]


class CopySearch:
    """Alternates between adding matches to a graph and clustering it."""

    def __init__(self, sketches: np.ndarray, parts: np.ndarray, labels: np.ndarray) -> None:
        self.parts, self.labels = parts, labels
        self.rng = np.random.default_rng(1)
        self.graph = MatchGraph(sketches, labels, self.rng)
        self.image_hashes = self.rng.integers(2**64, size=len(parts), dtype=np.uint64)
        self.verified_hashes = np.empty(0, np.uint64)
        self.set_ids = np.arange(len(parts))

    def run(self) -> CopyClustering:
        for part in np.setdiff1d(self.parts, [KEYS_ONLY]):
            indices = np.flatnonzero(self.parts == part)
            if len(indices) > PILOT_SIZE:
                screened = self.graph.screen(indices, SCREENING_RATIO, SCREENING_DISTANCE)
                self._query(screened, SCREENED_VIEW_COUNT)
            self._search_part(indices)
        # Retrieval is not symmetric: a crop and its original often match in one direction only.
        is_key = self.parts == KEYS_ONLY
        if np.isin(self.set_ids[~is_key], self.set_ids[is_key]).mean() > MIN_KEY_MATCH_RATE:
            self._search_part(np.flatnonzero(is_key))
        return self._cluster()

    def _search_part(self, indices: np.ndarray) -> None:
        for _ in range(MAX_ROUND_COUNT):
            queries = self._sample_members(indices, self.set_ids, 1)
            pilot, remainder = np.split(queries, [PILOT_SIZE])
            found_count = self._query(pilot, VIEW_COUNT)
            found_count += self._query(self._select_undersized(pilot), UNDERSIZED_VIEW_COUNT)
            if found_count < MIN_YIELD * len(pilot):
                break
            self._query(remainder, VIEW_COUNT)
            self._query(self._select_undersized(remainder), UNDERSIZED_VIEW_COUNT)

    def _select_undersized(self, queries: np.ndarray) -> np.ndarray:
        """Return the queries whose sets are smaller than most, and so probably incomplete."""
        sizes = sizes_of(self.set_ids)[queries]
        if np.sum(sizes > 1) <= MIN_COPY_RATE * len(sizes):
            return queries[:0]
        return queries[sizes < np.median(sizes[sizes > 1])]

    def _query(self, indices: np.ndarray, view_count: int) -> int:
        """Seek further copies of these images, and return by how many the sets became fewer."""
        if not len(indices):
            return 0
        self.graph.add_matches(indices, self.set_ids, view_count)
        clustering, previous_count = self._verify_clusters(), count_of(self.set_ids)
        self.set_ids = clustering.find_clusters(clustering.estimate_copy_rates())
        return previous_count - count_of(self.set_ids)

    def _verify_clusters(self) -> CopyClustering:
        """Search outside each cluster that seems isolated, in case a neighbor was not retrieved."""
        for _ in range(MAX_VERIFICATION_ROUND_COUNT):
            clustering = self._cluster()
            set_ids, is_unverified = clustering.find_unverified_sets()
            if not len(indices := np.flatnonzero(is_unverified)):
                return clustering
            allowance = VERIFICATION_QUERY_BUDGET // count_of(set_ids[indices])
            max_count = min(max(allowance, 1), MAX_VERIFICATION_QUERY_COUNT)
            queries = self._sample_members(indices, set_ids, max_count)
            self.graph.add_matches(queries, set_ids, VIEW_COUNT)
            set_hashes = np.zeros(len(set_ids), np.uint64)
            np.add.at(set_hashes, set_ids[indices], self.image_hashes[indices])
            self.verified_hashes = np.union1d(self.verified_hashes, set_hashes)
        return self._cluster()

    def _cluster(self) -> CopyClustering:
        parts = np.unique_inverse(self.parts).inverse_indices
        return CopyClustering(
            self.graph, parts, self.labels, self.image_hashes, self.verified_hashes
        )

    def _sample_members(
        self, indices: np.ndarray, set_ids: np.ndarray, max_count: int
    ) -> np.ndarray:
        """Return up to `max_count` of `indices` from each set, in random order."""
        indices = self.rng.permutation(indices)
        order = np.argsort(set_ids[indices], kind="stable")
        sorted_ids = set_ids[indices[order]]
        ranks = np.arange(len(order)) - np.searchsorted(sorted_ids, sorted_ids)
        return indices[np.sort(order[ranks < max_count])]
