"""Everything that a user can set for `fit`."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.data.miss_limits import checked_limits, miss_limits
from tfgalve.data.preprocessing import PREPROCESSING
from tfgalve.defaults import BRIEF_MINUTES, CONFIDENCE_LEVEL, MAX_ERROR, SEED
from tfgalve.errors import BadInput
from tfgalve.selection.binomial import Budget
from tfgalve.selection.scores import SCORES
from tfgalve.stages.class_order import listed_classes

FROM_SCRATCH = ("bnn", "lenet", "resnet56")
MODEL_SUFFIXES = (".keras", ".h5", ".hdf5")
# Of --image-size. DINOv2 was trained at up to the larger.
SIZES = (56, 518)


@dataclass(frozen=True)
class Settings:
    """docs/reference.md explains each. None leaves a choice to tfgalve and the tune split."""

    max_error: float = MAX_ERROR
    confidence_level: float = CONFIDENCE_LEVEL
    per_class: bool = False
    classifier: Any = None
    held_out: str | None = None
    minutes: float | None = None
    steps: int | None = None
    seed: int = SEED
    score: str | None = None
    gate: bool | None = None
    relabel: bool | None = None
    expansion: float | None = None
    paper: bool = False
    preprocessing: str | None = None
    class_order: Any = None
    max_missed: Any = None
    image_size: int | None = None
    fine_tune: bool | None = None
    second_look: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # run.json can't hold NumPy's scalars.
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        if self.class_order is not None:
            object.__setattr__(self, "class_order", listed_classes(self.class_order))
        if self.max_missed is not None:
            object.__setattr__(self, "max_missed", checked_limits(self.max_missed))
        Budget(self.max_error, self.confidence_level)
        self._check_classifier()
        if self.score not in (None, *SCORES):
            raise BadInput(f"There is no score {self.score!r}. Choose from {tuple(SCORES)}.")
        for name in ("minutes", "steps", "expansion"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise BadInput(f"{name} must be above 0, but is {value}.")
        if self.minutes and self.steps:
            raise BadInput("minutes and steps both set the length of training. Give only one.")
        for name in ("steps", "seed", "image_size"):
            if not isinstance(value := getattr(self, name), int | None):
                raise BadInput(f"{name} must be a whole number, but is {value!r}.")
        if self.image_size is not None and not SIZES[0] <= self.image_size <= SIZES[1]:
            raise BadInput(
                f"image_size must lie between {SIZES[0]} and {SIZES[1]}, but is {self.image_size}."
            )
        if not 0 <= (self.second_look or 0) <= 1:
            raise BadInput(f"second_look must lie between 0 and 1, but is {self.second_look}.")
        if not 0 <= self.seed < 2**31:
            raise BadInput(f"The seed must lie between 0 and {2**31 - 1}, but is {self.seed}.")

    def budget(self, class_names: list[str]) -> Budget:
        limits = miss_limits(self.max_missed, class_names)
        return Budget(self.max_error, self.confidence_level, self.per_class, limits)

    @property
    def is_brief(self) -> bool:
        return (self.minutes or math.inf) < BRIEF_MINUTES

    @property
    def trains_gwin(self) -> bool:
        return not self.is_brief if self.relabel is None else self.relabel

    @property
    def brings_own_model(self) -> bool:
        if isinstance(self.classifier, str | os.PathLike):
            path = Path(self.classifier).expanduser()
            found = path.is_file() or (path / "saved_model.pb").is_file()
            return (found or path.suffix in MODEL_SUFFIXES) and self.classifier not in FROM_SCRATCH
        return self.classifier is not None

    def _check_classifier(self) -> None:
        named = self.classifier in (None, *FROM_SCRATCH)
        if not (named or self.brings_own_model or is_pretrained(self.classifier)):
            raise BadInput(
                f"There is no classifier {str(self.classifier)!r}. Give one of {FROM_SCRATCH}, "
                "hf://OWNER/NAME, a preset folder, a .keras or .h5 file, or a SavedModel folder."
            )
        if self.paper and not named:
            raise BadInput(f"--paper trains from scratch. Give one of {FROM_SCRATCH}.")
        if self.preprocessing not in (None, *PREPROCESSING):
            raise BadInput(
                f"There is no preprocessing {self.preprocessing!r}. "
                f"Choose from {tuple(PREPROCESSING)}."
            )
        if (self.preprocessing or self.class_order) and not self.brings_own_model:
            raise BadInput("preprocessing and class_order describe your own model. Pass it too.")
        if self.held_out not in (("all", "val") if self.brings_own_model else (None, "all", "val")):
            raise BadInput(
                "Images that a classifier was trained or tuned on can't certify it. Pass "
                "--held-out all if it has seen none of the data, or --held-out val if it has seen "
                "the train split but neither val nor test."
            )


def is_pretrained(classifier: Any) -> bool:
    name = str(classifier)
    return name.startswith("hf://") or (name not in FROM_SCRATCH and Path(name).is_dir())
