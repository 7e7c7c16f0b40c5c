"""Made-up strangers. R refuses only what its negatives resemble, and G(cz) is never a blank frame.

Each kind is made from the user's own images or from noise, so none is tied to a data set. All
take and give float images `[N, H, W, C]` in [-1, 1].
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft

from tfgalve.data.batches import to_inputs, to_levels

type Kind = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def blank(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One colour, often black or white, with up to a little grain."""
    count, channels = len(images), images.shape[-1]
    colour = _each(count, rng, -1.3, 1.3) + rng.normal(0, 0.1, (count, 1, 1, channels))
    return colour + _each(count, rng, -0.1, 0.1).clip(0) * rng.normal(size=images.shape)


def shaded(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blank, under a light that falls off from some point, as behind a real lens."""
    count, height, width, _ = images.shape
    places = np.linspace(-1, 1, height)[:, None, None], np.linspace(-1, 1, width)[:, None]
    falloff = sum(_each(count, rng, 0, 0.5) * (x - _each(count, rng, -1, 1)) ** 2 for x in places)
    return (blank(images, rng) + 1) * np.exp(-falloff) - 1


def clouds(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise, from static to smooth, and from faint to saturated."""
    count = len(images)
    contrast = np.exp(_each(count, rng, -2, 1.5))
    return contrast * (_field(images.shape, rng, (0, 10)) + _each(count, rng, -1, 1))


def rearranged(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An image's own pixels in a random layout, so that R can't go by their colours alone."""
    count, height, width, channels = images.shape
    # Keeping some of the mean image leaves the subject where subjects usually are.
    layout = _field((count, height, width, 1), rng, (4, 10))[..., 0]
    layout += _each(count, rng, 0, 5)[..., 0] * images.mean(axis=(0, 3))
    pixels = images.reshape(count, -1, channels)
    ranks = layout.reshape(count, -1).argsort().argsort()
    sources = np.take_along_axis(pixels.sum(-1).argsort(), ranks, 1)
    return _harsher(np.take_along_axis(pixels, sources[..., None], 1).reshape(images.shape), rng)


def warped(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count, height, width, _ = images.shape
    flow = 0.15 * np.array([height, width]) * _field((count, height, width, 2), rng, (10, 14), 1)
    rows = np.rint(np.arange(height)[:, None] + flow[..., 0]).clip(0, height - 1).astype(int)
    columns = np.rint(np.arange(width) + flow[..., 1]).clip(0, width - 1).astype(int)
    return _harsher(images[np.arange(count)[:, None, None], rows, columns], rng)


def eroded(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About half of the image, in patches, given over to the colour of its top edge."""
    kept = (0.5 + 3 * _field((*images.shape[:3], 1), rng, (6, 10))).clip(0, 1)
    background = np.median(images[:, :1], axis=2, keepdims=True)
    return _harsher(kept * images + (1 - kept) * background, rng)


def turned(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Upside down or sideways. Where pictures have no upright, R merely can't tell."""
    sideways = images.shape[1] == images.shape[2] and rng.random() < 0.5
    images = images[:, :, :: rng.choice((1, -1))]
    return np.rot90(images, rng.choice((1, 3)) if sideways else 2, axes=(1, 2))


def inverted(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return -images


def rolled(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cut near the middle, and joined at the edges."""
    shifts = (rng.uniform(0.25, 0.75, 2) * images.shape[1:3]).astype(int)
    return np.roll(images, shifts, axis=(1, 2))


def scrambled(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The image's spectrum with random phases."""
    phases = np.angle(fft.rfft2(rng.normal(size=(*images.shape[:3], 1)), axes=(1, 2)))
    phases[:, 0, 0] = 0
    spectrum = fft.rfft2(images, axes=(1, 2)) * np.exp(1j * phases)
    return fft.irfft2(spectrum, images.shape[1:3], axes=(1, 2))


def differenced(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What two images don't have in common."""
    return np.abs(images - rng.permutation(images)) - 1


def unclustered(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For feature vectors: normal noise with their mean and covariance, and of their length."""
    mean, count = features.mean(axis=0), len(features)
    made = mean + rng.normal(size=(count, count)) @ (features - mean) / np.sqrt(count)
    return made * features.std() / (made.std(axis=1, keepdims=True) + 1e-6)


def drawn_from(strangers: np.ndarray) -> Kind:
    """Real strangers, as one more kind."""
    return lambda images, rng: rng.choice(strangers, len(images))


# The kinds that R is slow to learn come more often.
NEGATIVES: tuple[Kind, ...] = (
    *(turned,) * 3,
    *(rearranged, warped, eroded) * 2,
    *(blank, clouds, inverted),
)
# Through a trunk, two heads learn these. A photo often has no upright, so none is turned.
EMPTY: tuple[Kind, ...] = (blank, shaded, clouds)
DISTORTED: tuple[Kind, ...] = (*(rearranged, warped, eroded) * 2, inverted)
# R never trains on these, so they can tell how well it refuses kinds that it hasn't seen.
PROBES: tuple[Kind, ...] = (rolled, scrambled, differenced)


def make_strangers(
    images: np.ndarray, kinds: Sequence[Kind], rng: np.random.Generator
) -> np.ndarray:
    """One stranger for each image, in equal shares of the kinds."""
    shares = zip(kinds, np.array_split(images, len(kinds)), strict=True)
    made = np.concatenate([kind(share, rng) for kind, share in shares if len(share)])
    if made.ndim == 4:  # Rounded like real pixels, or R could tell them by that.
        made = to_inputs(np.rint(to_levels(made.clip(-1, 1))))
    return made.astype(np.float32)


def kind_numbers(count: int, kinds: Sequence[Kind]) -> np.ndarray:
    """For each of so many strangers from `make_strangers`, which distinct kind it is, from 0."""
    distinct = list(dict.fromkeys(kinds))
    sizes = [len(share) for share in np.array_split(np.arange(count), len(kinds))]
    return np.repeat([distinct.index(kind) for kind in kinds], sizes).astype(np.int32)


def _each(count: int, rng: np.random.Generator, low: float, high: float) -> np.ndarray:
    return rng.uniform(low, high, (count, 1, 1, 1))


def _harsher(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """More contrast for most, or R would learn that crisp images are real."""
    mean = images.mean(axis=(1, 2, 3), keepdims=True)
    return mean + (images - mean) * np.exp(_each(len(images), rng, -1, 1.5).clip(0))


def _field(
    shape: tuple[int, ...],
    rng: np.random.Generator,
    smoothness: tuple[float, float],
    tint: float = 0.3,
) -> np.ndarray:
    """Unit-variance noise whose power falls with frequency, by an exponent in `smoothness`."""
    count, height, width, _ = shape
    frequency = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width))[..., None]
    falloff = (frequency + 3 / max(height, width)) ** (-_each(count, rng, *smoothness) / 2)
    falloff[:, 0, 0] = 0
    white = (1 - tint) * rng.normal(size=(*shape[:3], 1)) + tint * rng.normal(size=shape)
    field = fft.irfft2(fft.rfft2(white, axes=(1, 2)) * falloff, (height, width), axes=(1, 2))
    return field / field.std(axis=(1, 2, 3), keepdims=True)
