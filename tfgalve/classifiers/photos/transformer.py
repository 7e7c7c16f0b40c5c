"""A vision transformer (Dosovitskiy et al., 2021), laid out for speed on a CPU.

All images' tokens are the rows of one matrix, so that each product fuses with its bias, its
activation and the residual sum. The scales around a product are folded into its kernel.
"""

from typing import Any

import keras
import tensorflow as tf

from tfgalve.saving import ComposedModel, serializable

# How far through the blocks the features are taken. The middle ones know textures best.
TAPS = (0.5, 0.75, 1.0)


class Block(keras.layers.Layer):
    """Attention, then a perceptron. Under mixed precision, the sums stay in float32."""

    def __init__(self, width: int, heads: int, hidden: int, tokens: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.split = (-1, tokens, 3, heads, width // heads)
        shapes = ((width, 3 * width), (width, width), (width, hidden), (hidden, width))
        self.kernels = [self.add_weight(shape, "zeros") for shape in shapes]
        self.biases = [self.add_weight(shape[1:], "zeros") for shape in shapes]
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        projected = tf.reshape(self._dense(0, normalized(x)), self.split)
        queries, keys, values = tf.unstack(tf.transpose(projected, (2, 0, 3, 1, 4)))
        attended = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)) @ values
        attended = tf.reshape(tf.transpose(attended, (0, 2, 1, 3)), (-1, x.shape[1]))
        x += tf.cast(self._dense(1, attended), tf.float32)
        hidden = tf.nn.gelu(tf.cast(self._dense(2, normalized(x)), tf.float32))
        return x + tf.cast(self._dense(3, hidden), tf.float32)

    def _dense(self, index: int, x: tf.Tensor) -> tf.Tensor:
        x, kernel, bias = (
            tf.cast(each, self.compute_dtype)
            for each in (x, self.kernels[index], self.biases[index])
        )
        return tf.nn.bias_add(x @ kernel, bias)


@serializable
class VisionTransformer(ComposedModel):
    """Pixels in 0-255, of any size, to features. It sees them as a `grid` of patches.

    The features are the class token, the patches' mean and their maximum, at each of `TAPS`,
    with the last block's class token first. Training leaves the first `frozen` blocks alone.
    """

    options = ("grid", "patch", "width", "heads", "hidden", "depth", "frozen")

    def __init__(
        self,
        *,
        grid: tuple[int, int],
        patch: int,
        width: int,
        heads: int,
        hidden: int,
        depth: int,
        frozen: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.grid, self.patch, self.width, self.heads = tuple(grid), patch, width, heads
        self.hidden, self.depth, self.frozen = hidden, depth, frozen
        tokens = 1 + grid[0] * grid[1]
        self.patch_kernel = self.add_weight((patch, patch, 3, width), "zeros", trainable=False)
        self.positions = self.add_weight((tokens, width), "zeros", trainable=False)
        self.blocks = [
            Block(width, heads, hidden, tokens, trainable=index >= frozen) for index in range(depth)
        ]
        self.built = True

    @property
    def size(self) -> tuple[int, int]:
        """In pixels."""
        return self.patch * self.grid[0], self.patch * self.grid[1]

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        return pooled(self.tokens(pixels))

    def tokens(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        """`[N, 1 + patches, width]` for each tap, the last one first."""
        images = tf.tile(resized(pixels, self.size), (1, 1, 1, 3 // pixels.shape[-1]))
        # A product, since oneDNN's convolution of a lone image can be very slow.
        kernel = tf.reshape(self.patch_kernel, (-1, self.width))
        patches = tf.reshape(tf.nn.space_to_depth(images, self.patch), (-1, kernel.shape[0]))
        x = tf.reshape(patches @ kernel, (-1, self.positions.shape[0] - 1, self.width))
        x = tf.pad(x, ((0, 0), (1, 0), (0, 0))) + self.positions
        states = [tf.reshape(x, (-1, self.width))]
        for block in self.blocks:
            states.append(block(states[-1]))
        tapped = (states[round(share * self.depth)] for share in reversed(TAPS))
        return [tf.reshape(normalized(x), (-1, *self.positions.shape)) for x in tapped]


def resized(pixels: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Floats. Down by at most about a half, where a bilinear filter still averages every pixel."""
    if tuple(pixels.shape[1:3]) == size:
        return tf.cast(pixels, tf.float32)
    method = "bilinear" if pixels.shape[1] >= size[0] else "bicubic"
    return tf.clip_by_value(tf.image.resize(pixels, size, method), 0, 255)


def pooled(taps: list[tf.Tensor]) -> tf.Tensor:
    """A small defect is lost in the patches' mean, and stands out in their maximum."""
    parts = [[x[:, 0], tf.reduce_mean(x[:, 1:], 1), tf.reduce_max(x[:, 1:], 1)] for x in taps]
    return tf.concat(tf.nest.flatten(parts), 1)


def normalized(x: tf.Tensor) -> tf.Tensor:
    """Layer normalisation, of rows whose mean is 0 already: all that is added to them has none."""
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6)
