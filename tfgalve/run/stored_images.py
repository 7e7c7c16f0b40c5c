"""The reviewed images and outliers that a run keeps for `fit --from`, at the run's image size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfgalve.atomic import write_arrays
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.clues import is_file
from tfgalve.run.folder import Run

REVIEWED_FILE = "reviewed.npz"
OUTLIERS_FILE = "strangers.npz"
COLUMN_PREFIX = "column."


def write_images(path: Path, images: Labelled | None) -> None:
    if not images:
        return
    origins = [Path(str(x)).absolute() if is_file(x) else x for x in images.origins]
    columns = {COLUMN_PREFIX + name: values.astype(str) for name, values in images.columns.items()}
    arrays = {"pixels": images.images, "labels": images.labels, "origins": np.array(origins, str)}
    write_arrays(path, arrays | columns)


def read_images(run: Run, file_name: str, count: int) -> Labelled | None:
    """Return the `count` images that the run's record says are in `file_name`."""
    return run.read_arrays(file_name, _build_images) if count else None


def _build_images(arrays: Mapping[str, np.ndarray]) -> Labelled:
    columns = {
        name.removeprefix(COLUMN_PREFIX): values
        for name, values in arrays.items()
        if name.startswith(COLUMN_PREFIX)
    }
    labels, origins = arrays["labels"], arrays["origins"].astype(object)
    return Labelled(arrays["pixels"], np.arange(len(labels)), labels, origins, columns=columns)
