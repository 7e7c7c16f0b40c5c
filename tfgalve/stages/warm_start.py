"""Go on from an earlier run's networks: which of them can, and for how long."""

import math
from dataclasses import dataclass, field
from typing import Self

import keras
import numpy as np

from tfgalve.classifiers import Classifier
from tfgalve.data.batches import to_inputs
from tfgalve.data.labelled import Labelled
from tfgalve.decision.batched import Batched
from tfgalve.run.folder import Run
from tfgalve.stages.settings import Settings
from tfgalve.training.time_budget import FEWEST_STEPS

# The share of its full length that a stage runs: this many times the share of new images, and at
# least the second; or the third if there is a new class.
PER_NEW_IMAGE, LEAST_SHARE, LEAST_FOR_A_CLASS = 1.5, 0.1, 0.5
# Of the usual peak. A short stage has no time to make up for what a higher one would undo.
LEAST_RATE = 0.3
# With less, the GAN's generator stays as it is, since R only needs it to be roughly right.
GAN_FROM_SHARE = 0.35
# Of its accuracy, what the earlier classifier must keep on features that mean what they did.
ACCURACY_KEPT = 0.85


@dataclass(frozen=True)
class WarmStart:
    """`models` has the earlier network of each stage that has one. Without any, all start anew.

    share: of its full length, how long such a stage runs.
    full_steps: that length, and by what factor the images have grown since.
    """

    models: dict[str, keras.Model] = field(default_factory=dict)
    share: float = 1.0
    full_steps: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, earlier: Run, settings: Settings, train: Labelled, tune: Labelled, classes: int
    ) -> Self:
        before, networks = earlier.record, earlier.networks
        on_pixels = len(train.shape) == 3
        same = str(settings.classifier) == before.settings["classifier"]
        # The papers' critics are built like the classifier.
        other_recipe = settings.paper != before.settings["paper"] or (settings.paper and not same)
        if other_recipe or on_pixels == bool(networks.trunk):
            return cls()
        if not on_pixels and not _features_mean_the_same(earlier, tune):
            return cls()
        reliability, relabeller = networks.reliability, networks.relabeller
        models = {
            "classifier": networks.classifier if same else None,
            "gan": reliability and reliability.generator,
            "reliability": reliability,
            "gwin": relabeller and relabeller.generator,
            "encoder": relabeller and relabeller.encoder,
        }
        return cls.from_models(earlier, models, train, classes)

    @classmethod
    def from_models(
        cls, earlier: Run, models: dict[str, keras.Model | None], train: Labelled, classes: int
    ) -> Self:
        """Of these, by stage, it takes those that `earlier` has trained."""
        before = earlier.record
        if len(train.shape) == 3:
            new = 1 - float(np.isin(train.fingerprints, earlier.learnt.fingerprints).mean())
        else:
            new = 1 - before.splits["train"] / len(train)
        least = LEAST_FOR_A_CLASS if classes > len(before.class_names) else LEAST_SHARE
        return cls(
            {k: x for k, x in models.items() if x is not None and k in before.full_length},
            float(np.clip(PER_NEW_IMAGE * new, least, 1)),
            {k: (x["steps"], len(train) / x["images"]) for k, x in before.full_length.items()},
        )

    @property
    def rate(self) -> float:
        return min(max(2 * self.share, LEAST_RATE), 1)

    @property
    def keeps_the_gan(self) -> bool:
        return {"gan", "reliability"} <= self.models.keys() and self.share < GAN_FROM_SHARE

    def steps(self, stage: str, usual: int) -> int:
        """More images lengthen a stage, up to its usual length."""
        steps, growth = self.full_steps[stage]
        full = max(min(steps * growth, usual), steps)
        return max(math.ceil(self.share * full), FEWEST_STEPS)


def carry_over(earlier: keras.Model, model: keras.Model) -> None:
    """Give `model` the weights of one like it. What it has for further classes stays as it is."""
    for old, new in zip(earlier.weights, model.weights, strict=True):
        both = tuple(slice(min(sides)) for sides in zip(old.shape, new.shape, strict=True))
        values = new.numpy()
        values[both] = old.numpy()[both]
        new.assign(values)


def rebuilt(earlier: Classifier, classes: int, kl_weight: float) -> Classifier:
    """An untrained classifier of the same layers and sizes, but for its number of classes."""

    def copy(layer: keras.Layer) -> keras.Layer:
        config = layer.get_config()
        config |= {"kl_weight": kl_weight} if "kl_weight" in config else {}
        config |= {"units": classes} if layer is earlier.head.layers[-1] else {}
        return layer.from_config(config)

    parts = (earlier.trunk, earlier.head)
    return Classifier(
        *(keras.models.clone_model(x, clone_function=copy, recursive=True) for x in parts)
    )


def _features_mean_the_same(earlier: Run, tune: Labelled) -> bool:
    """A trunk may have been trained further, or be another one."""
    classifier, before = earlier.networks.classifier, earlier.as_fitted.tune
    known = tune[tune.labels < len(earlier.class_names)]
    if not known or tuple(classifier.trunk.input_shape[1:]) != tune.shape:
        return False
    answers = Batched(lambda features: classifier(to_inputs(features)))(known.images).argmax(1)
    accuracy = np.mean(before.signals["first_label"] == before.labels)
    return bool(np.mean(answers == known.labels) >= ACCURACY_KEPT * accuracy)
