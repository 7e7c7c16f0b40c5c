"""The distance between two images after registration: one minus the correlation of their edges.

It is insensitive to exposure, clipped highlights, blur and sharpening. Pairs are `[N, 2]` image
indices, and warps are `[N, 3, 3]`, from the first image of a pair to the second.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from tfgalve.data.relatives.alignment import Templates, get_grid_axis, sample_bilinear, select_disc
from tfgalve.data.relatives.sketches import blurred, disc, gaussian_weights, sharpen
from tfgalve.data.relatives.threads import in_parallel

COARSE_GRID_SIZE = 11
COARSE_STEP_COUNT = 4
COARSE_BATCH_SIZE = 1024
FINE_GRID_SIZE = 18
FINE_SIGMA = 0.026
FINE_STEP_COUNT = 4
FINE_BATCH_PIXELS = 2**17
# Edges are compared on a grid with this many points for each pixel of a side.
EDGE_GRID_DENSITY = 0.6
MIN_EDGE_GRID_SIZE = 14
# The blurs, in grid steps, whose linear combination models blurring and sharpening.
EDGE_SIGMA = 0.6
FILTER_SIGMAS = (0.35, 1.1)
SATURATED_LEVEL = 248
# An edge of this many times the mean strength has half the weight.
STRONG_EDGE_FACTOR = 2
MIN_OVERLAP = 0.5
MIN_AREA_RATIO = 0.1
# Above this distance, a pair is not also measured in the reverse direction.
MAX_REVERSED_DISTANCE = 0.8


def compute_coarse_distances(
    thumbnails: np.ndarray, pairs: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return approximate distances and refined warps. Fastest if sorted by the first image."""
    distances, refined = np.ones(len(pairs), np.float32), warps.copy()

    def process_batch(start: int) -> None:
        batch = slice(start, start + COARSE_BATCH_SIZE)
        first, second = pairs[batch].T
        unique, inverse = np.unique_inverse(first)
        templates = Templates(thumbnails[unique], COARSE_GRID_SIZE, 0)
        refined[batch] = templates.align(
            inverse, thumbnails, second, warps[batch], COARSE_STEP_COUNT
        )
        moved, mask = sample_bilinear(thumbnails, second, refined[batch] @ templates.points)
        edges = _compute_edges(
            np.stack([templates.values[inverse], moved], 1), mask, COARSE_GRID_SIZE
        )
        distances[batch] = _compare_edges(edges[:, 0], edges[:, 1], mask)

    in_parallel(process_batch, range(0, len(pairs), COARSE_BATCH_SIZE))
    return distances, refined


