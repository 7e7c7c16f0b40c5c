"""How many of 16 bits a camera or scanner uses. It is settled once, for a whole run."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfgalve.data.images.files import MOST_CONVERTED_PIXELS, as_path, is_path
from tfgalve.data.images.listing import head
from tfgalve.data.images.pillow import has_16_bits, read_pixels
from tfgalve.data.images.problems import Unreadable
from tfgalve.errors import BadInput
from tfgalve.png import PNG_START, deep_pixels
from tfgalve.progress import image_bar

BIT_DEPTHS = (8, 10, 12, 14, 16)
# An image whose maximum is below this fraction of the range is nearly black.
DARK_FRACTION = 1 / 16
MAX_OUTLIER_FRACTION = 0.1
# An outlier's maximum is more than this multiple of every inlier's.
OUTLIER_RATIO = 2


class ImageMaximum(NamedTuple):
    """The highest value of a 16-bit image, whose `position` counts through all sets."""

    value: int
    position: int
    name: str


def settle_bit_depth(sets: Iterable[Any], labels: np.ndarray | None = None) -> int:
    """Return the smallest depth that holds the 16-bit images, apart from outliers; 8 for none.

    The loader reports an outlier as out of range, as it does in production.

    Args:
        sets: collections of paths or arrays.
        labels: the class index of each image, through all `sets`. If most of a class is bright,
            that is its appearance, and no image counts as an outlier.

    Raises:
        BadInput: if most 16-bit images would be nearly black at that depth.
    """
    maxima = sorted(_read_maxima(sets))
    if not maxima:
        return BIT_DEPTHS[0]
    inlier_count = _count_inliers([maximum.value for maximum in maxima])
    if labels is not None:
        outlier_labels = labels[[maximum.position for maximum in maxima[inlier_count:]]]
        class_counts = np.bincount(labels)
        if (2 * np.bincount(outlier_labels, minlength=len(class_counts)) > class_counts).any():
            inlier_count = len(maxima)
    brightest, median = maxima[inlier_count - 1], maxima[inlier_count // 2]
    depth = _get_depth(brightest.value)
    if depth > BIT_DEPTHS[0] and median.value < DARK_FRACTION * 2**depth:
        raise BadInput(
            f"The 16-bit images differ in scale: {brightest.name} reaches {brightest.value:,}, "
            f"which needs {depth} bits, but half of them reach at most {median.value:,}, as "
            f"{median.name} does, and would be nearly black. Rescale the images to one range, or "
            "convert them all to 8 bits."
        )
    return depth


def _count_inliers(sorted_values: list[int]) -> int:
    """Count the values before the first gap, among the highest, that needs a larger depth."""
    count = len(sorted_values)
    for index in range(count - int(MAX_OUTLIER_FRACTION * count), count):
        previous, value = sorted_values[index - 1 : index + 1]
        if value > OUTLIER_RATIO * previous and _get_depth(value) > _get_depth(previous):
            return index
    return count


def _get_depth(value: int) -> int:
    return next(depth for depth in BIT_DEPTHS if value < 2**depth)


def _read_maxima(sets: Iterable[Any]) -> Iterator[ImageMaximum]:
    offset = 0
    for images in sets:
        for value, row, name in _peaks(images):
            yield ImageMaximum(value, offset + row, name)
        offset += len(images)


def _peaks(images: Any) -> Iterator[tuple[int, int, str]]:
    """The highest value of each 16-bit image, apart from its alpha, and its row and name."""
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf" and images.dtype != np.uint16:
        return
    for row, image in enumerate(image_bar("Checking", len(images), images)):
        if is_path(image):
            if _is_deep(as_path(image)):
                with suppress(Unreadable):
                    yield _peak(read_pixels(as_path(image), MOST_CONVERTED_PIXELS)), row, str(image)
        elif (pixels := np.asarray(image)).dtype == np.uint16:
            yield _peak(pixels), row, f"image {row}"


def _peak(pixels: np.ndarray) -> int:
    return int((pixels[..., :3] if pixels.shape[2:] == (4,) else pixels).max())


def _is_deep(path: Path) -> bool:
    """The usual formats are told by their first bytes, which is many times quicker."""
    if path.suffix.lower() in (".jpg", ".jpeg"):
        return False
    start = head(path)
    return deep_pixels(start) > 0 if start.startswith(PNG_START) else has_16_bits(path)
