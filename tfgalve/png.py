"""Pixels as a PNG, for pages and for requests."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

PNG_START = b"\x89PNG\r\n\x1a\n"
PNG_SIZE_AT, PNG_BITS_AT = 16, 24
COLOUR_TYPES = {1: 0, 3: 2, 4: 6}


def as_png(pixels: np.ndarray) -> bytes:
    """uint8 `[H, W]` or `[H, W, C]`, or uint16 `[H, W, C]`."""
    if pixels.dtype == np.uint16:  # Pillow can't write these in colour.
        height, width, channels = pixels.shape
        rows = np.ascontiguousarray(pixels, ">u2").reshape(height, -1).view(np.uint8)
        unfiltered = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes(), 1)
        header = png_header(width, height, channels, bits=16)
        return header + _chunk(b"IDAT", unfiltered) + _chunk(b"IEND", b"")
    buffer = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def png_header(width: int, height: int, channels: int, bits: int = 8) -> bytes:
    fields = struct.pack(">IIBBxxx", width, height, bits, COLOUR_TYPES[channels])
    return PNG_START + _chunk(b"IHDR", fields)


def deep_pixels(start: bytes) -> int:
    """How many pixels a file that starts so has, if it is a 16-bit PNG; otherwise 0."""
    if not start.startswith(PNG_START) or start[PNG_BITS_AT : PNG_BITS_AT + 1] != b"\x10":
        return 0
    width, height = struct.unpack_from(">II", start, PNG_SIZE_AT)
    return width * height


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
