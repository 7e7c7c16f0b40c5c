"""A generator and a critic for images in [-1, 1] or for features, small enough for two cores."""

import math

import keras
from keras import layers

LATENT_SIZE = 100


def build_dcgan_generator(shape: tuple[int, ...], width: int = 32) -> keras.Model:
    """DCGAN (Radford et al., 2015): project z, then double the size with each convolution."""
    rows, columns, channels = shape
    doublings = 2 if max(rows, columns) <= 32 else 3
    start = [math.ceil(side / 2**doublings) for side in (rows, columns)]
    filters = [width * 2**level for level in reversed(range(doublings))]
    stack = [layers.Dense(math.prod(start) * filters[0]), layers.Reshape((*start, filters[0]))]
    for units in (*filters[1:], channels):
        stack += [layers.BatchNormalization(momentum=0.9), layers.ReLU()]
        stack.append(layers.Conv2DTranspose(units, 4, strides=2, padding="same"))
    excess = ((0, -rows % 2**doublings), (0, -columns % 2**doublings))
    return keras.Sequential(
        [keras.Input((LATENT_SIZE,)), *stack, layers.Cropping2D(excess), layers.Activation("tanh")]
    )


def build_dense(inputs: int, outputs: int, width: int = 256) -> keras.Model:
    """On feature vectors, generator and critic alike."""
    hidden = [layers.Dense(width, activation="leaky_relu") for _ in range(2)]
    return keras.Sequential([keras.Input((inputs,)), *hidden, layers.Dense(outputs)])


def build_critic(shape: tuple[int, ...], outputs: int = 1, width: int = 16) -> keras.Model:
    """Three strided convolutions. A critic conditioned on the label has one output a class."""
    stack = []
    for level in range(3):
        stack.append(layers.Conv2D(width * 2**level, 4, strides=2, padding="same"))
        stack.append(layers.LeakyReLU(0.2))
    return keras.Sequential([keras.Input(shape), *stack, layers.Flatten(), layers.Dense(outputs)])
