"""keras-hub's DINOv2 (Oquab et al., 2024), as a `VisionTransformer`."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgalve.classifiers.photos.transformer import VisionTransformer
from tfgalve.data.preprocessing import IMAGENET_OFFSET, IMAGENET_SCALE

# Of the blocks. The first ones cost as much to train as the others, and have least to learn.
FROZEN_SHARE = 0.25


def is_convertible(backbone: keras.Model) -> bool:
    return type(backbone).__name__ == "DINOV2Backbone" and not (
        backbone.num_register_tokens or backbone.use_swiglu_ffn
    )


def converted(backbone: keras.Model, grid: tuple[int, int]) -> VisionTransformer:
    """Its tokens are the backbone's, but for the scale and offset of the last normalisation."""
    trunk = VisionTransformer(
        grid=grid,
        patch=backbone.patch_size,
        width=backbone.hidden_dim,
        heads=backbone.num_heads,
        hidden=backbone.intermediate_dim,
        depth=backbone.num_layers,
        frozen=int(FROZEN_SHARE * backbone.num_layers),
    )
    embeddings = backbone.embeddings
    kernel, bias = embeddings.patch_embeddings.projection.get_weights()
    bias = bias + np.einsum("hwcd,c->d", kernel, IMAGENET_OFFSET)
    trunk.patch_kernel.assign(_centred(kernel * np.array(IMAGENET_SCALE)[:, None]))

    first, *of_patches = embeddings.position_embeddings.numpy()[0]
    side = math.isqrt(len(of_patches))
    resized = tf.image.resize(np.reshape(of_patches, (side, side, -1)), grid, "bicubic").numpy()
    rows = first + embeddings.cls_token.numpy()[0], resized.reshape(-1, trunk.width) + bias
    trunk.positions.assign(_centred(np.concatenate(rows)))

    for block, layer in zip(trunk.blocks, backbone.encoder.layers, strict=True):
        products = zip(block.kernels, block.biases, _folded(layer), strict=True)
        for own_kernel, own_bias, (kernel, bias) in products:
            own_kernel.assign(kernel)
            own_bias.assign(bias)
    return trunk


def _folded(layer: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """The kernel and bias of a block's four products."""
    attention, width = layer.attention.attention, layer.hidden_dim

    def joined(index: int, shape: tuple[int, ...]) -> np.ndarray:
        parts = (attention.query_dense, attention.key_dense, attention.value_dense)
        queries, *others = (each.get_weights()[index].reshape(shape) for each in parts)
        return np.concatenate([queries / math.sqrt(attention.key_dim), *others], -1)

    def after(norm: Any, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scale, offset = norm.get_weights()
        return scale[:, None] * kernel, offset @ kernel + bias

    def before(layer_scale: Any, dense: Any) -> tuple[np.ndarray, np.ndarray]:
        (scale,), (kernel, bias) = layer_scale.get_weights(), dense.get_weights()
        return _centred(kernel.reshape(-1, width) * scale), _centred(bias * scale)

    return [
        after(layer.norm1, joined(0, (width, width)), joined(1, (width,))),
        before(layer.layer_scale1, attention.output_dense),
        after(layer.norm2, *layer.mlp.fc1.get_weights()),
        before(layer.layer_scale2, layer.mlp.fc2),
    ]


def _centred(values: np.ndarray) -> np.ndarray:
    """Each normalisation would take the mean away, so it need never be added."""
    return (values - values.mean(-1, keepdims=True)).astype(np.float32)
