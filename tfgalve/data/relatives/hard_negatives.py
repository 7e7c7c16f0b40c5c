"""Reference distances: how far each image is from similar images that are not its copies."""

import numpy as np

from tfgalve.data.relatives.chaining import compute_size_limit
from tfgalve.data.relatives.image_similarity import compute_coarse_distances
from tfgalve.data.relatives.linking import sizes_of
from tfgalve.data.relatives.outlines import ORIENTATIONS, outlines

SAMPLING_INTERVAL = 12
MIN_SAMPLE_SIZE = 12
DEFAULT_SAMPLE_SIZE = 200
MAX_SAMPLE_SIZE = 2000
# Larger sets hold rarer kinds of image, and each kind needs hard negatives of its own.
LARGE_SET_SAMPLING_INTERVAL = 300
CANDIDATE_COUNT = 6
REFERENCE_RANK = 2
BATCH_SIZE = 2000
MIN_REFERENCE_DISTANCE = 1e-6
MAX_REFERENCE_DISTANCE = 0.5


class HardNegatives:
    """A small random sample seldom holds three copies of an image, so the third closest is none."""

    def __init__(
        self, thumbnails: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> None:
        count = len(thumbnails)
        self.thumbnails, self.sample = thumbnails, _draw_sample(labels, rng)
        self.keys = outlines(thumbnails[self.sample], ORIENTATIONS)
        self.cache = np.full(count, np.nan if count > CANDIDATE_COUNT else MAX_REFERENCE_DISTANCE)

    def get_distances(self, indices: np.ndarray) -> np.ndarray:
        """Return the coarse distance from each of these images to its hard negative."""
        missing = np.unique(indices[np.isnan(self.cache[indices])])
        for start in range(0, len(missing), BATCH_SIZE):
            batch = missing[start : start + BATCH_SIZE]
            self.cache[batch] = self._compute_distances(batch)
        return self.cache[indices]

    def _compute_distances(self, indices: np.ndarray) -> np.ndarray:
        queries = outlines(self.thumbnails[indices], ORIENTATIONS[:1])[0]
        similarities = queries @ self.keys.swapaxes(1, 2)
        similarities[:, indices[:, None] == self.sample] = -np.inf
        closest = np.argsort(-similarities.max(0))[:, :CANDIDATE_COUNT]
        orientations = similarities[:, np.arange(len(indices))[:, None], closest].argmax(0)
        pairs = np.stack([indices.repeat(CANDIDATE_COUNT), self.sample[closest].ravel()], 1)
        distances, _ = compute_coarse_distances(
            self.thumbnails, pairs, ORIENTATIONS[orientations.ravel()]
        )
        references = np.sort(distances.reshape(closest.shape))[:, REFERENCE_RANK]
        return references.clip(MIN_REFERENCE_DISTANCE, MAX_REFERENCE_DISTANCE)


def _draw_sample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw image indices. Each large class gets some, as it may be a part under a fixed camera."""
    count, order = len(labels), rng.permutation(len(labels))
    max_size = np.clip(count // LARGE_SET_SAMPLING_INTERVAL, DEFAULT_SAMPLE_SIZE, MAX_SAMPLE_SIZE)
    samples = [order[: np.clip(count // SAMPLING_INTERVAL, MIN_SAMPLE_SIZE, max_size)]]
    for label in np.unique(labels[sizes_of(labels) > compute_size_limit(count)]):
        samples.append(order[labels[order] == label][:CANDIDATE_COUNT])
    return np.unique(np.concatenate(samples))