def compute_distances(sketches: np.ndarray, pairs: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Return the distances, after refining the warps of `compute_coarse_distances` further."""

    def measure(first: np.ndarray, second: np.ndarray, warps: np.ndarray) -> np.ndarray:
        indices = np.arange(len(first))
        templates = Templates(first, FINE_GRID_SIZE, FINE_SIGMA)
        warps = templates.align(
            indices, blurred(second, FINE_SIGMA), indices, warps, FINE_STEP_COUNT
        )
        return _compute_symmetric_distances(first, second, warps)

    return _map_batches(measure, sketches, pairs, warps)


def compute_unaligned_distances(
    sketches: np.ndarray, pairs: np.ndarray, warps: np.ndarray
) -> np.ndarray:
    """Return the distances under exactly these warps: sharpening can mislead the registration."""
    return _map_batches(_compute_symmetric_distances, sketches, pairs, warps)


def _map_batches(
    measure: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    sketches: np.ndarray,
    pairs: np.ndarray,
    warps: np.ndarray,
) -> np.ndarray:
    distances = np.ones(len(pairs), np.float32)
    batch_size = FINE_BATCH_PIXELS // max(sketches.shape[1], 28) ** 2

    def process_batch(start: int) -> None:
        batch = slice(start, start + batch_size)
        first, second = sketches[pairs[batch].T].astype(np.float32)
        distances[batch] = measure(first, second, warps[batch])

    in_parallel(process_batch, range(0, len(pairs), batch_size))
    return distances


def _compute_symmetric_distances(
    first: np.ndarray, second: np.ndarray, warps: np.ndarray
) -> np.ndarray:
    """Return the lesser of both directions, since clipping and blurring cannot be undone."""
    distances = _compute_directed_distances(first, second, warps)
    retry = (distances < MAX_REVERSED_DISTANCE) & (np.abs(np.linalg.det(warps)) > MIN_AREA_RATIO)
    reverse = _compute_directed_distances(second[retry], first[retry], np.linalg.inv(warps[retry]))
    distances[retry] = np.minimum(distances[retry], reverse)
    return distances


def _compute_directed_distances(
    source: np.ndarray, target: np.ndarray, warps: np.ndarray
) -> np.ndarray:
    """Regress the edges of `target` on filtered versions of `source`, and compare with the fit."""
    grid_size = max(round(EDGE_GRID_DENSITY * source.shape[1]), MIN_EDGE_GRID_SIZE)
    zoom = np.sqrt(np.abs(np.linalg.det(warps))).clip(0.6, 1.6)
    target = blurred(target, EDGE_SIGMA / grid_size * zoom)
    values, mask = sample_bilinear(target, np.arange(len(target)), warps @ disc(grid_size))
    regressors = _build_regressors(source, values, mask, grid_size)
    edges = _compute_edges(np.stack([values, *regressors], 1), mask, grid_size)
    weighted = edges / _compute_edge_scales(edges[:, 0])[:, None]
    gram = (weighted @ weighted.swapaxes(1, 2)).astype(np.float64)
    normal_matrix = gram[:, 1:, 1:] * (1 + 1e-4 * np.eye(len(regressors))) + 1e-6 * np.eye(
        len(regressors)
    )
    coefficients = np.linalg.solve(normal_matrix, gram[:, 1:, :1]).astype(np.float32)
    fitted = (coefficients.swapaxes(1, 2) @ edges[:, 1:])[:, 0]
    return _compare_edges(edges[:, 0], fitted, mask)


def _build_regressors(
    source: np.ndarray, target_values: np.ndarray, mask: np.ndarray, grid_size: int
) -> list[np.ndarray]:
    """Sample `source` under several blurs and tone curves, each as `[N, points]`."""

    def sample_grid(images: np.ndarray, sigma: float = EDGE_SIGMA) -> np.ndarray:
        weights = gaussian_weights(get_grid_axis(grid_size), source.shape[1], sigma / grid_size)
        return select_disc(weights @ images @ weights.T)

    plain = sample_grid(source)
    # Clip as many of the source's highlights as are saturated in the target.
    saturated_counts = (mask & (target_values > SATURATED_LEVEL)).sum(1)
    descending = -np.sort(-plain * mask, axis=1)
    ranks = saturated_counts.clip(max=plain.shape[1] - 1)
    clipped = np.minimum(source, descending[np.arange(len(source)), ranks][:, None, None])
    squared = (clipped - clipped.mean((1, 2), keepdims=True)) ** 2
    filtered = [sample_grid(source, sigma) for sigma in FILTER_SIGMAS]
    return [plain, *map(sample_grid, (clipped, squared, sharpen(source))), *filtered]


def _compute_edges(values: np.ndarray, mask: np.ndarray, grid_size: int) -> np.ndarray:
    """Return the differences between adjacent points of `[N, K, points]`, or 0 outside `mask`."""
    starts, ends = _get_adjacent_points(grid_size)
    edges = values.take(starts, axis=-1)
    edges -= values.take(ends, axis=-1)
    edges *= (mask.take(starts, axis=1) & mask.take(ends, axis=1)).astype(np.float32)[:, None]
    return edges


def _compute_edge_scales(edges: np.ndarray) -> np.ndarray:
    """Return divisors that compress strong edges, so that a shared outline does not dominate."""
    magnitudes = np.abs(edges)
    return magnitudes + (STRONG_EDGE_FACTOR * magnitudes.mean(1, keepdims=True) + 1e-3)


def _compare_edges(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> np.ndarray:
    first, second = first / _compute_edge_scales(first), second / _compute_edge_scales(second)
    squared_norms = np.einsum("np,np->n", first, first) * np.einsum("np,np->n", second, second)
    correlations = np.einsum("np,np->n", first, second) / np.sqrt(squared_norms + 1e-6)
    return np.where(mask.mean(1) >= MIN_OVERLAP, 1 - correlations, 1)


@cache
def _get_adjacent_points(grid_size: int) -> tuple[np.ndarray, ...]:
    points = disc(grid_size)
    distances = np.linalg.norm(points[:, :, None] - points[:, None], axis=0)
    return np.nonzero(np.triu(np.isclose(distances, distances[0, 1], rtol=0.01)))
