"""EXIF orientation in TensorFlow ops, since TensorFlow's decoders ignore it."""

import tensorflow as tf

ORIENTATION_TAG = 0x0112
ENTRY_BYTES = 12


def read_orientation(contents: tf.Tensor, marker: tf.Tensor) -> tf.Tensor:
    """The orientation, 1 to 8, in the EXIF block that follows `marker`; 1 without any."""
    pieces = tf.raw_ops.StringSplitV2(input=[contents], sep=marker, maxsplit=1).values
    return tf.cond(tf.size(pieces) == 2, lambda: _from_tiff(pieces[-1]), lambda: tf.constant(1))


def _from_tiff(block: tf.Tensor) -> tf.Tensor:
    data = tf.cast(tf.io.decode_raw(block, tf.uint8, fixed_length=2**16), tf.int32)
    little_endian = data[0] == ord("I")

    def short(at: tf.Tensor) -> tf.Tensor:
        at = tf.minimum(at, 2**16 - 2)  # A damaged block must not fail a readable picture.
        first, second = tf.gather(data, at), tf.gather(data, at + 1)
        return tf.where(little_endian, first + 256 * second, 256 * first + second)

    directory = short(tf.where(little_endian, 4, 6))
    entries = directory + 2 + ENTRY_BYTES * tf.range(short(directory))
    values = tf.where(short(entries) == ORIENTATION_TAG, short(entries + 8), 1)
    orientation = tf.reduce_max(tf.concat([values, [1]], 0))
    return tf.where((short(tf.constant(2)) == 42) & (orientation <= 8), orientation, 1)


def turn_upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Undo an orientation on one `[H, W, C]` image."""
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    flips = tf.constant([(0, 0), (0, 1), (1, 1), (1, 0)])[(orientation - 1) % 4]
    return tf.reverse(image, tf.where(flips == 1)[:, 0])
