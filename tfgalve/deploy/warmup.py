"""The requests that the server tries on a version before it gives that version any traffic."""

from pathlib import Path

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from tfgalve.data.labelled import Shape


def write_warmup(extra_assets: Path, shape: Shape) -> None:
    """One `PredictionLog` for each signature. The images are noise: no user's image is exported."""
    pixels = tf.cast(tf.random.stateless_uniform((2, *shape), (0, 0), 0, 256, tf.int32), tf.uint8)
    encoded = tf.stack([tf.io.encode_png(pixels[0]), tf.io.encode_jpeg(pixels[1])])
    requests = (
        ("serving_default", "image_bytes", encoded),
        ("pixels", "pixels", pixels),
        ("explain", "image_bytes", encoded),
    )
    with tf.io.TFRecordWriter(str(extra_assets / "tf_serving_warmup_requests")) as writer:
        for signature, name, values in requests:
            tensor = tf.make_tensor_proto(values.numpy()).SerializeToString()
            model_spec = _field(1, _field(3, signature.encode()))
            inputs = _field(2, _field(1, name.encode()) + _field(2, tensor))
            writer.write(_field(6, _field(1, model_spec + inputs)))


def _field(number: int, contents: bytes) -> bytes:
    """One field of a protocol buffer, numbered as in the server's prediction_log.proto.

    The package with those messages pins TensorFlow's version, and exporting must do without it.
    """
    return bytes([number << 3 | 2]) + BytesValue(value=contents).SerializeToString()[1:]
