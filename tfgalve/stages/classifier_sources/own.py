"""The user's own model, and how its inputs and outputs are to be read."""

import logging
import os
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfgalve.classifiers import Classifier, own
from tfgalve.data.labelled import Labelled, Shape
from tfgalve.data.preprocessing import PREPROCESSING
from tfgalve.data.sources.reading import LARGEST_SIDE, within
from tfgalve.errors import BadInput
from tfgalve.stages.class_order import listed_classes, order_from
from tfgalve.stages.classifier_sources.opening import explained, open_model
from tfgalve.stages.classifier_sources.source import ClassifierSource
from tfgalve.stages.classifier_sources.trials import Trial, best_trial
from tfgalve.stages.settings import Settings

LARGEST_OWN_SIDE = 512

log = logging.getLogger(__name__)


class UsersOwn(ClassifierSource):
    def __init__(self, settings: Settings, usual: Shape) -> None:
        given = settings.classifier
        self.settings = settings
        self.path = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
        self.name = self.path.name if self.path else getattr(given, "name", type(given).__name__)
        self.opened = open_model(given, within(usual, LARGEST_OWN_SIDE))
        self.shape = self.opened.shape

    def prepare(self, tune: Labelled, class_names: list[str]) -> None:
        self.model = self.opened.traced()
        outputs = self.model.outputs[-1].shape[-1]
        if max(outputs, 2) != len(class_names):
            raise BadInput(
                f"The classifier has {outputs} outputs, but the data has {len(class_names)} "
                f"classes: {class_names[:20]}. Bring images of every class that it knows, and no "
                "others."
            )
        options = self._tried(tune, class_names).options
        if max(self.shape[:2]) > LARGEST_SIDE or not _has_gradients(self.model):
            self.adapted: own.OwnModel = own.OwnTrunk(self.model, **options)
            self.trunk = self.adapted
        else:
            self.adapted = own.OwnModel(self.model, **options)

    def frozen_classifier(self, inputs: Shape) -> Classifier:
        return self.trunk.head(inputs[0]) if self.trunk else self.adapted.as_classifier()

    @property
    def weights(self) -> list[np.ndarray]:
        return [*self.model.get_weights(), np.array(self.adapted.order)]

    def _tried(self, tune: Labelled, class_names: list[str]) -> Trial:
        names, order = self._preprocessings(), self._stated_order(class_names)
        with explained("run"):
            best = best_trial(self.model, tune, names, order, fixed=bool(self.settings.class_order))
        if best.guesses:
            raise BadInput(
                f"The classifier gets only {best.accuracy:.0%} of {best.right.size} tune images "
                "right, which is no better than guessing, with any of these preprocessings: "
                f"{', '.join(names)}. Check the labels, state --class-order, or put its own "
                "preprocessing into the model as a layer."
            )
        if best.preprocessing != names[0]:
            log.warning(
                "The classifier's pixel scale is not 0 to 255: it does best, at %.0f%% right, "
                "with %s (--preprocessing %s). Using that.",
                *(100 * best.accuracy, best.options["pixel_range"], best.preprocessing),
            )
        if (best.order != order).any():
            log.warning(
                "The classifier's class order is not the one given, but %s. Using that, unless "
                "you give --class-order.",
                [class_names[index] for index in np.argsort(best.order)],
            )
        return best

    def _preprocessings(self) -> list[str]:
        grey, stated = self.shape[2] == 1, self.settings.preprocessing
        possible = [name for name, x in PREPROCESSING.items() if not (grey and x.needs_colour)]
        if stated and stated not in possible:
            raise BadInput(f"The classifier takes grey images. Its preprocessing is in {possible}.")
        return [stated] if stated else possible

    def _stated_order(self, class_names: list[str]) -> np.ndarray:
        """The user's, or else that of a labels.txt with the model, or else the data's."""
        if listed := self.settings.class_order:
            if (order := order_from(listed, class_names)) is None:
                raise BadInput(
                    f"The class order {listed[:20]} must name each of the data's classes once: "
                    f"{class_names[:20]}."
                )
            return order
        folders = (self.path, self.path.parent) if self.path else ()
        for file in filter(Path.is_file, (folder / "labels.txt" for folder in folders)):
            if (order := order_from(listed_classes(file), class_names)) is not None:
                log.info("The classifier's class order is read from %s.", file)
                return order
            log.warning("%s doesn't name the data's classes, and is not used.", file)
        return np.arange(len(class_names))


def _has_gradients(model: keras.Model) -> bool:
    """On pixels, GWIN trains through the classifier. On its features, it need not."""

    def gradient(images: tf.Tensor) -> list[tf.Tensor | None]:
        return tf.gradients(own.last_output(model, images), images)

    spec = tf.TensorSpec(model.input_shape)
    try:
        tf.function(gradient, autograph=False).get_concrete_function(spec)
    except (LookupError, NotImplementedError):
        return False
    return True
