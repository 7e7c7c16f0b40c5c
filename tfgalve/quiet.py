"""Import TensorFlow without the notices that it prints whatever its log level."""

import os
from functools import cache


@cache
def import_tensorflow() -> None:
    """They come from C++, so the file descriptor itself is turned away. Errors still raise."""
    stderr = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()  # So does the first look for a GPU.
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    tf.get_logger().setLevel("WARNING")  # In a notebook it would narrate each export.
