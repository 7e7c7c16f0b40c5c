"""Train the classifier, and the stronger encoder that GWIN consults."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np

from tfgalve.adam import FusedAdam
from tfgalve.classifiers import Classifier, build_classifier
from tfgalve.classifiers.muon import Muon
from tfgalve.classifiers.precision import use_mixed_precision
from tfgalve.data.batches import Epochs, to_inputs
from tfgalve.decision.batched import Batched
from tfgalve.stages.context import StageContext
from tfgalve.stages.recipes import Schedule
from tfgalve.stages.spaces import Architecture, Augmentation
from tfgalve.stages.warm_start import rebuilt
from tfgalve.training.tensorboard import StageLog

BATCH_SIZE = 128
FEWEST_USUAL_STEPS = 600
ENCODER_SCHEDULE = Schedule("muon", epochs=35)
OPTIMIZERS: dict[str, Callable[[], keras.Optimizer]] = {
    "muon": Muon,
    "adam": partial(FusedAdam, 1e-3),
    "sgd": partial(keras.optimizers.SGD, 0.1, momentum=0.9, weight_decay=1e-3),
}
# Of its accuracy, the share that a classifier must keep on mirror images for them to be used.
MIRROR_KEEPS = 0.55


def new_classifier(context: StageContext) -> Classifier:
    return _new(context, "classifier", context.space.classifier())


def new_encoder(context: StageContext) -> Classifier:
    return _new(context, "encoder", context.space.encoder())


def train_classifier(context: StageContext, classifier: Classifier) -> None:
    schedule = context.recipe.schedule(context.space.architecture)
    _train(context, "classifier", classifier, schedule, context.space.for_classifier())


def train_encoder(context: StageContext, encoder: Classifier, *, mirror: bool) -> None:
    _train(context, "encoder", encoder, ENCODER_SCHEDULE, context.space.for_encoder(mirror=mirror))


def mirrors_well(context: StageContext, classifier: Classifier) -> bool:
    """Whether a classifier that never saw mirror images knows them: clothes yes, digits no."""
    if not context.space.holds_images:
        return False
    images, labels = context.tune.images, context.tune.labels
    answer = Batched(lambda pixels: classifier(to_inputs(pixels)), "Trying mirror images")
    plain, mirrored = (
        np.mean(answer(each).argmax(1) == labels) for each in (images, images[:, :, ::-1])
    )
    return bool(mirrored >= MIRROR_KEEPS * plain)


def _new(context: StageContext, stage: str, architecture: Architecture) -> Classifier:
    (name, sizes), shape = architecture, context.space.shape
    kl_weight = context.recipe.kl_share / len(context.train)
    if stage in context.warm.models:  # Its sizes may have followed from that run's minutes.
        built = rebuilt(context.warm.models[stage], context.classes, kl_weight)
    else:
        built = build_classifier(name, shape, context.classes, kl_weight=kl_weight, **sizes)
    return context.warmed(stage, context.seeded(stage, built))


def _train(
    context: StageContext, stage: str, model: Classifier, schedule: Schedule, augment: Augmentation
) -> None:
    order = Epochs(len(context.train), BATCH_SIZE, context.settings.seed)

    def make_batch(step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        batch = context.train[order.rows(step)]
        return to_inputs(augment(batch.images, rng)), batch.labels

    def watch(log: StageLog) -> None:
        answers = np.argmax(model(context.watched), axis=1)
        log.scalars({"tune_accuracy": np.mean(answers == context.tune.labels[: len(answers)])})

    length = context.allot(stage, max(schedule.epochs * order.steps, FEWEST_USUAL_STEPS))
    optimizers = [OPTIMIZERS[schedule.optimizer]()]
    context.trainer.train(stage, model, optimizers, make_batch, length, watch, use_mixed_precision)
