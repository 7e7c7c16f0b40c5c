"""Read image files into the two encodings that the decision graph decodes."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tfgalve.data.images import problems
from tfgalve.data.images.listing import head
from tfgalve.data.images.pillow import open_image, read_pixels
from tfgalve.data.images.problems import Unreadable
from tfgalve.png import PNG_START, as_png, deep_pixels, png_header

JPEG_START = b"\xff\xd8\xff"
BATCH_BYTES = 32 * 2**20
# To bound the graph's memory, files of more bytes are shrunk to so many pixels first, as are
# 16-bit images and the formats that need converting.
LARGEST_FILE = 64 * 2**20
MOST_CONVERTED_PIXELS = 2**24
# What stands in for an unreadable file, so that the graph gives the same reason, also on a server.
STAND_INS = {
    problems.EMPTY: b"",
    problems.UNKNOWN_FORMAT: b"?",
    problems.DAMAGED: PNG_START,
    problems.TOO_LARGE: png_header(problems.MOST_PIXELS, 2, 1),
}


class Encoded(NamedTuple):
    """Some images as PNG or JPEG, and each one's file, or ""."""

    paths: list[Path | str]
    contents: list[bytes]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def as_path(value: str | os.PathLike) -> Path:
    """A `Path` keeps its class, which knows where an archive was unpacked."""
    return value if isinstance(value, Path) else Path(value)


def read_encoded(path: Path) -> bytes:
    """The file as PNG or JPEG; failing that, bytes that the graph calls invalid."""
    try:
        with path.open("rb") as file:
            start, size = file.peek(), os.fstat(file.fileno()).st_size
            small = size <= LARGEST_FILE and deep_pixels(start) <= MOST_CONVERTED_PIXELS
            if small and start.startswith((PNG_START, JPEG_START)):
                return file.read()
        return as_png(read_pixels(path, MOST_CONVERTED_PIXELS))
    except OSError:
        return b""
    except Unreadable as problem:
        return STAND_INS.get(str(problem), head(path))


def thumbnail(path: Path, side: int) -> np.ndarray | None:
    """The upright picture in 8 bits, no larger than `side`; None if the file can't be read."""
    try:
        pixels = read_pixels(path, (2 * side) ** 2)
    except Unreadable:
        return None
    pixels = (pixels >> max(int(pixels.max()).bit_length() - 8, 0)).astype(np.uint8)
    small = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    small.thumbnail((side, side))
    return np.asarray(small)


def in_batches(images: Iterable[tuple[Path | str, bytes]], most: int) -> Iterator[Encoded]:
    """Up to `most` images at a time, and fewer if they are large."""
    batch, size = Encoded([], []), 0
    for path, content in images:
        batch.paths.append(path)
        batch.contents.append(content)
        size += len(content)
        if len(batch.paths) == most or size > BATCH_BYTES:
            yield batch
            batch, size = Encoded([], []), 0
    if batch.paths:
        yield batch


def probe_shape(path: Path) -> tuple[int, int, int]:
    """The upright height, width and channels. Raises `Unreadable`."""
    small = read_pixels(path, 256**2)
    with open_image(path) as image:
        height, width = sorted(image.size, reverse=small.shape[0] > small.shape[1])
    return height, width, visible_shape(small)[2]


def visible_shape(pixels: np.ndarray) -> tuple[int, int, int]:
    """Grey scans are often saved with three equal channels."""
    return len(pixels), pixels.shape[1], 3 if np.ptp(pixels[..., :3], axis=-1).any() else 1
