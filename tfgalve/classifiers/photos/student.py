"""The first look in training: it learns the labels, and what the second look sees."""

from typing import Any

import keras
import tensorflow as tf

from tfgalve import replicas
from tfgalve.classifiers.photos.heads import Head
from tfgalve.classifiers.photos.transformer import VisionTransformer
from tfgalve.trainable import TrainableModel

# More would draw all of a class's images together, and hide which of them are hard.
LABEL_SMOOTHING = 0.02
IMITATION_WEIGHT = 2.0


class Student(TrainableModel):
    """Fit it on pixels, and (class numbers, a teacher's features, 1 where it has given any).

    A label says little about a photo, and a few hundred are soon learnt by heart. The teacher's
    features say much, also about detail that is faint at this size (Romero et al., 2015).
    """

    parts = ("trunk", "head")

    def __init__(self, trunk: VisionTransformer, head: Head, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.trunk = trunk
        self.head = head
        self.built = True

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        self.optimizer.build(self.trainable_weights)

    def call(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = self.trunk(pixels)
        return self.head(features), features

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        (labels, of_teacher, given), (logits, features) = y, y_pred
        wanted = keras.ops.one_hot(labels, self.head.classes)
        losses = keras.losses.categorical_crossentropy(wanted, logits, True, LABEL_SMOOTHING)
        # Of the last block: the class token, and the patches' mean.
        gaps = ((features - of_teacher) / self.head.spread)[:, : 2 * self.trunk.width]
        losses += IMITATION_WEIGHT * given * tf.reduce_mean(tf.square(gaps), 1)
        # The optimizer sums the replicas' gradients.
        return replicas.mean(losses, sample_weight) / replicas.count()
