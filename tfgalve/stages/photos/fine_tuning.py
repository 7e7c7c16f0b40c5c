"""Fine-tune the first look's trunk, under a linear head and after the second look."""

import logging
from collections.abc import Sequence

import numpy as np

from tfgalve.adam import LayerwiseAdam
from tfgalve.classifiers.photos.look import Look
from tfgalve.classifiers.photos.student import Student
from tfgalve.classifiers.precision import use_mixed_precision
from tfgalve.data.batches import Epochs
from tfgalve.data.labelled import Labelled
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.stages.photos.augmentation import Symmetry, augmented, possible_symmetries
from tfgalve.stages.pooling import log_losses
from tfgalve.training.loop import Trainer
from tfgalve.training.tensorboard import StageLog
from tfgalve.training.time_budget import Length

STAGE = "fine-tuning"
BATCH_SIZE = 32
USUAL_EPOCHS, MOST_USUAL_STEPS = 10, 1500
LEARNING_RATE = 1e-4
# Each block learns this much slower than the next, and the head this much faster than the last.
DECAY, HEAD_RATE = 0.85, 2.0
# The root mean square of a kernel that learns at the full rate. Folding has changed each one's.
USUAL_KERNEL = 0.03
# A symmetry may raise the frozen look's log loss by this factor, and by this much.
SYMMETRY_FACTOR, SYMMETRY_SLACK = 1.2, 0.05
TRIED_IMAGES = 200

log = logging.getLogger(__name__)


def usual_steps(train: Labelled) -> int:
    return min(USUAL_EPOCHS * max(len(train) // BATCH_SIZE, 1), MOST_USUAL_STEPS)


def symmetries_kept(frozen: Look, tune: Labelled) -> dict[str, Symmetry]:
    """Those under which a frozen look still knows the classes: not for arrows, or for digits.

    It must not have learnt these images, or it would know them again any way up.
    """
    tried, look = tune[:TRIED_IMAGES], Batched(frozen, size=SMALL_BATCH)

    def loss(symmetry: Symmetry) -> float:
        return log_losses(look(symmetry(tried.images)), tried.labels).mean()

    most = SYMMETRY_FACTOR * loss(np.asarray) + SYMMETRY_SLACK
    return {name: x for name, x in possible_symmetries(tune.shape).items() if loss(x) <= most}


def fine_tune(
    look: Look,
    train: Labelled,
    teacher: Labelled,
    tune: Labelled,
    symmetries: Sequence[Symmetry],
    trainer: Trainer,
    length: Length,
) -> None:
    """`teacher` holds the second look's features of the first so many `train` images."""
    order = Epochs(len(train), BATCH_SIZE, trainer.seed)
    logits = Batched(look, size=SMALL_BATCH)

    def make_batch(step: int, rng: np.random.Generator) -> tuple:
        rows = order.rows(step)
        images = augmented(train[rows].images, look.trunk.size, symmetries, rng)
        given = (rows < len(teacher)).astype(np.float32)
        return images, (train.labels[rows], teacher[rows % len(teacher)].images, given)

    def watch(log: StageLog) -> None:
        watched = tune[:TRIED_IMAGES]
        log.scalars({"tune_accuracy": np.mean(logits(watched.images).argmax(1) == watched.labels)})

    optimizer = LayerwiseAdam(LEARNING_RATE, beta_2=0.99, epsilon=1e-8, rates=_rates(look))
    student = Student(look.trunk, look.head)
    trainer.train(STAGE, student, [optimizer], make_batch, length, watch, use_mixed_precision)


def _rates(look: Look) -> list[float]:
    rates: dict[int, float] = {}
    for from_last, block in enumerate(reversed(look.trunk.blocks)):
        rates |= {id(bias): DECAY**from_last for bias in block.biases}
        for kernel in block.kernels:
            size = np.sqrt(np.square(kernel.numpy()).mean()) / USUAL_KERNEL
            rates[id(kernel)] = DECAY**from_last * size
    return [float(rates.get(id(weight), HEAD_RATE)) for weight in look.trainable_weights]
