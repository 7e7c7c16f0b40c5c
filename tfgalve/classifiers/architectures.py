"""The networks. Each can be built as a classifier, or as a critic of the same shape."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
from keras import layers

from tfgalve.classifiers.classifier import Classifier
from tfgalve.classifiers.flipout import FlipoutConv2D, FlipoutDense
from tfgalve.data.labelled import Shape

type Layers = list[layers.Layer]


@dataclass(frozen=True)
class LayerFactories:
    """The layers in which a classifier and its critic differ."""

    dense: Callable[..., layers.Layer]
    convolution: Callable[..., layers.Layer]
    normalization: Callable[[], layers.Layer]
    dropout: float


def lenet(
    shape: Shape, outputs: int, factories: LayerFactories, *, draw_convolutions: bool = False
) -> tuple[keras.Model, Layers]:
    """LeNet-5, Bayesian in every layer: GWIN's first classifier.

    The convolutions are most of the work and little of the uncertainty. So unless they are to be
    drawn from, they run once in prediction, at their posterior mean.
    """
    convolutions = [
        factories.convolution(6, 5, activation="relu"),
        layers.MaxPool2D(padding="same"),
        factories.convolution(16, 5, activation="relu"),
        layers.MaxPool2D(padding="same"),
        layers.Flatten(),
    ]
    head = [
        factories.dense(120, activation="relu"),
        factories.dense(84, activation="relu"),
        factories.dense(outputs),
    ]
    if draw_convolutions:
        return keras.Sequential([keras.Input(shape), layers.Identity()]), convolutions + head
    return keras.Sequential([keras.Input(shape), *convolutions]), head


def bnn(
    shape: Shape,
    outputs: int,
    factories: LayerFactories,
    *,
    width: int = 32,
    depths: tuple[int, ...] = (1, 1, 1),
) -> tuple[keras.Model, Layers]:
    """The Improved BNN. GWIN's authors don't describe theirs, so this design is ours.

    Only the last layer is Bayesian, so ten draws cost hardly more than one. Each stage doubles
    the width and halves the image, and has as many convolutions as its entry in `depths`.
    """
    stack: Layers = []
    for stage, depth in enumerate(depths):
        for index in range(depth):
            stack.append(layers.Conv2D(width * 2**stage, 3, padding="same", use_bias=False))
            if index == 0:  # Pooling first leaves a quarter as much to normalise.
                stack.append(layers.MaxPool2D(padding="same"))
            stack += [factories.normalization(), layers.ReLU()]
    if max(shape[:2]) > 5 * 2 ** len(depths):
        stack.append(layers.MaxPool2D(padding="same"))
    stack += [layers.Flatten(), layers.Dense(4 * width, use_bias=False)]
    stack += [factories.normalization(), layers.ReLU(), layers.Dropout(factories.dropout)]
    return keras.Sequential([keras.Input(shape), *stack]), [factories.dense(outputs)]


def resnet56(
    shape: Shape,
    outputs: int,
    factories: LayerFactories,
    *,
    blocks: int = 18,
    width: int = 64,
    bottleneck: int = 16,
) -> tuple[keras.Model, Layers]:
    """GALVE's ResNet: a convolution, 18 three-layer bottleneck blocks, and a softmax.

    As in He et al. (2016), the blocks are pre-activated and fall into three stages; each later
    stage halves the image and doubles both widths.
    """
    convolution = partial(layers.Conv2D, padding="same", use_bias=False)
    inputs = keras.Input(shape)
    x = convolution(width, 3)(inputs)
    for block in range(blocks):
        filters = width * 2 ** (3 * block // blocks)
        narrow = bottleneck * filters // width
        stride = 1 if filters == x.shape[-1] else 2
        branch = x
        for units, size, step in ((narrow, 1, stride), (narrow, 3, 1), (filters, 1, 1)):
            branch = convolution(units, size, step)(
                layers.ReLU()(factories.normalization()(branch))
            )
        x = branch + (x if stride == 1 else convolution(filters, 1, stride)(x))
    x = layers.GlobalAveragePooling2D()(layers.ReLU()(factories.normalization()(x)))
    return keras.Model(inputs, x), [layers.Dense(outputs)]


def dense(
    shape: Shape, outputs: int, factories: LayerFactories, *, hidden: int = 0
) -> tuple[keras.Model, Layers]:
    """A Bayesian head for a trunk's features."""
    stack = (
        [layers.Dense(hidden, activation="relu"), layers.Dropout(factories.dropout)]
        if hidden
        else []
    )
    trunk = keras.Sequential([keras.Input(shape), layers.Dropout(factories.dropout), *stack])
    return trunk, [factories.dense(outputs)]


ARCHITECTURES: dict[str, Callable[..., tuple[keras.Model, Layers]]] = {
    "lenet": lenet,
    "bnn": bnn,
    "resnet56": resnet56,
    "dense": dense,
}


def build_classifier(
    name: str, shape: Shape, classes: int, *, kl_weight: float, **sizes: Any
) -> Classifier:
    """A classifier of images in [-1, 1]. `sizes` go to the architecture of that name."""
    factories = LayerFactories(
        dense=partial(FlipoutDense, kl_weight=kl_weight),
        convolution=partial(FlipoutConv2D, kl_weight=kl_weight),
        normalization=partial(layers.BatchNormalization, momentum=0.9),
        dropout=0.2,
    )
    trunk, head = ARCHITECTURES[name](shape, classes, factories, **sizes)
    return Classifier(trunk, keras.Sequential([keras.Input(trunk.output_shape[1:]), *head]))


def build_critic_like(name: str, shape: Shape, outputs: int = 1, **sizes: Any) -> keras.Model:
    """The same architecture without noise or batch statistics, which the penalty rules out."""
    factories = LayerFactories(
        dense=layers.Dense,
        convolution=partial(layers.Conv2D, padding="same"),
        normalization=partial(layers.GroupNormalization, groups=1),
        dropout=0.0,
    )
    trunk, head = ARCHITECTURES[name](shape, outputs, factories, **sizes)
    return keras.Sequential([keras.Input(shape), trunk, *head])
