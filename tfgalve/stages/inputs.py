"""What the stages work on: the splits' pixels, or a trunk's features of them."""

import logging
import math
from dataclasses import dataclass, replace

import keras
import numpy as np

from tfgalve.classifiers import Classifier
from tfgalve.classifiers.photos.cascade import packed
from tfgalve.data.batches import to_inputs, to_pixels
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.linking import count_of
from tfgalve.data.splits import Splits
from tfgalve.galve.strangers import (
    DISTORTED,
    EMPTY,
    PROBES,
    drawn_from,
    make_strangers,
    unclustered,
)
from tfgalve.run.folder import Run
from tfgalve.stages.classifier_sources import ClassifierSource
from tfgalve.stages.embedding import Embedder
from tfgalve.stages.photos.looks import LookTraining
from tfgalve.stages.recipes import recipe_for
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Features, Pixels, Space
from tfgalve.training.loop import Trainer

MADE_UP = ((EMPTY, 180), (DISTORTED, 240), (PROBES, 120))
# An export traces and copies the trunk several times, and is then checked on the sample images.
TRACES_TO_EXPORT, IMAGES_TO_EXPORT = 10, 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """`frozen` is the classifier, if it needs no more training.

    `out_of_fold` stands in for the tune split where that has been learnt, and starts with its rows.
    `train_images` has the pixels behind `train`, where that is only a part of its split.
    """

    space: Space
    train: Labelled
    held_out: dict[str, Labelled]
    strangers: np.ndarray | None
    frozen: Classifier | None
    trunk: keras.Model | None = None
    out_of_fold: Labelled | None = None
    train_images: Labelled | None = None


def prepare_inputs(
    splits: Splits,
    classes: int,
    strangers: np.ndarray | None,
    source: ClassifierSource,
    settings: Settings,
    trainer: Trainer,
    earlier: Run | None,
) -> Inputs:
    if source.is_pretrained:
        looks = LookTraining(
            trunks=source.trunks,
            train=splits.train,
            tune=splits.tune,
            classes=classes,
            certifying=count_of(splits.certify.group_numbers),
            held_out=sum(map(len, splits.held_out.values())),
            settings=settings,
            trainer=trainer,
            folder=trainer.logs.parent,
            earlier=earlier,
        )
        return _from_cascade(looks, splits, strangers)
    if source.trunk:
        inputs = _embedded(source.trunk, source.trunk, splits, strangers, trainer)
        train = Embedder(source.trunk, trainer.checkpoints)(splits.train, "train")
        return replace(inputs, train=train, frozen=source.frozen_classifier(inputs.space.shape))
    space = Pixels.of(splits.tune, recipe_for(settings), source.architecture, settings.minutes)
    frozen = source.frozen_classifier(space.shape)
    return Inputs(space, splits.train, splits.held_out, strangers, frozen)


def _from_cascade(training: LookTraining, splits: Splits, strangers: np.ndarray | None) -> Inputs:
    cascade, taught, summaries, logits, closeness = training.run()
    tune = len(splits.tune)
    # The gate sees no verdicts, so what it learns from can do without the second look.
    first = cascade.first_alone()
    inputs = _embedded(cascade, first, splits, strangers, training.trainer, cascade.verdicts)
    learnt, features = taught[tune:], summaries[tune:].images
    if training.settings.trains_gwin:  # It learns the train split, so those scores would flatter.
        train, scored = Embedder(first)(learnt, "train"), taught[:tune]
    else:
        blank = np.zeros((len(learnt), cascade.verdicts), np.float32)
        train, scored = learnt.holding(np.hstack([features, blank])), taught[: len(logits)]
    # So does the gate, which therefore sees the tune split's features over and over.
    unlearnt = np.resize(summaries[:tune].images, (len(scored), features.shape[1]))
    out_of_fold = packed(unlearnt, closeness[: len(scored)], logits[: len(scored)])
    return replace(
        inputs,
        train=train,
        frozen=cascade.classifier(),
        out_of_fold=scored.holding(out_of_fold.numpy()),
        train_images=learnt,
    )


def _embedded(
    trunk: keras.Model,
    for_training: keras.Model,
    splits: Splits,
    strangers: np.ndarray | None,
    trainer: Trainer,
    verdicts: int = 0,
) -> Inputs:
    """The train split is left as it is."""
    train, served = splits.train, Embedder(trunk, trainer.checkpoints)
    embed = served if for_training is trunk else Embedder(for_training, trainer.checkpoints)
    if trainer.time_budget.minutes:
        tracing, running = served.batched.costs(train[:16].images)
        seconds = TRACES_TO_EXPORT * tracing + running * math.ceil(IMAGES_TO_EXPORT / 16)
        trainer.time_budget.deadline -= seconds
    log.info("Making up strangers for the gate.")
    rng = np.random.default_rng(trainer.seed)
    empty, distorted, probes = (
        embed.pixels(to_pixels(make_strangers(to_inputs(train[:count].images), kinds, rng)).numpy())
        for kinds, count in MADE_UP
    )
    kinds = unclustered, unclustered, drawn_from(distorted), drawn_from(empty)
    return Inputs(
        Features(probes.shape[1:], kinds, [drawn_from(probes)], verdicts),
        train,
        {name: served(part, name) for name, part in splits.held_out.items()},
        None if strangers is None else embed.pixels(strangers),
        frozen=None,
        trunk=trunk,
    )
