"""Train the looks at photos, in order, and keep the fine-tuned one only if it helps."""

import logging
import math
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from tfgalve.classifiers.photos.cascade import Cascade
from tfgalve.classifiers.photos.look import Look
from tfgalve.data.labelled import Labelled, rows_evenly_by_class
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.run.folder import Run
from tfgalve.selection.binomial import Budget
from tfgalve.stages.embedding import Embedder
from tfgalve.stages.photos.closeness import fit_closeness
from tfgalve.stages.photos.doubt import SHARES, Joined, Opinion, joined, worthwhile_share
from tfgalve.stages.photos.fine_tuning import STAGE, fine_tune, symmetries_kept, usual_steps
from tfgalve.stages.photos.ridge import fit_head, standardising
from tfgalve.stages.pooling import log_losses
from tfgalve.stages.settings import Settings
from tfgalve.stages.warm_start import WarmStart, carry_over
from tfgalve.training.checkpoints import Diverged
from tfgalve.training.loop import Trainer
from tfgalve.training.time_budget import LONGEST, Length

CACHE = "features"
# With --minutes, the heads learn from so many images for each, and at least from the second.
# Fine-tuning learns them all, and makes better use of the time than further features would.
FOR_HEADS_ALONE, BESIDE_FINE_TUNING = (600, 3000), (200, 2000)
# So many of each class come first. The rest keep the mix of classes, which the heads must know.
EARLY_IN_EACH_CLASS = 40
# With less time or fewer images fine-tuning loses, and with fewer errors no gain could be seen.
FEWEST_MINUTES, FEWEST_TO_FINE_TUNE, FEWEST_ERRORS = 3, 200, 0.01
# Of the log loss, what fine-tuning must save, since it leaves fewer scores to order policies by.
LEAST_GAIN = 0.03
# Of the training images, so many teach the head that tries the symmetries.
QUICK_IMAGES = 600
# The gate, the export and the report take about as long as so many traces of the first look.
TRACES_LEFT = 140
# In first looks: a second look; and the strangers, the heat maps and the export's check.
SECOND_LOOK_COST, OTHER_PASSES = 4, 2500

log = logging.getLogger(__name__)


class Looks(NamedTuple):
    """`taught` is what the heads have learnt, tune first, and `summaries` are the first look's.

    `logits` and `closeness` are out of fold: for all those images, or after fine-tuning for tune.
    """

    cascade: Cascade
    taught: Labelled
    summaries: Labelled
    logits: np.ndarray
    closeness: np.ndarray


