"""Short vectors that bring likely copies together, and the warps under which they are taken.

A warp is a 3×3 matrix on places (down, right, 1), where an image runs from -0.5 to 0.5.
"""

import numpy as np
from scipy import fft, linalg

from tfgalve.data.relatives.sketches import disc, gaussian_weights, make_thumbnails, sharpen, unit

ACROSS, BLUR = 9, 0.045
# Of the disc. A window leaves room for the crop that it is looked for in.
WINDOW = 0.95
DIMENSIONS = 32
LEARNT_FROM = 1000
# Keeps the rounding noise of directions that no move changes from being magnified.
NOISE_FLOOR = 0.03
# Each direction is divided by this power of its variance; 0.5 would be full whitening.
WHITENING_POWER = 0.25
PHASE_FREQUENCY_COUNT = 16


def warp(degrees: float = 0, zoom: float = 1, down: float = 0, right: float = 0) -> np.ndarray:
    cos, sin = zoom * np.cos(np.radians(degrees)), zoom * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, down], [sin, cos, right], [0, 0, 1]], np.float32)


ORIENTATIONS = np.array(
    [warp(90 * turns) * (1, mirror, 1) for turns in range(4) for mirror in (1, -1)], np.float32
)
NUDGES = (warp(degrees=6), warp(zoom=0.92), warp(down=0.04), warp(right=0.04))


def outlines(sketches: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """`[warps, N, points]`: the blurred values that each warp puts in the window."""
    side, weights = sketches.shape[1], []
    for each in warps:
        blur = BLUR * np.hypot(*each[0, :2])
        places = (each @ warp(zoom=WINDOW) @ disc(ACROSS))[:2]
        rows, columns = (gaussian_weights(axis, side, blur) for axis in places)
        weights.append((rows[:, :, None] * columns[:, None]).reshape(-1, side**2))
    chunks, joined = np.array_split(sketches, 1 + len(sketches) // 1000), np.concatenate(weights).T
    values = np.concatenate([chunk.reshape(-1, side**2) @ joined for chunk in chunks])
    return unit(values.reshape(len(sketches), len(warps), -1).swapaxes(0, 1))


def compute_phase_descriptors(sketches: np.ndarray) -> np.ndarray:
    """Return unit vectors of the signs of low DCT coefficients, which sharpening leaves intact."""
    basis = fft.dct(np.eye(sketches.shape[1], dtype=np.float32), axis=0)[:PHASE_FREQUENCY_COUNT]
    batches = np.array_split(sketches, 1 + len(sketches) // 1000)
    signs = np.concatenate([np.sign(basis @ batch @ basis.T) for batch in batches])
    signs -= signs.mean(0)
    return unit(signs.reshape(len(sketches), -1))


class Describer:
    """Projects thumbnails on the directions that separate images best, relative to small edits.

    What all images share, such as the part under a fixed camera, thus drops out.
    """

    def __init__(self, sketches: np.ndarray) -> None:
        sample = sketches[:: 1 + len(sketches) // LEARNT_FROM].astype(np.float32)
        thumbnails = make_thumbnails(sample)
        plain = np.concatenate(outlines(thumbnails, ORIENTATIONS))
        gamma_corrected = 255 * (sample / 255) ** 1.6
        edited = [outlines(thumbnails, nudge @ ORIENTATIONS) for nudge in NUDGES]
        edited += [
            outlines(make_thumbnails(x), ORIENTATIONS) for x in (gamma_corrected, sharpen(sample))
        ]
        changes = np.concatenate([np.concatenate(values) - plain for values in edited])
        noise = changes.T @ changes / len(changes)
        noise = noise + (NOISE_FLOOR * noise.diagonal().mean() + 1e-9) * np.eye(len(noise))
        variances, directions = linalg.eigh(np.cov(plain, rowvar=False), noise)
        directions /= variances.clip(1e-6) ** WHITENING_POWER
        self.mean, self.directions = plain.mean(0), directions[:, -DIMENSIONS:].astype(np.float32)

    def __call__(self, thumbnails: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Return unit vectors, `[views, N, DIMENSIONS]`."""
        vectors = (outlines(thumbnails, views) - self.mean) @ self.directions
        return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6)
