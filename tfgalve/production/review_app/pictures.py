"""Any image that tfgalve reads, upright and in a format that browsers show."""

import io
import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfgalve.data.images.files import JPEG_START, thumbnail
from tfgalve.data.images.listing import head
from tfgalve.data.images.pillow import open_image, read_pixels
from tfgalve.data.images.problems import DAMAGED, MOST_PIXELS, Unreadable
from tfgalve.png import as_png

SCREEN_SIDE = 1600


class Picture(NamedTuple):
    contents: bytes
    media_type: str


def for_the_screen(file: Path) -> Picture:
    """Quick to send and to draw. Only a picture that had to be shrunk loses anything."""
    profile = None
    if _is_jpeg(file):
        with suppress(OSError), open_image(file) as image:
            if math.prod(image.size) <= SCREEN_SIDE**2:
                return in_full(file)
            # Without it, the colours would jump at the first zoom.
            profile = image.info.get("icc_profile") if image.mode == "RGB" else None
    pixels = _pixels(file, SCREEN_SIDE)
    if max(pixels.shape[:2]) < SCREEN_SIDE or pixels.shape[2:] == (4,):
        return Picture(as_png(pixels), "image/png")
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0, icc_profile=profile)
    return Picture(buffer.getvalue(), "image/jpeg")


def in_full(file: Path) -> Picture:
    if _is_jpeg(file):  # Browsers turn it upright themselves.
        return Picture(file.read_bytes(), "image/jpeg")
    return Picture(as_png(_pixels(file, MOST_PIXELS)), "image/png")


def _is_jpeg(file: Path) -> bool:
    return head(file).startswith(JPEG_START)


def _pixels(file: Path, side: int) -> np.ndarray:
    if (pixels := thumbnail(file, side)) is None:
        read_pixels(file, 1)  # It says why.
        raise Unreadable(DAMAGED)
    return pixels
