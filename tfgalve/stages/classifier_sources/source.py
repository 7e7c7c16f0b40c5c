"""Where a run's classifier comes from, as far as the stages need to know."""

import logging

import keras
import numpy as np

from tfgalve.classifiers import Classifier
from tfgalve.data.labelled import Labelled, Shape
from tfgalve.data.sources.reading import LARGEST_SIDE, within

log = logging.getLogger(__name__)


class ClassifierSource:
    """`name` is for the run's record, and `shape` is what the images are brought to."""

    name: str
    shape: Shape
    # Of the networks that are trained on pixels.
    architecture = "bnn"
    # If so, `trunks` are what its looks are trained from.
    is_pretrained = False
    trunks: list[keras.Model]
    # With a trunk, every stage works on its features.
    trunk: keras.Model | None = None

    def prepare(self, tune: Labelled, class_names: list[str]) -> None:
        """Do what takes time: a download, or trying a model out. `inspect` leaves it undone."""

    def frozen_classifier(self, inputs: Shape) -> Classifier | None:
        """A classifier of such pixels or features that needs no training, if there is one."""
        return None

    @property
    def weights(self) -> list[np.ndarray]:
        """Those that it brings along. A resumed run must bring the same."""
        return []


class FromScratch(ClassifierSource):
    def __init__(self, architecture: str, usual: Shape) -> None:
        self.name = self.architecture = architecture
        self.shape = within(usual, LARGEST_SIDE)
        if max(usual[:2]) > LARGEST_SIDE:
            log.info("Images are scaled down to %d pixels on their longer side.", LARGEST_SIDE)
