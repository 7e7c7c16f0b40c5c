"""The one image reader: bytes to the model's pixels, in stock ops, for fit, predict and serving."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfgalve.data.images.files import JPEG_START
from tfgalve.data.images.listing import DICOM_MARK, DICOM_MARK_AT, HEAD_BYTES, HEIC_BRANDS
from tfgalve.data.images.orientation import read_orientation, turn_upright
from tfgalve.data.images.pixels import conform, eight_bit, opaque, spare_bits
from tfgalve.data.images.problems import (
    DAMAGED,
    EMPTY,
    MOST_PIXELS,
    NEEDS_DICOM,
    NEEDS_HEIC,
    OTHER_DEPTH,
    TOO_LARGE,
    UNKNOWN_FORMAT,
)
from tfgalve.data.labelled import Shape
from tfgalve.png import PNG_BITS_AT, PNG_SIZE_AT, PNG_START, png_header

THREADS = 4

type Decoded = tuple[tf.Tensor, tf.Tensor]


def decode(image_bytes: tf.Tensor, shape: Shape, bit_depth: int = 16) -> Decoded:
    """Return uint8 `[N, *shape]`, and for each row why it is invalid, or "".

    `bit_depth` is how many bits of a 16-bit image are in use.
    """
    count, ready = tf.size(image_bytes), _are_ready(image_bytes, shape)

    def plain(contents: tf.Tensor) -> Decoded:
        return tf.ensure_shape(tf.io.decode_png(contents, shape[2]), shape), tf.constant("")

    def in_threads(threads: tf.Tensor, wanted: tf.Tensor, decoded: Decoded) -> tuple:
        """The threads share `MOST_PIXELS`, so large images wait for a second round, alone."""
        one = partial(_decode_one, shape=shape, bit_depth=bit_depth, most=MOST_PIXELS // threads)
        decoded = _fill_in(decoded, image_bytes, wanted, one, threads)
        return threads // THREADS, decoded[1] == TOO_LARGE, decoded

    decoded = tf.zeros((count, *shape), tf.uint8), tf.fill([count], "")
    decoded = _fill_in(decoded, image_bytes, ready, plain, threads=None)
    return tf.while_loop(
        lambda threads, wanted, _: (threads > 0) & tf.reduce_any(wanted),
        in_threads,
        (tf.constant(THREADS, tf.int64), ~ready, decoded),
    )[2]


def _fill_in(
    decoded: Decoded,
    image_bytes: tf.Tensor,
    wanted: tf.Tensor,
    decode_one: Callable[[tf.Tensor], Decoded],
    threads: tf.Tensor | None,
) -> Decoded:
    """Decode the wanted rows. One that fails is damaged.

    A decoder's error would fail the whole batch, which on a server holds other clients' images.
    Inside `tf.data` it costs only its own row.
    """
    rows = tf.where(wanted)

    def filled() -> Decoded:
        nothing = tf.nest.map_structure(lambda values: values[:0], (rows, decoded))
        places, (pixels, problems) = (
            tf.data.Dataset.from_tensor_slices((rows, tf.gather_nd(image_bytes, rows)))
            .map(lambda row, contents: (row, decode_one(contents)), num_parallel_calls=threads)
            .ignore_errors()
            .batch(tf.size(rows, tf.int64))
            .concatenate(tf.data.Dataset.from_tensors(nothing))  # In case every row has failed.
            .take(1)
            .get_single_element()  # Any other way to read it optimises the pipeline on each call.
        )
        scatter, failed = tf.tensor_scatter_nd_update, tf.where(wanted, DAMAGED, decoded[1])
        return scatter(decoded[0], places, pixels), scatter(failed, places, problems)

    return tf.cond(tf.size(rows) > 0, filled, lambda: decoded)


def _are_ready(image_bytes: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Which are plain 8-bit PNGs of the model's own shape, and so need nothing but decoding."""
    height, width, channels = shape
    header = png_header(width, height, channels)
    ready = tf.strings.substr(image_bytes, 0, len(header)) == tf.constant(header)
    candidates = tf.where(ready, image_bytes, "")
    for chunk in ("eXIf", "tRNS"):
        ready &= tf.strings.regex_replace(candidates, chunk, "") == candidates
    return ready


