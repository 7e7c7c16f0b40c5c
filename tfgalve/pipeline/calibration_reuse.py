"""Guard `certify RUN DATA` and `fit --from` against edits to a run's earlier held-out images."""

from dataclasses import dataclass, replace

import numpy as np

from tfgalve.data.calibration_sets import CalibrationSet, match_calibration_sets
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.known import Known
from tfgalve.data.splits import Splits
from tfgalve.pipeline.fresh_labels import measure
from tfgalve.run.calibration_store import read_calibration_sets
from tfgalve.run.folder import Run
from tfgalve.run.migrations import list_unindexed_evidence


@dataclass(frozen=True)
class ReuseCheck:
    """The result of `check_reuse`.

    labels: of the images, with the earlier label wherever a disputed one was changed.
    problem: why the images cannot certify, or None.
    sets: all earlier calibration sets, for a child run to keep.
    """

    labels: np.ndarray
    problem: str | None
    sets: list[CalibrationSet]


def check_reuse(run: Run, images: Labelled, index: Known, split_names: np.ndarray) -> ReuseCheck:
    """Compare `images`, whose thumbnails are in `index`, with all that `run` was tested on."""
    sets = read_calibration_sets(run)
    if images and (unindexed := list_unindexed_evidence(run)):
        measured = measure(run.networks, {"given": images})["given"]
        sets += [CalibrationSet.recover_from_signals(each, measured, index) for each in unindexed]
    # An image that was trained or tuned on since then is no longer expected among these.
    learnt_fingerprints = run.learnt.fingerprints
    held_out_sets = [each[~np.isin(each.fingerprints, learnt_fingerprints)] for each in sets]
    manifest_index = run.history.known if run.has_history else None

    is_kept = ~np.isin(split_names, ("test", "unused"))
    is_tested = np.isin(split_names, ("certify", "test"))
    certify_count = int(np.sum(split_names == "certify"))
    labels, problem = images.labels, None
    for match in match_calibration_sets(held_out_sets, manifest_index, index):
        is_unchanged = labels == images.labels
        labels = np.where(is_tested & is_unchanged, match.restore_labels(images.labels), labels)
        problem = problem or match.describe_removed_errors(is_kept, certify_count)
    if problem:
        problem += (
            " Put the missing images back, or leave the others out too. They are those of an "
            f"earlier `tfgalve certify`, or a held-out split of {run.folder / 'splits.csv'}."
        )
    return ReuseCheck(labels, problem, sets)


def guard_splits(parent: Run, splits: Splits, data_count: int) -> tuple[Splits, ReuseCheck]:
    """Apply `check_reuse` to the first `data_count` images. Reviewed images come after those."""
    fingerprints = splits.clues.fingerprints
    rows = np.flatnonzero(~np.isin(fingerprints[:data_count], parent.learnt.fingerprints))
    index = Known(splits.clues.sketches, fingerprints)[rows]
    check = check_reuse(parent, splits.images[rows], index, splits.names[rows])
    labels = splits.images.labels.copy()
    labels[rows] = check.labels
    guarded = replace(
        splits,
        images=replace(splits.images, labels=labels),
        relabelled=splits.relabelled | (labels != splits.images.labels),
        shortfall=splits.shortfall or check.problem,
    )
    return guarded, check
