"""Frozen trunks, which turn pixels into the feature vectors that all else then works on."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgalve.classifiers.traced import traced
from tfgalve.data.preprocessing import (
    IMAGENET_OFFSET,
    IMAGENET_SCALE,
)
from tfgalve.errors import BadInput
from tfgalve.saving import ComposedModel, serializable

DEFAULT_TRUNK = "hf://facebook/dinov2-small"
# DINOv2 takes any multiple of 14. On a CPU, a larger side costs much and adds little.
DINO_SIDE = 168
USUAL_SIDE = 224
# Those that keras-hub converts, by the start of a timm architecture or a transformers model type.
TIMM = ("resnet", "densenet", "efficientnet", "mobilenet", "vgg", "csp", "dark", "hgnetv2")
TRANSFORMERS = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit", "deit", "swin")


@serializable
class PretrainedTrunk(ComposedModel):
    """Pixels in 0-255, of any size, to a keras-hub backbone's features."""

    parts = ("backbone",)
    options = ("side", "scale", "offset")

    def __init__(
        self, backbone: keras.Model, *, side: int, scale: Any, offset: Any, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.side = side
        self.scale = scale
        self.offset = offset
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        images = fitted(pixels, (self.side, self.side, 3))
        images = images * tf.constant(self.scale, tf.float32) + tf.constant(self.offset, tf.float32)
        return as_features(_run(self.backbone, images))


def fitted(pixels: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """Floats of a model's own size and channels."""
    images = tf.cast(pixels, tf.float32)
    if tuple(images.shape[1:3]) != tuple(shape[:2]):
        images = tf.clip_by_value(tf.image.resize(images, shape[:2], "bicubic"), 0, 255)
    return tf.tile(images, (1, 1, 1, shape[2] // images.shape[-1]))


def as_features(outputs: tf.Tensor) -> tf.Tensor:
    """A map's mean, or a transformer's class token; scaled to a mean of 0 and a variance of 1."""
    if len(outputs.shape) > 2:
        outputs = tf.reduce_mean(outputs, (1, 2)) if len(outputs.shape) == 4 else outputs[:, 0]
    mean, variance = tf.nn.moments(tf.cast(outputs, tf.float32), [1], keepdims=True)
    return (tf.cast(outputs, tf.float32) - mean) * tf.math.rsqrt(variance + 1e-6)


def load_backbone(preset: str, side: int | None = None) -> tuple[keras.Model, dict[str, Any]]:
    """A keras-hub backbone, and the side, scale and offset of the pixels that it takes.

    `preset` is hf://OWNER/NAME, or a folder that holds one.
    """
    try:
        import keras_hub
    except ImportError as error:
        raise BadInput(
            f"{preset} needs keras-hub ({error}). Run: pip install 'tfgalve[pretrained]'. Or pass "
            "--classifier bnn to train from scratch, on images scaled down to 64 pixels."
        ) from error
    try:
        usual, scale, offset = _expected_pixels(preset)
        side = side or usual
        backbone = keras_hub.models.Backbone.from_preset(preset, image_shape=(side, side, 3))
    except BadInput:
        raise
    except Exception as error:  # The hubs' clients share no base class among their errors.
        if "has no converter" in str(error):
            raise BadInput(
                f"{preset} needs a later keras-hub than {keras_hub.__version__}. Run: pip install "
                "--upgrade keras-hub. In a notebook, restart the kernel afterwards."
            ) from error
        raise BadInput(
            f"Can't load {preset} as an image backbone: {str(error).strip()[:300]}\n"
            "Check the name and the network, or pass a local folder, or --classifier bnn."
        ) from error
    return backbone, {"side": side, "scale": scale, "offset": offset}


def frozen_trunk(backbone: keras.Model, pixels: dict[str, Any]) -> PretrainedTrunk:
    shape = (pixels["side"], pixels["side"], 3)
    return PretrainedTrunk(traced(lambda images: _run(backbone, images), shape), **pixels)


def _run(backbone: keras.Model, images: tf.Tensor) -> tf.Tensor:
    inputs = tf.nest.pack_sequence_as(backbone.input, [images])
    (outputs,) = tf.nest.flatten(backbone(inputs, training=False))
    # Unlike the other transformers, Swin has no class token to stand for the image.
    return tf.reduce_mean(outputs, 1) if type(backbone).__name__.startswith("Swin") else outputs


def _expected_pixels(preset: str) -> tuple[int, Any, Any]:
    """The side, and the scale and offset from 0-255, that the trunk was trained with."""
    import keras_hub
    from keras_hub.src.utils.preset_utils import load_json

    config = load_json(preset, "config.json")
    family = config.get("model_type") or config.get("architecture") or config["class_name"]
    known = family in TRANSFORMERS if "model_type" in config else family.startswith(TIMM)
    if not (known or "registered_name" in config):
        raise BadInput(
            f"{preset} is of the family {family}, which keras-hub can't convert to an image trunk. "
            f"It converts timm's {', '.join(TIMM)}, and transformers' {', '.join(TRANSFORMERS)}."
        )
    if family.lower().startswith("dinov2"):
        return DINO_SIDE, IMAGENET_SCALE, IMAGENET_OFFSET
    if "model_type" in config:  # keras-hub doesn't read these models' preprocessing.
        stated = load_json(preset, "preprocessor_config.json")
        mean, spread = np.array(stated["image_mean"]), np.array(stated["image_std"])
        side = config.get("image_size", USUAL_SIDE)
        return side, (1 / (255 * spread)).tolist(), (-mean / spread).tolist()
    converter = keras_hub.layers.ImageConverter.from_preset(preset)
    side = (converter.image_size or [USUAL_SIDE])[0]
    return side, converter.scale or 1.0, converter.offset or 0.0