def _decode_one(contents: tf.Tensor, shape: Shape, bit_depth: int, most: tf.Tensor) -> Decoded:
    def invalid(problem: str | tf.Tensor) -> Decoded:
        return tf.zeros(shape, tf.uint8), tf.convert_to_tensor(problem)

    def upright(image: tf.Tensor, problem: str | tf.Tensor, exif_marker: bytes) -> Decoded:
        image = turn_upright(image, read_orientation(contents, exif_marker))
        image = tf.ensure_shape(image, (None, None, 3))
        return conform(image[None], shape)[0], tf.convert_to_tensor(problem)

    def within_limit(size: tf.Tensor, decoded: Callable[[], Decoded]) -> Decoded:
        fits = tf.reduce_prod(tf.cast(size, tf.int64)) <= most
        return tf.cond(fits, decoded, lambda: invalid(TOO_LARGE))

    def png() -> Decoded:
        size = tf.strings.substr(contents, PNG_SIZE_AT, 8)
        size = tf.io.decode_raw(size, tf.int32, little_endian=False)
        return within_limit(size, lambda: upright(*_decode_png(contents, bit_depth), b"eXIf"))

    def jpeg() -> Decoded:
        size = tf.io.extract_jpeg_shape(contents)[:2]
        return within_limit(
            size, lambda: upright(_decode_jpeg(contents, size, shape), "", b"Exif\0\0")
        )

    def unknown() -> Decoded:
        # The padding keeps `substr` from failing on a short file.
        start = tf.strings.substr(contents, 0, HEAD_BYTES) + " " * HEAD_BYTES
        is_heic = tf.reduce_any(tf.strings.substr(start, 4, 8) == HEIC_BRANDS)
        is_dicom = tf.strings.substr(start, DICOM_MARK_AT, len(DICOM_MARK)) == DICOM_MARK
        problem = tf.where(is_heic, NEEDS_HEIC, tf.where(is_dicom, NEEDS_DICOM, UNKNOWN_FORMAT))
        return invalid(tf.where(contents == b"", EMPTY, problem))

    is_png, is_jpeg = (tf.strings.substr(contents, 0, len(x)) == x for x in (PNG_START, JPEG_START))
    return tf.switch_case(tf.where(is_png, 0, tf.where(is_jpeg, 1, 2)), [png, jpeg, unknown])


def _decode_jpeg(contents: tf.Tensor, size: tf.Tensor, shape: Shape) -> tf.Tensor:
    """RGB, shrunk as it is decoded, but to no less than twice the side that is needed."""
    decoders = [
        partial(tf.io.decode_jpeg, contents, 3, ratio, dct_method="INTEGER_ACCURATE")
        for ratio in (1, 2, 4, 8)
    ]
    spare = tf.reduce_min(size) // (2 * max(shape[:2]))
    return tf.switch_case(tf.reduce_sum(tf.cast(spare >= (2, 4, 8), tf.int32)), decoders)


def _decode_png(contents: tf.Tensor, bit_depth: int) -> Decoded:
    """uint8 RGB, and what is wrong with it."""
    bits = tf.io.decode_raw(tf.strings.substr(contents, PNG_BITS_AT, 1), tf.uint8)[0]
    bits = tf.cast(bits, tf.int32)

    def deep() -> Decoded:
        image = tf.io.decode_png(contents, 4, tf.uint16)
        spare = spare_bits(image, bit_depth)
        return opaque(image, lambda x: eight_bit(x, spare)), tf.where(spare < 0, OTHER_DEPTH, "")

    def shallow() -> Decoded:
        """TensorFlow fills a missing alpha with 2^bits - 1: all but clear, under 8 bits."""
        image = tf.io.decode_png(contents, 4)
        filled = tf.reduce_all(image[..., 3] == tf.cast(2**bits - 1, tf.uint8))
        pixels = tf.cond(filled, lambda: image[..., :3], lambda: opaque(image, lambda x: x))
        return pixels, tf.constant("")

    return tf.cond(bits == 16, deep, shallow)