@dataclass(frozen=True)
class LookTraining:
    """`trunks` are frozen: that of the first look, and any larger one, which fine-tuning needs.

    certifying: how many groups the certify split has.
    held_out: how many images the finished cascade will be measured on.
    """

    trunks: list[keras.Model]
    train: Labelled
    tune: Labelled
    classes: int
    certifying: int
    held_out: int
    settings: Settings
    trainer: Trainer
    folder: Path
    earlier: Run | None

    def run(self) -> Looks:
        if self.earlier and (self.earlier.folder / CACHE).is_dir():
            shutil.copytree(self.earlier.folder / CACHE, self.folder / CACHE, dirs_exist_ok=True)
        first, *larger = (self._with_head(trunk, self.folder / CACHE) for trunk in self.trunks)
        second = larger[0] if larger else None
        frozen = self._joined(first, second, SHARES[0])
        # Workers train together, so all must decide alike.
        agreed = self.trainer.cluster.from_chief
        if second and self._may_fine_tune and agreed(self._should_fine_tune(frozen)):
            if tuned := self._fine_tuned(first, second):
                better = self._is_better(self._joined(tuned, second, SHARES[0]), frozen)
                first = tuned if agreed(better or bool(self.settings.fine_tune)) else first
        elif self._may_fine_tune and len(self.taught) < len(self.tune) + len(self.train):
            return replace(self, settings=replace(self.settings, fine_tune=False)).run()
        share = self._share(first, second)
        if second:
            log.info("The least certain %.0f%% of images get a second look.", 100 * share)
        cascade, logits = self._joined(first, second, share)
        summaries = first.features.holding(first.look.summary_of(first.features.images).numpy())
        cascade.closeness, closeness = fit_closeness(summaries, len(logits))
        return Looks(cascade, self.taught, summaries, logits, closeness)

    def _joined(self, first: Opinion, second: Opinion | None, share: float) -> Joined:
        return joined(first, second, self.taught.labels[: len(first.logits)], share)

    def _share(self, first: Opinion, second: Opinion | None) -> float:
        if self.settings.second_look is not None:
            return self.settings.second_look
        budget = Budget(self.settings.max_error, self.settings.confidence_level).for_try(1)
        labels = self.taught.labels[: len(first.logits)]
        return worthwhile_share(first, second, labels, budget, self.certifying)

    @cached_property
    def taught(self) -> Labelled:
        """The heads learn the tune split too, since their scores are out of fold."""
        rate, fewest = BESIDE_FINE_TUNING if self._may_fine_tune else FOR_HEADS_ALONE
        minutes = self.settings.minutes
        return self.tune + self._ordered[: max(round(rate * minutes), fewest) if minutes else None]

    @cached_property
    def _ordered(self) -> Labelled:
        """The train split, such that its first images have some of every class."""
        rows = np.arange(len(self.train))
        even = rows_evenly_by_class(self.train.labels, EARLY_IN_EACH_CLASS * self.classes)
        return self.train[np.append(even, np.setdiff1d(rows, even))]

    def _with_head(self, trunk: keras.Model, cache: Path | None, new: int | None = None) -> Opinion:
        features = Embedder(trunk, cache)(self.taught, "train and tune")
        head, logits = fit_head(features, self.classes, new)
        return Opinion(Look(trunk, head), logits, features)

    @cached_property
    def _may_fine_tune(self) -> bool:
        settings = self.settings
        if len(self.trunks) == 1 or settings.fine_tune is False:
            return False
        lost_before = self.earlier and STAGE in self.earlier.record.full_length
        return bool(settings.fine_tune or self._warm.models) or (
            not (lost_before and self._warm.share < 1)
            and (settings.minutes or math.inf) >= FEWEST_MINUTES
            and len(self.train) >= FEWEST_TO_FINE_TUNE
        )

    def _should_fine_tune(self, frozen: Joined) -> bool:
        errors = np.mean(frozen.logits.argmax(1) != self.taught.labels)
        return bool(self.settings.fine_tune or self._warm.models or errors >= FEWEST_ERRORS)

    @cached_property
    def _warm(self) -> WarmStart:
        earlier, frozen = self.earlier, self.trunks[0]
        if not (earlier and isinstance(earlier.networks.trunk, Cascade)):
            return WarmStart()
        trunk = earlier.networks.trunk.first.trunk
        same = str(self.settings.classifier) == earlier.record.settings["classifier"]
        fits = same and trunk.grid == frozen.grid
        changed = fits and not np.array_equal(trunk.weights[-1], frozen.weights[-1])
        models = {STAGE: trunk if changed else None}
        return WarmStart.from_models(earlier, models, self.train, self.classes)

    def _fine_tuned(self, first: Opinion, second: Opinion) -> Opinion | None:
        """It learns under a linear head. A head like the frozen looks' then ranks better."""
        trunk, features = first.look.trunk, first.features
        quick, _ = fit_head(features[len(self.tune) :][:QUICK_IMAGES], self.classes)
        symmetries = symmetries_kept(Look(trunk, quick), self.tune)
        log.info("Fine-tuning%s.", f", also on images {' or '.join(symmetries)}" * bool(symmetries))
        copy = trunk.from_config(trunk.get_config())  # The frozen look keeps its trunk.
        look = Look(copy, standardising(features.images, self.classes))
        carry_over(self._warm.models.get(STAGE, trunk), look.trunk)
        # A better first look needs the second less often.
        length = self._length(look, self._share(first, second) / 2)
        train, teacher = self._ordered, second.features[len(self.tune) :]
        try:
            fine_tune(look, train, teacher, self.tune, [*symmetries.values()], self.trainer, length)
        except Diverged as error:
            log.warning("%s The trunk stays frozen.", error)
            return None
        return self._with_head(look.trunk, self.trainer.checkpoints, len(self.tune))

    def _length(self, look: Look, share: float) -> Length:
        """About this share of the held-out images will get a second look."""
        settings, steps = self.settings, usual_steps(self.train)
        length = Length(settings.steps or steps)
        if settings.minutes:
            tracing, running = Batched(look).costs(self.train[:SMALL_BATCH].images)
            held_out = self.held_out * (1 + share * SECOND_LOOK_COST)
            passes = len(self.taught) + held_out + OTHER_PASSES
            left = TRACES_LEFT * tracing + passes * running / SMALL_BATCH
            length = Length(LONGEST * steps, self.trainer.time_budget.deadline - left)
        if self._warm.models and not settings.steps:
            length = replace(length, steps=self._warm.steps(STAGE, steps), rate=self._warm.rate)
        return length

    def _is_better(self, tuned: Joined, frozen: Joined) -> bool:
        labels = self.tune.labels
        both = tuned.logits, frozen.logits[: len(labels)]
        after, before = (log_losses(logits, labels).mean() for logits in both)
        errors = [int(np.sum(logits.argmax(1) != labels)) for logits in both]
        better = bool(after < (1 - LEAST_GAIN) * before)
        log.info(
            "On %d tune images, the fine-tuned trunk makes %d errors and the frozen one %d, "
            "with log losses of %.3f and %.3f.",
            *(len(labels), *errors, after, before),
        )
        return better
