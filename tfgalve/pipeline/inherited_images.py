"""The reviewed images and outliers of a fit: those that are given, and those of its parent run."""

from typing import Any

import numpy as np

from tfgalve.data.history import NO_CLASS, History
from tfgalve.data.labelled import Dataset, Labelled, Shape
from tfgalve.data.reviewed import join_without_repeats
from tfgalve.data.sources.reading import read_stranger_splits
from tfgalve.data.strangers import strangers_to_train_on
from tfgalve.errors import BadInput
from tfgalve.run import migrations
from tfgalve.run.folder import Run
from tfgalve.run.stored_images import OUTLIERS_FILE, REVIEWED_FILE, read_images

NO_OUTLIERS = "none"


def collect_outliers(
    data: Any, parent: Run | None, history: History, shape: Shape, bit_depth: int, seed: int
) -> Labelled | None:
    """Return the outliers to train on. `data` is the argument `strangers`; "none" drops all."""
    if isinstance(data, str) and data == NO_OUTLIERS:
        return None
    given = {} if data is None else read_stranger_splits(data, shape, bit_depth)
    inherited = None
    if parent and not migrations.has_stored_images(parent.record):
        _require_outliers_again(parent, given)
    elif parent and (stored := read_images(parent, OUTLIERS_FILE, parent.record.strangers)):
        labelled_fingerprints = history.known.fingerprints[history.labels != NO_CLASS]
        inherited = stored[~np.isin(stored.fingerprints, labelled_fingerprints)]
    if data is None and not inherited:
        return None
    held_out = history.known_in("tune", "certify", "test")
    return strangers_to_train_on(given, inherited, held_out, seed)


def collect_reviewed(
    given: Labelled | None, parent: Run | None, dataset: Dataset
) -> Labelled | None:
    """Return the `given` reviewed images, and the parent's other ones."""
    if parent is None:
        return given
    if not migrations.has_stored_images(parent.record):
        return migrations.recover_reviewed(parent, given, dataset)
    return join_without_repeats([given, read_images(parent, REVIEWED_FILE, parent.record.reviewed)])


def _require_outliers_again(parent: Run, given: dict[str, Labelled]) -> None:
    """Raise `BadInput` unless `given` has at least half of the outliers of `parent`."""
    if migrations.count_given_outliers(parent, given) < parent.record.strangers / 2:
        raise BadInput(
            f"{parent.folder} was trained on {parent.record.strangers:,} strangers, and the "
            "tfgalve that wrote it kept no copy. Give them once more with --strangers, beside any "
            f"new ones, or drop them with --strangers {NO_OUTLIERS}."
        )
