"""TensorBoard logs: one run a stage."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import summary_v2 as hparams

from tfgalve.data.batches import to_pixels

GRID_COLUMNS = 16


class StageLog:
    """Writes at `step`, which the training loop moves on."""

    def __init__(self, folder: Path) -> None:
        self.writer = tf.summary.create_file_writer(str(folder))
        self.name = folder.name
        self.step = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.close()

    def hyperparameters(self, values: dict[str, Any]) -> None:
        with self.writer.as_default():
            given = {name: value for name, value in values.items() if value is not None}
            hparams.hparams(given, trial_id=self.name)

    def scalars(self, values: dict[str, float]) -> None:
        with self.writer.as_default(self.step):
            for name, value in values.items():
                tf.summary.scalar(name, value)

    def histogram(self, name: str, values: tf.Tensor) -> None:
        with self.writer.as_default(self.step):
            tf.summary.histogram(name, values)

    def images(self, name: str, *rows: tf.Tensor) -> None:
        """A grid of images in [-1, 1], with one row for each batch. Features have none."""
        if len(rows[0].shape) != 4:
            return
        columns = min(GRID_COLUMNS, *map(len, rows))
        grid = np.concatenate([np.concatenate(row[:columns], axis=1) for row in rows])
        with self.writer.as_default(self.step):
            tf.summary.image(name, to_pixels(grid[None]))
