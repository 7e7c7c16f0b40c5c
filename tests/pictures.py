"""Small helpers for making image files."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def encoded(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.squeeze(pixels))
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write(path, pixels, kind="PNG", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(pixels, kind, **options))
    return path


def claiming(png, width, height):
    """The same PNG, with a header that lies about its size."""
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def tiff(pixels, size=None):
    """RGB of 8 or 16 bits, which Pillow can't write. `size` is a width and height to claim."""
    (height, width, _), data = pixels.shape, pixels.tobytes()
    width, height = size or (width, height)
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 259: 1, 262: 2, 273: 8, 277: 3}
    tags |= {278: height, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


def folder_of(images, folder):
    return [write(folder / f"{row:04}.png", image) for row, image in enumerate(images)]
