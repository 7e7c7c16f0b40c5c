"""The trained networks of a run, and the signals that they give for a batch of images."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import keras
import tensorflow as tf

from tfgalve.classifiers import Classifier
from tfgalve.classifiers.drawn import drawn
from tfgalve.classifiers.opinion import form_opinion, log_odds, prominence
from tfgalve.classifiers.own import OwnModel
from tfgalve.classifiers.photos.cascade import Cascade
from tfgalve.classifiers.photos.transformer import VisionTransformer
from tfgalve.classifiers.pretrained import PretrainedTrunk
from tfgalve.data.batches import to_inputs
from tfgalve.galve import Reliability
from tfgalve.gwin import Relabeller
from tfgalve.selection.policy import Policy

type Tensors = dict[str, tf.Tensor]

# The logit of a reliability that rounds to 1, for runs without R.
SURELY_REAL = 30.0


@dataclass(frozen=True)
class Networks:
    """`selection.scores` explains the signals. A stage that is None gives neutral ones."""

    classifier: Classifier
    reliability: Reliability | None = None
    relabeller: Relabeller | None = None
    trunk: keras.Model | None = None

    @classmethod
    def from_models_by_key(cls, models: Mapping[str, keras.Model]) -> Self:
        """Invert `get_models_by_key`."""
        return cls(
            classifier=models["classifier"],
            reliability=models.get("reliability"),
            relabeller=models.get("relabeller"),
            trunk=models.get("trunk"),
        )

    def get_models_by_key(self) -> dict[str, keras.Model]:
        """Return the models that exist, by the stored keys that name their .keras files."""
        models = {
            "classifier": self.classifier,
            "reliability": self.reliability,
            "relabeller": self.relabeller,
            "trunk": self.trunk,
        }
        return {key: model for key, model in models.items() if model is not None}

    def embed(self, pixels: tf.Tensor) -> tf.Tensor:
        """What the other networks take: images in [-1, 1], or the trunk's features."""
        return self.trunk(pixels) if self.trunk else to_inputs(pixels)

    @cached_property
    def for_prediction(self) -> Self:
        """With the classifier's draws computed once, from its weights now."""
        return replace(self, classifier=drawn(self.classifier))

    def used_by(self, policy: Policy) -> Self:
        return replace(
            self.for_prediction,
            reliability=self.reliability if policy.uses_reliability else None,
            relabeller=self.relabeller if policy.uses_relabeller else None,
        )

    @property
    def weights(self) -> list[keras.Variable]:
        """Those that a decision can depend on, which leaves out GALVE's generator.

        The digest depends on their order.
        """
        gate = self.reliability.network if self.reliability else None
        models = (self.classifier, gate, self.relabeller, self.trunk)
        return [weight for model in models if model is not None for weight in model.weights]

    @property
    def choices(self) -> dict[str, Any]:
        """What shapes the signals besides the weights. The digest hashes the keys in this order."""
        chosen: dict[str, Any] = {}
        if self.reliability:
            chosen["expansion"] = self.reliability.expansion
        if self.relabeller and self.relabeller.encoder:
            chosen |= {"mirror": self.relabeller.mirror, "pooling": self.relabeller.pooling}
            # Named only when off, since the digests of format 1 runs don't name it.
            chosen |= {} if self.relabeller.shifts else {"shifts": False}
            if self.relabeller.torn_between:
                chosen["torn_between"] = self.relabeller.torn_between
        for model in (self.trunk, self.classifier.trunk):
            chosen |= get_digest_options(model)
        return chosen

    def digest(self) -> str:
        """Changes if any signal could."""
        return digest_of(self.choices, self.weights)

    def describe(self, inputs: tf.Tensor) -> tf.Tensor:
        """What the classifier's head takes, at length 1, for finding images that are alike."""
        features = keras.layers.Flatten()(self.classifier.trunk(inputs, training=False))
        if isinstance(self.trunk, Cascade):
            features = features[:, : self.trunk.first.width]
        return tf.math.l2_normalize(features, axis=1)

    def first_look(self, inputs: tf.Tensor) -> Tensors:
        """The classifier's signals and R's."""
        opinion = form_opinion(self.classifier.log_probabilities(inputs))
        if self.reliability:
            realness = self.reliability.realness(inputs)
        else:
            realness = tf.fill(tf.shape(opinion.label), SURELY_REAL)
        of_photos = {}
        if isinstance(self.trunk, Cascade):
            of_photos["closeness"] = self.trunk.closeness_in(inputs)
        return of_photos | {
            "log_probabilities": opinion.log_probabilities,
            "first_label": opinion.label,
            "first_certainty": opinion.certainty,
            "confidence": tf.sigmoid(opinion.margin),
            "entropy": opinion.entropy,
            "margin": opinion.margin,
            "prominence": opinion.prominence,
            "realness": realness,
            "reliability": tf.sigmoid(realness),
        }

    def second_look(self, inputs: tf.Tensor, log_probabilities: tf.Tensor) -> Tensors:
        """GWIN's signals, and x' as "transformed"."""
        if self.relabeller is None:
            return no_second_look(inputs)
        transformed, second, belief = self.relabeller.relabel(
            inputs, log_probabilities, self.classifier
        )
        scores = log_odds(belief, second.label), prominence(belief, second.label)
        return _second_signals(transformed, second.label, second.certainty, *scores)

    def signals(self, inputs: tf.Tensor) -> Tensors:
        """Every stage on every row."""
        first = self.first_look(inputs)
        return first | self.second_look(inputs, first["log_probabilities"])


def get_digest_options(model: keras.Model | None) -> dict[str, Any]:
    """Return the options of a backbone or an external model, by their stored keys.

    The keys and their order are part of the file format, because digests hash them.
    """
    match model:
        case Cascade():
            return {
                "scale": model.scale,
                "doubted_below": model.doubted_below,
                "pooling": model.pooling,
            }
        case PretrainedTrunk():
            return {"side": model.side, "scale": model.scale, "offset": model.offset}
        case OwnModel():
            return {
                "pixel_range": model.pixel_range,
                "gives_probabilities": model.gives_probabilities,
                "order": model.order,
            }
        case VisionTransformer():
            return {
                "grid": model.grid,
                "patch": model.patch,
                "width": model.width,
                "heads": model.heads,
                "hidden": model.hidden,
                "depth": model.depth,
                "frozen": model.frozen,
            }
    if getattr(model, "options", ()):
        raise TypeError(f"The options of {type(model).__name__} have no digest keys.")
    return {}


def digest_of(choices: dict[str, Any], weights: list[keras.Variable]) -> str:
    digest = hashlib.sha256(json.dumps(choices).encode())
    for weight in weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def no_second_look(inputs: tf.Tensor) -> Tensors:
    rows = tf.shape(inputs)[:1]
    lowest = tf.fill(rows, -SURELY_REAL)
    return _second_signals(inputs, tf.fill(rows, -1), tf.zeros(rows), lowest, lowest)


def _second_signals(
    transformed: tf.Tensor,
    label: tf.Tensor,
    certainty: tf.Tensor,
    margin: tf.Tensor,
    height: tf.Tensor,
) -> Tensors:
    return {
        "transformed": transformed,
        "second_label": label,
        "second_certainty": certainty,
        "belief": tf.sigmoid(margin),
        "belief_margin": margin,
        "belief_prominence": height,
    }
