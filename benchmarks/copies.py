"""Which copies are found under random names.

python benchmarks/copies.py DATA
"""

import io
import sys
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.copies import Copies
from tfgalve.data.relatives.known import Known
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.relatives.sketches import sketch_of
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset, usual_shape, within

ORIGINALS, COPIES = 600, 3
Rng = np.random.Generator


def right_angles(image: Image.Image, rng: Rng) -> Image.Image:
    return image.transpose(rng.integers(7))


def turned(image: Image.Image, rng: Rng) -> Image.Image:
    return image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR)


def cropped(image: Image.Image, rng: Rng) -> Image.Image:
    size = np.array(image.size) * rng.uniform(0.75, 0.95)
    corner = rng.random(2) * (image.size - size)
    return image.crop((*corner.round(), *(corner + size).round()))


def exposed(image: Image.Image, rng: Rng) -> Image.Image:
    gamma = rng.uniform(0.7, 1.4)
    image = image.point(lambda level: round(255 * (level / 255) ** gamma))
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 1.3))


def resaved(image: Image.Image, rng: Rng) -> Image.Image:
    size, file = np.array(image.size) * rng.uniform(0.7, 1.5), io.BytesIO()
    image.resize(size.round().astype(int).tolist()).save(file, "JPEG", quality=60)
    return Image.open(file)


def sharpen_image(image: Image.Image, rng: Rng) -> Image.Image:
    radius = max(image.width * rng.uniform(0.01, 0.04), 1)
    return image.filter(ImageFilter.UnsharpMask(radius, int(rng.integers(100, 400)), threshold=0))


def add_noise(image: Image.Image, rng: Rng) -> Image.Image:
    pixels = np.asarray(image)
    noisy = rng.normal(pixels, rng.uniform(3, 10))
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def enlarge_and_save(image: Image.Image, rng: Rng) -> Image.Image:
    size, file = np.array(image.size) * rng.uniform(2, 4), io.BytesIO()
    image.resize(size.round().astype(int).tolist()).save(file, "JPEG", quality=75)
    return Image.open(file).resize(image.size, Image.Resampling.BILINEAR)


def everything(image: Image.Image, rng: Rng) -> Image.Image:
    for change in (right_angles, turned, cropped, exposed, resaved):
        image = change(image, rng) if rng.random() < 0.6 else image
    return image


KINDS = (right_angles, turned, cropped, exposed, resaved, everything)
# Two outputs of one filter are closer to each other than to the input, so the input is kept.
FILTERS = (sharpen_image, add_noise, enlarge_and_save)


def changed(images: np.ndarray, change: Callable, rng: Rng) -> np.ndarray:
    pictures = (Image.fromarray(image.squeeze()) for image in images)
    copies = [change(picture, rng).resize(picture.size) for picture in pictures]
    return np.stack(copies).reshape(images.shape)


def leaked(sets: np.ndarray) -> float:
    """With half of the sets in train, the share of other images that have a missed copy there."""
    parts = np.array([len(set(row)) for row in sets.tolist()])
    return float(np.mean(1 - 0.5 ** (parts - 1)))


def pictures_in(images: np.ndarray) -> np.ndarray:
    return Copies(sketch_of(images), np.arange(len(images)), np.zeros(len(images), int)).pictures()


def measure_parent_leakage(
    originals: np.ndarray, change: Callable, rng: Rng
) -> tuple[float, float]:
    """Return the fractions of copies that a parent run misses and of new images that it excludes.

    The parent knows two thirds of `originals`. The new data has a changed copy of each original of
    the last two thirds.
    """
    third = len(originals) // 3
    sketches = sketch_of(changed(originals[third:], change, rng))
    known = Known(sketch_of(originals[: 2 * third]), np.arange(2 * third))
    zeros = np.zeros(len(sketches), int)
    clues = Clues(sketches, len(originals) + np.arange(len(sketches)), zeros, zeros)
    is_related = known.related(clues, find_relatives(clues, DataOptions(group="none")))
    return 1 - is_related[:third].mean(), is_related[third:].mean()


def main(data: str) -> None:
    source, rng = open_source(data), np.random.default_rng(0)
    images = read_dataset(source, within(usual_shape(source), 168)).parts["train"].images
    originals = rng.permutation(images)[:ORIGINALS]
    print("| Change | Leak | Sets | Missed by a parent run | Wrongly excluded by it |")
    for kind in (*KINDS, *FILTERS):
        copies = changed(originals.repeat(COPIES, 0), kind, rng)
        if kind in FILTERS:
            copies[::COPIES] = originals
        set_ids = pictures_in(copies).reshape(-1, COPIES)
        missed, excluded = measure_parent_leakage(originals, kind, rng)
        print(
            f"| {kind.__name__} | {leaked(set_ids):.1%} | {len(np.unique(set_ids))} | "
            f"{missed:.1%} | {excluded:.1%} |"
        )


if __name__ == "__main__":
    main(sys.argv[1])
