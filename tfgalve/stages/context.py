"""What every stage works from."""

from dataclasses import dataclass, replace
from functools import cached_property

import keras
import numpy as np

from tfgalve.data.batches import to_inputs
from tfgalve.data.labelled import Labelled
from tfgalve.gan.wgan import adversarial_adam
from tfgalve.run.folder import Run
from tfgalve.stages.recipes import Recipe
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Space
from tfgalve.stages.warm_start import WarmStart, carry_over
from tfgalve.training.loop import Trainer
from tfgalve.training.seeding import generator_for, initialize
from tfgalve.training.time_budget import Length

WATCHED_IMAGES = 256


@dataclass(frozen=True)
class StageContext:
    """It holds neither the certify split nor the test split, so no stage can look at them.

    `train` and `tune` hold pixels or features, as `space` says. `earlier` is the run to start from.
    """

    train: Labelled
    tune: Labelled
    classes: int
    space: Space
    settings: Settings
    recipe: Recipe
    trainer: Trainer
    earlier: Run | None = None

    def rng(self, purpose: str) -> np.random.Generator:
        return generator_for(self.settings.seed, purpose)

    def seeded[Model: keras.Model](self, name: str, model: Model) -> Model:
        """This new model, with initial weights that follow from the run's seed."""
        initialize(model, self.rng(f"{name}: weights"))
        return model

    @cached_property
    def warm(self) -> WarmStart:
        if self.earlier is None:
            return WarmStart()
        return WarmStart.of(self.earlier, self.settings, self.train, self.tune, self.classes)

    def warmed[Model: keras.Model](self, stage: str, model: Model) -> Model:
        """This model, with the weights that the earlier run has for this stage, if any."""
        if stage in self.warm.models:
            carry_over(self.warm.models[stage], model)
        return model

    def allot(self, stage: str, usual_steps: int) -> Length:
        if stage not in self.warm.models:
            return self.trainer.time_budget.allot(stage, usual_steps)
        steps = usual_steps if self.settings.minutes else self.warm.steps(stage, usual_steps)
        return replace(self.trainer.time_budget.allot(stage, steps), rate=self.warm.rate)

    @property
    def watched(self) -> np.ndarray:
        """A few tune images, for TensorBoard."""
        return to_inputs(self.tune[:WATCHED_IMAGES].images)

    def inputs(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return to_inputs(self.space.jitter(self.train[rows].images, rng))

    def random_inputs(self, rng: np.random.Generator) -> np.ndarray:
        return self.inputs(rng.integers(len(self.train), size=self.recipe.gan_batch), rng)

    def gan_optimizers(self) -> tuple[keras.Optimizer, keras.Optimizer]:
        return adversarial_adam(self.recipe.gan_rate), adversarial_adam(self.recipe.gan_rate)
