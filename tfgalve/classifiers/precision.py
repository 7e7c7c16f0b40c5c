"""Train in bfloat16 where the processor has it, which is up to twice as fast."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

from tfgalve.classifiers.flipout import Flipout
from tfgalve.processor import ONEDNN, cpu_has

AMPERE = (8, 0)


def has_fast_bfloat16() -> bool:
    """Elsewhere TensorFlow emulates it, many times slower than float32."""
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(each.get("compute_capability", (0, 0)) >= AMPERE for each in details)
    return os.environ.get(ONEDNN) == "1" and cpu_has("avx512_bf16")


def use_mixed_precision(classifier: keras.Model) -> None:
    """For the trunk of a copy in training. Its weights stay float32."""
    layers = classifier.trunk.layers
    # Flipout's noise is smaller than bfloat16's rounding.
    if has_fast_bfloat16() and not any(isinstance(layer, Flipout) for layer in layers):
        for layer in layers:
            layer.dtype_policy = "mixed_bfloat16"


@contextmanager
def full_precision() -> Iterator[None]:
    """Recent GPUs round float32 products by default, and would then decide unlike a CPU."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)
