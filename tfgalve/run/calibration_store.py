"""calibration/: the held-out images of `certify RUN DATA` attempts, and those of the ancestors."""

from collections.abc import Iterable

import numpy as np

from tfgalve.atomic import write_arrays
from tfgalve.data.calibration_sets import CalibrationSet
from tfgalve.run.folder import Run
from tfgalve.run.migrations import back_up_unindexed_evidence
from tfgalve.run.schema import CALIBRATION_DIRECTORY


def read_calibration_sets(run: Run) -> list[CalibrationSet]:
    """Return the sets of `run`'s fit and attempts, and of its ancestors', oldest first."""
    sets = [each for member in (*run.ancestors[::-1], run) for each in _read_own_sets(member)]
    return [*{each.compute_digest(): each for each in sets}.values()]


def write_calibration_sets(run: Run, sets: Iterable[CalibrationSet]) -> None:
    """Add those that `run` does not have yet."""
    back_up_unindexed_evidence(run)
    directory = run.folder / CALIBRATION_DIRECTORY
    for each in sets:
        digest = each.compute_digest()
        if not any(directory.glob(f"[0-9]*-{digest}.npz")):
            directory.mkdir(exist_ok=True)
            number = len(run.list_calibration_files()) + 1
            write_arrays(directory / f"{number:04}-{digest}.npz", each.to_arrays())


def _read_own_sets(run: Run) -> list[CalibrationSet]:
    sets = []
    if run.has_history:
        fitted, empty_index = run.as_fitted, run.history.known[np.arange(0)]
        sets = [
            CalibrationSet.from_evidence(evidence, run.history.fingerprints_of(name), empty_index)
            for name, evidence in (("certify", fitted.certify), ("test", fitted.test))
            if evidence is not None
        ]
    stored = (
        run.read_arrays(name, CalibrationSet.from_arrays) for name in run.list_calibration_files()
    )
    return [*sets, *stored]
