"""The user's model, from a file or from Python, as a function of images."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfgalve.classifiers.traced import traced
from tfgalve.data.labelled import Shape
from tfgalve.errors import BadInput
from tfgalve.stages.classifier_sources.keras_files import load_keras_file
from tfgalve.stages.classifier_sources.saved_models import load_saved_model


@dataclass(frozen=True)
class Opened:
    """`call` takes a batch like `spec`, made of images of `shape`."""

    call: Callable[[tf.Tensor], Any]
    spec: tf.TensorSpec
    shape: Shape

    def traced(self) -> keras.Model:
        with explained("trace"):
            return traced(self._answer, self.shape, with_features=True)

    def _answer(self, images: tf.Tensor) -> tf.Tensor:
        sides = {2: (math.prod(self.shape),), 3: self.shape[:2], 4: self.shape}
        images = tf.reshape(images, (-1, *sides[len(self.spec.shape)]))
        images = images if self.spec.dtype.is_floating else tf.round(images)
        outputs = tf.nest.flatten(self.call(tf.saturate_cast(images, self.spec.dtype)))
        scores = [x for x in outputs if x.dtype.is_floating and x.shape.rank == 2]
        if len(scores) != 1:
            raise BadInput(
                f"The classifier gives {[tuple(x.shape) for x in outputs]}. It must give one "
                "tensor of scores: [N, classes], or [N, 1] for two classes."
            )
        return scores[0]


def open_model(given: Any, usual: Shape) -> Opened:
    """`usual` is the shape for a model that leaves its own open."""
    with explained("load"):
        if not isinstance(given, str | os.PathLike):
            specs, call = _live(given, usual)
        elif (path := Path(given).expanduser()).is_dir():
            specs, call = load_saved_model(path)
        elif path.name == "saved_model.pb":
            raise BadInput(f"{path} is only part of a SavedModel. Pass its folder, {path.parent}.")
        else:
            specs, call = _live(load_keras_file(path), usual)
    if len(specs) != 1 or not (shape := _image_shape(specs[0], usual)):
        raise BadInput(
            f"The classifier takes {[f'{x.dtype.name} {x.shape}' for x in specs]}. It must take "
            "one batch of images: [N, H, W, 1 or 3], [N, H, W], or the same flattened."
        )
    return Opened(call, specs[0], shape)


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # A model's own layers can raise anything.
        raise BadInput(
            f"Can't {doing} the classifier: {str(error).strip()[:600]}\nIf it works in your own "
            "Python, inside a tf.function, pass it from there: tfgalve.fit(classifier=model)."
        ) from error


def _live(model: Any, usual: Shape) -> tuple[list[tf.TensorSpec], Callable[[tf.Tensor], Any]]:
    """A model of Keras 2 or 3, or any other function of a batch of images."""
    if not hasattr(model, "get_build_config"):
        return [tf.TensorSpec((None, *usual))], tf.function(lambda x: model(x))
    if inputs := getattr(model, "inputs", None):
        specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs]
    else:  # A subclassed model knows only what it was first called on.
        built_on = (model.get_build_config() or {}).get("input_shape")
        specs = [tf.TensorSpec(built_on or (None, *usual))]
    structure = getattr(model, "input", None) if inputs and len(inputs) == 1 else None
    return specs, tf.function(
        lambda x: model(tf.nest.pack_sequence_as(structure, [x]), training=False)
    )


def _image_shape(spec: tf.TensorSpec, usual: Shape) -> Shape | None:
    if spec.dtype == tf.string or spec.shape.rank not in (2, 3, 4):
        return None
    if spec.shape.rank == 2:
        values = spec.shape[1] or math.prod(usual)
        squares = [(math.isqrt(values // c),) * 2 + (c,) for c in (1, 3)]
        return next((x for x in (usual, *squares) if math.prod(x) == values), None)
    sides = zip((*spec.shape[1:], 1), usual, strict=False)
    height, width, channels = (own or other for own, other in sides)
    return (height, width, channels) if channels in (1, 3) else None
