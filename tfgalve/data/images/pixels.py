"""Decoded images, brought to 8 bits and to the model's shape, in stock ops."""

from collections.abc import Callable

import tensorflow as tf

from tfgalve.data.labelled import LUMA, Shape

# Arithmetic on a whole large image would take several times the memory of the image itself.
STRIP_PIXELS = 2**22
# Of the sides: the ratio from which an image is thin, and the longest that a square trunk takes.
THIN, LONGEST_USUAL_SIDE = 2, 224


def conform(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Bring uint8 images `[N, H, W, C]` of any size, with 1, 3 or 4 channels, to `shape`."""
    height, width, channels = shape
    if images.shape[-1] == 4:
        images = _on_white(images)
    if is_long_and_thin(shape):
        images = _laid_like(images, shape)
    pixels = tf.image.resize(images, (height, width), antialias=True)
    if pixels.shape[-1] > channels:
        pixels = tf.reduce_sum(pixels * LUMA, axis=-1, keepdims=True)
    elif pixels.shape[-1] < channels:
        pixels = tf.tile(pixels, (1, 1, 1, channels))
    return tf.saturate_cast(tf.round(pixels), tf.uint8)


def is_long_and_thin(shape: Shape) -> bool:
    """Whether it is so long and thin that a photo lying across it would be squashed to nothing."""
    short, long = sorted(shape[:2])
    return long > LONGEST_USUAL_SIDE and long >= THIN * short


def _laid_like(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Thin images that lie across the shape get a quarter turn."""
    along = 1 if shape[0] > shape[1] else 2
    across = tf.shape(images)[3 - along] >= THIN * tf.shape(images)[along]
    return tf.cond(across, lambda: tf.transpose(images[:, :, ::-1], (0, 2, 1, 3)), lambda: images)


def spare_bits(images: tf.Tensor, bit_depth: int) -> tf.Tensor:
    """For each uint16 image `[..., H, W, C]`, the low bits to drop; -1 if it is out of range.

    A model that has met no more than 8 bits also takes images that plainly use all 16.
    """
    peaks = tf.cast(tf.reduce_max(images, axis=(-3, -2)), tf.int32)
    peak = tf.reduce_max(peaks[..., :3], axis=-1)
    otherwise = tf.where((peak >= 2**14) & (bit_depth == 8), 8, -1)
    return tf.where(peak < 2**bit_depth, bit_depth - 8, otherwise)


def eight_bit(images: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    """uint16 without its low `bits`. Only alpha can then be over 255, where it means opaque."""
    shifted = tf.bitwise.right_shift(images, tf.cast(tf.maximum(bits, 0), tf.uint16))
    return tf.cast(tf.minimum(tf.cast(shifted, tf.int32), 255), tf.uint8)


def opaque(image: tf.Tensor, to_eight_bits: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """One RGBA image as uint8 RGB, a strip at a time."""
    height, width = tf.shape(image)[0], tf.shape(image)[1]
    rows = tf.maximum(STRIP_PIXELS // width, 1)
    count = (height + rows - 1) // rows

    def add(at: tf.Tensor, strips: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        strip = to_eight_bits(image[at * rows : (at + 1) * rows])
        return at + 1, strips.write(at, _on_white(strip))

    empty = tf.TensorArray(tf.uint8, count, infer_shape=False)
    _, strips = tf.while_loop(lambda at, _: at < count, add, (0, empty), parallel_iterations=1)
    return tf.ensure_shape(strips.concat(), (None, None, 3))


def _on_white(images: tf.Tensor) -> tf.Tensor:
    """What a viewer shows: the colours under transparent pixels are arbitrary."""
    darkness, alpha = tf.cast(255 - images[..., :3], tf.uint16), tf.cast(images[..., 3:], tf.uint16)
    return 255 - tf.cast(tf.truncatediv(darkness * alpha, 255), tf.uint8)
