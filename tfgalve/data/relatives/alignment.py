"""Affine registration of image pairs, by Baker and Matthews' inverse compositional algorithm.

A warp maps the coordinates of a pair's first image, the template, to those of its second image.
"""

import numpy as np

from tfgalve.data.relatives.sketches import RADIUS, centres, disc, gaussian_weights

# Beyond this radius, a rotated copy may show the corners that were filled in.
VALID_RADIUS = 0.47
DAMPING = 0.02
MAX_STEP = 0.2


class Templates:
    """Images sampled at `disc(grid_size)`, each with its Gauss-Newton update matrix.

    `sigma` is the Gaussian blur to apply, as a fraction of the image's side.
    """

    def __init__(self, images: np.ndarray, grid_size: int, sigma: float) -> None:
        self.points = disc(grid_size)
        images, axis, offset = images.astype(np.float32), get_grid_axis(grid_size), 0.01
        level, ahead, behind = (
            gaussian_weights(axis + shift, images.shape[1], sigma) for shift in (0, offset, -offset)
        )
        slope = (ahead - behind) / (2 * offset)
        self.values = select_disc(level @ images @ level.T)
        gradients = [select_disc(slope @ images @ level.T), select_disc(level @ images @ slope.T)]
        point_count = self.points.shape[1]
        jacobian = (np.stack(gradients, 1)[:, :, None] * self.points).reshape(-1, 6, point_count)
        jacobian -= jacobian.mean(-1, keepdims=True)
        jacobian /= self.values.std(1)[:, None, None] * np.sqrt(np.float32(point_count)) + 1e-3
        hessian = jacobian @ jacobian.swapaxes(1, 2) + DAMPING * np.eye(6, dtype=np.float32)
        self.update_matrices = np.linalg.inv(hessian) @ jacobian

    def align(
        self,
        template_indices: np.ndarray,
        images: np.ndarray,
        image_indices: np.ndarray,
        warps: np.ndarray,
        step_count: int,
    ) -> np.ndarray:
        """Refine `warps`, `[pairs, 3, 3]`. `images` must have the same blur as the templates."""
        fixed, update_matrices = (
            self.values[template_indices],
            self.update_matrices[template_indices],
        )
        for _ in range(step_count):
            moved, mask = sample_bilinear(images, image_indices, warps @ self.points)
            residuals = _normalize_masked(moved, mask) - _normalize_masked(fixed, mask)
            steps = np.clip(update_matrices @ residuals[..., None], -MAX_STEP, MAX_STEP)
            warps = warps - warps[:, :, :2] @ steps.reshape(-1, 2, 3)
        return warps


def get_grid_axis(grid_size: int) -> np.ndarray:
    """Return the coordinates, along one axis, of the square grid that contains the disc."""
    return 2 * RADIUS * centres(grid_size)


def select_disc(grids: np.ndarray) -> np.ndarray:
    """Reduce `[..., grid_size, grid_size]` to the values at `disc(grid_size)`."""
    axis = get_grid_axis(grids.shape[-1])
    indices = np.flatnonzero(np.hypot(axis[:, None], axis) <= RADIUS)
    return grids.reshape(*grids.shape[:-2], len(axis) ** 2).take(indices, axis=-1)


def sample_bilinear(
    images: np.ndarray, indices: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sample `images[indices]` at `points`, `[N, 3, P]`. Return values and a validity mask."""
    side = images.shape[1]
    mask = points[:, 0] ** 2 + points[:, 1] ** 2 < VALID_RADIUS**2
    y, x = (np.clip((points[:, axis] + 0.5) * side - 0.5, 0, side - 1.001) for axis in (0, 1))
    row, column = np.floor(y), np.floor(x)
    y -= row
    x -= column
    offsets = (row * side + column).astype(np.intp)
    offsets += side**2 * indices[:, None]
    top_left, top_right, bottom_left, bottom_right = (
        images.ravel()[shift:].take(offsets).astype(np.float32, copy=False)
        for shift in (0, 1, side, side + 1)
    )
    top = top_left + x * (top_right - top_left)
    return top + y * (bottom_left + x * (bottom_right - bottom_left) - top), mask


def _normalize_masked(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    weights = mask.astype(np.float32)
    mean = np.einsum("np,np->n", values, weights) / (weights.sum(1) + 1e-3)
    centered = (values - mean[:, None]) * weights
    return centered / (np.sqrt(np.einsum("np,np->n", centered, centered))[:, None] + 1e-3)
