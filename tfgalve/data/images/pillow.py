"""Pixels by way of Pillow: for formats that TensorFlow lacks, for thumbnails, and from Python."""

import importlib.util
import math
import sys
import threading
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tfgalve.data.images import problems
from tfgalve.data.images.dicom import open_dicom
from tfgalve.data.images.listing import DICOM_MARK, DICOM_MARK_AT, HEIC_BRANDS, IMAGE_START, head
from tfgalve.data.images.problems import MOST_PIXELS, Unreadable, check_size

# Pillow's names for the byte orders, each with its opposite.
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
STRIP_PIXELS, LARGE_PIXELS = 2**20, 2**24
# For large images, however many threads read.
ONE_AT_A_TIME = threading.Lock()
# Linux keeps smaller blocks after they are freed, a large image's worth for each thread.
Image.core.set_block_size(2**26)

# The limit here is `MOST_PIXELS`, and Pillow warns from 89 megapixels on.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_image(path: Path) -> Image.Image:
    """The file with only its header read, unless it is DICOM."""
    start = head(path)
    if not start:
        raise Unreadable(problems.EMPTY)
    if start[DICOM_MARK_AT:] == DICOM_MARK:
        _require("pydicom", problems.NEEDS_DICOM)
        return open_dicom(path)
    if start[4:12] in HEIC_BRANDS and b"avif" not in start:
        _require("pillow_heif", problems.NEEDS_HEIC)
        importlib.import_module("pillow_heif").register_heif_opener()
    try:
        return Image.open(path)
    except Image.DecompressionBombError as error:
        raise Unreadable(problems.TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        known = IMAGE_START.match(start)
        raise Unreadable(problems.DAMAGED if known else problems.UNKNOWN_FORMAT) from error


def _require(library: str, problem: str) -> None:
    if importlib.util.find_spec(library) is None:
        raise Unreadable(problem)


def read_pixels(path: Path, most: int) -> np.ndarray:
    """As `pixels_of`, from a file. Raises nothing but `Unreadable`."""
    try:
        with open_image(path) as image:
            check_size(*image.size)
            # One frame of several would be a guess at the picture. A phone's JPEG has a main one.
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                raise Unreadable(problems.UNKNOWN_FORMAT)
            image.draft(None, (math.isqrt(most),) * 2)
            with ONE_AT_A_TIME if math.prod(image.size) > LARGE_PIXELS else nullcontext():
                if not _is_deep_colour(image):
                    return pixels_of(image, most)
                high, low = (_one_byte(path, most, low=low) for low in (False, True))
                return np.rint(256 * high + low).astype(np.uint16)
    except Unreadable:
        raise
    except Exception as error:  # Pillow's readers share no base class among their errors.
        raise Unreadable(problems.DAMAGED) from error


def pixels_of(image: Image.Image, most: int = MOST_PIXELS) -> np.ndarray:
    """Upright `[H, W, C]`, shrunk to about `most` pixels: uint16 if it has 16 bits, else uint8."""
    step = _step(image, most)
    if image.mode[0] in "IF":  # `convert` would clip these to white.
        values = np.asarray(_upright(image, "I", step))
        if image.mode == "F" or values.min() < 0 or values.max() >= 2**16:
            raise Unreadable(problems.UNKNOWN_FORMAT)  # Nothing says which value is white.
        return values.astype(np.uint16)[..., None]
    return np.asarray(_upright(image, "RGBA" if image.has_transparency_data else "RGB", step))


def _upright(image: Image.Image, mode: str, step: int) -> Image.Image:
    """Shrunk before it is turned, to spare a copy. Pillow turns a TIFF as it loads it."""
    image.load()
    return ImageOps.exif_transpose(_shrunk(image, mode, step) if step > 1 else image.convert(mode))


def _shrunk(image: Image.Image, mode: str, step: int) -> Image.Image:
    """A strip at a time, since `convert` and `reduce` each copy what they are given."""
    width, height = image.size
    small = Image.new(mode, (math.ceil(width / step), math.ceil(height / step)))
    rows = step * math.ceil(STRIP_PIXELS / (width * step))
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        small.paste(strip.convert(mode).reduce(step), (0, top // step))
    small.info = image.info
    return small


def has_16_bits(path: Path) -> bool:
    try:
        with open_image(path) as image:
            return image.mode.startswith("I") or _is_deep_colour(image)
    except Exception:  # Whoever reads the file will report it.
        return False


def _step(image: Image.Image, most: int) -> int:
    return math.ceil(math.sqrt(image.width * image.height / most))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _is_deep_colour(image: Image.Image) -> bool:
    modes = map(_raw_mode, getattr(image, "tile", ()))
    return any(mode.startswith("RGB") and mode[:-1].endswith(";16") for mode in modes)


def _one_byte(path: Path, most: int, *, low: bool) -> np.ndarray:
    """Of 16-bit colour Pillow keeps the high bytes; told the wrong byte order, the low ones."""
    with Image.open(path) as image:
        for at, tile in enumerate(image.tile if low else ()):
            mode = _raw_mode(tile)[:-1] + OTHER_ORDER[_raw_mode(tile)[-1]]
            args = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
            image.tile[at] = tile._replace(args=args)
        step = _step(image, most)
        step *= 2 if step > 1 else 1  # These floats take four times the room of bytes.
        bands = map(image.getchannel, image.getbands())
        return np.stack([np.asarray(_upright(band, "F", step)) for band in bands], axis=-1)
