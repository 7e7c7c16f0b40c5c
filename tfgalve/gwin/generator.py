"""G(x, z) for images in [-1, 1] or for features."""

import keras
from keras import layers, ops

from tfgalve.gan.networks import LATENT_SIZE


def build_generator(
    shape: tuple[int, ...], classes: int | None = None, width: int = 16
) -> keras.Model:
    """A small U-Net on `[image, noise]`; with `classes`, on `[image, noise, one-hot class]`.

    It adds a change to the image, which starts at zero. So its output is sharp from the first
    step, and stays the same item.
    """
    rows, columns, channels = shape
    image = keras.Input(shape)
    conditions = [keras.Input((size,)) for size in (LATENT_SIZE, classes) if size]

    def resample(kind: type[layers.Layer], filters: int, x: keras.KerasTensor) -> keras.KerasTensor:
        return layers.LeakyReLU(0.2)(kind(filters, 4, strides=2, padding="same")(x))

    padded = layers.ZeroPadding2D(((0, -rows % 4), (0, -columns % 4)))(image)
    half = resample(layers.Conv2D, width, padded)
    quarter = resample(layers.Conv2D, 2 * width, half)
    code = layers.Dense(8 * width)(layers.Flatten()(quarter))
    # Scaled so that a hundred noisy inputs don't drown the one that names the class.
    code += layers.Dense(8 * width)(0.1 * conditions[0])
    if classes:
        code += layers.Dense(8 * width, kernel_initializer="he_normal")(3.0 * conditions[1])
    plan = layers.Dense(quarter.shape[1] * quarter.shape[2] * 2 * width)(layers.ReLU()(code))
    x = layers.LeakyReLU(0.2)(quarter + layers.Reshape(quarter.shape[1:])(plan))
    x = layers.Concatenate()([resample(layers.Conv2DTranspose, width, x), half])
    change = layers.Conv2DTranspose(channels, 4, 2, "same", kernel_initializer="zeros")(x)
    change = layers.Cropping2D(((0, -rows % 4), (0, -columns % 4)))(change)
    return keras.Model([image, *conditions], ops.clip(image + change, -1.0, 1.0))


def build_feature_generator(size: int, classes: int | None = None, width: int = 256) -> keras.Model:
    """The same for a trunk's feature vectors."""
    inputs = [keras.Input((each,)) for each in (size, LATENT_SIZE, classes) if each]
    weighted = [weight * x for weight, x in zip((1.0, 0.1, 10.0), inputs, strict=False)]
    hidden = layers.Dense(width, activation="leaky_relu")(layers.Concatenate()(weighted))
    return keras.Model(inputs, inputs[0] + layers.Dense(size, kernel_initializer="zeros")(hidden))


def transform(
    generator: keras.Model,
    inputs: keras.KerasTensor,
    noise: keras.KerasTensor,
    labels: keras.KerasTensor,
    *,
    training: bool = False,
) -> keras.KerasTensor:
    """G(x, z), steered to `labels` if the generator takes a class."""
    steering = [ops.one_hot(labels, shape[-1]) for shape in generator.input_shape[2:]]
    return generator([*map(ops.convert_to_tensor, (inputs, noise)), *steering], training=training)
