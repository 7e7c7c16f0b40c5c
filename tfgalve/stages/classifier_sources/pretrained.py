"""A pretrained trunk, for the looks at photos to be trained on."""

import logging
import math
from pathlib import Path

import keras
import numpy as np

from tfgalve.classifiers.photos import dinov2
from tfgalve.classifiers.pretrained import DINO_SIDE, USUAL_SIDE, frozen_trunk, load_backbone
from tfgalve.data.labelled import Labelled, Shape
from tfgalve.data.sources.reading import within
from tfgalve.errors import BadInput
from tfgalve.stages.classifier_sources.source import ClassifierSource
from tfgalve.stages.settings import MODEL_SUFFIXES, Settings

DINO_PATCH = 14
# The first look's side, as a share of the second's.
FIRST_SIDE = 0.5

log = logging.getLogger(__name__)


class Pretrained(ClassifierSource):
    """`trunks` has that of the first look, and for DINOv2 a larger one too."""

    is_pretrained = True

    def __init__(self, preset: str, usual: Shape, settings: Settings) -> None:
        config = Path(preset) / "config.json"
        if config.parent.is_dir() and not config.exists():
            _refuse(config.parent)
        self.name, self.settings = preset, settings
        # The shape must be known without a download.
        named = config.read_text(errors="replace") if config.exists() else preset
        is_dino = "dinov2" in named.lower()
        self.side = settings.image_size or (DINO_SIDE if is_dino else USUAL_SIDE)
        if is_dino:
            sides = [DINO_PATCH * patches for patches in grid_for(usual, self.side / DINO_PATCH)]
            self.shape = (
                within(usual, max(usual)) if _fits(usual, self.side) else (*sides, usual[2])
            )
        elif max(usual[:2]) <= self.side:
            self.shape = within(usual, self.side)
        else:
            self.shape = (self.side, self.side, usual[2])

    def prepare(self, tune: Labelled, class_names: list[str]) -> None:
        self.trunks = self.load_backbones()

    def load_backbones(self) -> list[keras.Model]:
        """Return the frozen backbone of each cascade stage, in ascending resolution."""
        log.info("Using the pretrained trunk %s.", self.name)
        backbone, pixels = load_backbone(self.name, self.settings.image_size)
        if dinov2.is_convertible(backbone):
            sides = np.array([FIRST_SIDE, 1]) * self.side / backbone.patch_size
            return [dinov2.converted(backbone, grid_for(self.shape, x)) for x in sides]
        if self.settings.fine_tune or self.settings.second_look:
            raise BadInput(
                f"{self.name} stays frozen, and takes one look. Leave out --fine-tune and "
                "--second-look, or use DINOv2 (small, base or large, without registers)."
            )
        return [frozen_trunk(backbone, pixels)]

    @property
    def weights(self) -> list[np.ndarray]:
        return self.trunks[0].get_weights()


def grid_for(shape: Shape, side: float) -> tuple[int, int]:
    """About as many patches as a square of this side has, in the images' own proportions."""
    short = max(round(side * math.sqrt(min(shape[:2]) / max(shape[:2]))), 1)
    long = max(round(side**2 / short), short)
    return (short, long) if shape[0] <= shape[1] else (long, short)


def _fits(shape: Shape, side: int) -> bool:
    """Whether it is no larger than `grid_for` could make it, and so is best kept as it is."""
    return shape[0] * shape[1] <= side**2 + DINO_PATCH * min(shape[:2]) / 2


def _refuse(folder: Path) -> None:
    """People name the folder that a download made, or the one that holds numbered versions."""
    inside = [
        str(path)
        for path in sorted(folder.iterdir())
        if path.suffix in MODEL_SUFFIXES or (path / "saved_model.pb").exists()
    ]
    raise BadInput(
        f"{folder} holds neither a SavedModel's saved_model.pb nor a preset's config.json. "
        f"Pass the model itself{': ' + ' or '.join(inside[:3]) if inside else ''}."
    )
