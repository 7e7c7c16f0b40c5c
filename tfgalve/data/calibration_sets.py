"""Detect edits to held-out images that were made after a model's predictions on them were known.

Users re-examine the labels that a model disputes. Correcting or removing only those images lowers
its error count, and keeps every wrong label that it agrees with.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy import spatial, stats

from tfgalve.data.labelled import hashes
from tfgalve.data.relatives.copies import KEYS_ONLY, Copies
from tfgalve.data.relatives.known import Known
from tfgalve.selection.binomial import REFUTATION_LEVEL
from tfgalve.selection.policy import Evidence

# Independent data has some near-duplicates of earlier images, mostly of easy ones. Below this
# fraction of the images that certify, near-duplicates alone do not indicate reuse.
MIN_NEAR_DUPLICATE_FRACTION = 0.1
IDENTIFYING_SIGNALS = ("margin", "prominence", "entropy", "confidence")
SIGNAL_TOLERANCE = 1e-4


@dataclass(frozen=True)
class CalibrationSet:
    """The images of one certify or test split, with a model's predictions on them.

    predictions: `[N, 2]`, the label of each stage, or -1 where a stage is absent.
    index: thumbnails of the images that the run's split manifest lacks, in any order.
    """

    fingerprints: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray
    index: Known

    @classmethod
    def from_evidence(cls, evidence: Evidence, fingerprints: np.ndarray, index: Known) -> Self:
        stages = [evidence.signals["first_label"], evidence.signals["second_label"]]
        return cls(fingerprints, evidence.labels, np.stack(stages, axis=1), index)

    @classmethod
    def recover_from_signals(cls, stored: Evidence, measured: Evidence, images: Known) -> Self:
        """Identify the rows of `stored`, which has no fingerprints, among `images`.

        `measured` holds the same networks' signals on `images`. Rows of `stored` whose signals
        are too close to another row's to identify an image are left out.
        """
        stored_points, measured_points = (
            np.stack([each.signals[name] for name in IDENTIFYING_SIGNALS], axis=1)
            for each in (stored, measured)
        )
        spacing = spatial.KDTree(stored_points).query(stored_points, k=2, p=np.inf)[0][:, 1]
        distances, nearest = spatial.KDTree(measured_points).query(stored_points, p=np.inf)
        is_identifiable = spacing > 10 * SIGNAL_TOLERANCE
        is_found = is_identifiable & (distances <= SIGNAL_TOLERANCE)
        placeholders = hashes(point.tobytes() for point in stored_points)
        fingerprints = np.where(is_found, images.fingerprints[nearest], placeholders)
        recovered = cls.from_evidence(stored, fingerprints, images[nearest[is_found]])
        return recovered[is_identifiable]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        columns = (arrays[f"set.{name}"] for name in ("fingerprints", "labels", "predictions"))
        fingerprints, labels, predictions = columns
        return cls(fingerprints, labels, predictions, Known.from_arrays(arrays))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.index.as_arrays() | {
            "set.fingerprints": self.fingerprints,
            "set.labels": self.labels,
            "set.predictions": self.predictions,
        }

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            fingerprints=self.fingerprints[rows],
            labels=self.labels[rows],
            predictions=self.predictions[rows],
        )

    def compute_digest(self) -> str:
        content = self.fingerprints.tobytes() + self.labels.tobytes() + self.predictions.tobytes()
        return f"{hashes([content])[0]:016x}"


@dataclass(frozen=True)
class CalibrationMatch:
    """How some new images correspond to one `CalibrationSet`.

    stored_keys, new_keys: equal for a stored image and the new images that stand for it.
    is_exact: whether each new image has the pixels of a stored one.
    """

    stored: CalibrationSet
    stored_keys: np.ndarray
    new_keys: np.ndarray
    is_exact: np.ndarray

    def restore_labels(self, labels: np.ndarray) -> np.ndarray:
        """Undo each change of a label to a prediction. Other changes can only add errors."""
        stored, restored = self.stored, labels.copy()
        keys = self.stored_keys.tolist()
        stored_pairs = set(zip(keys, stored.labels.tolist(), strict=True))
        disputed_labels = {
            (key, prediction): label
            for key, label, predictions in zip(
                keys, stored.labels.tolist(), stored.predictions.tolist(), strict=True
            )
            for prediction in predictions
            if (key, prediction) not in stored_pairs
        }
        for row, pair in enumerate(zip(self.new_keys.tolist(), labels.tolist(), strict=True)):
            restored[row] = disputed_labels.get(pair, labels[row])
        return restored

    def describe_removed_errors(self, is_kept: np.ndarray, certify_count: int) -> str | None:
        """Describe the bias, if the new images in `is_kept` lack more errors than chance explains.

        `certify_count` is the number of new images that will certify.
        """
        is_reused = is_kept & np.isin(self.new_keys, self.stored_keys)
        if (
            not (is_reused & self.is_exact).any()
            and is_reused.sum() < MIN_NEAR_DUPLICATE_FRACTION * certify_count
        ):
            return None
        distinct = np.unique(self.stored.fingerprints, return_index=True)[1]
        is_missing = ~np.isin(self.stored_keys, self.new_keys[is_kept])[distinct]
        is_error = (self.stored.predictions[:, 0] != self.stored.labels)[distinct]
        missing_count, missing_errors = is_missing.sum(), np.sum(is_missing & is_error)
        if not missing_errors:
            return None
        p_value = stats.hypergeom.sf(
            missing_errors - 1, len(distinct), is_error.sum(), missing_count
        )
        if p_value > REFUTATION_LEVEL:
            return None
        return (
            f"The data has {len(distinct) - missing_count:,} of the {len(distinct):,} images that "
            f"an earlier try was tested on. The classifier got {missing_errors:,} of the missing "
            f"{missing_count:,} wrong, against {is_error.mean():.0%} of all, so the certificate "
            "would be flattered."
        )


def match_calibration_sets(
    sets: Sequence[CalibrationSet], manifest_index: Known | None, images: Known
) -> list[CalibrationMatch]:
    """Match `images` to each set: by fingerprint, or else as near-duplicates of absent images.

    `manifest_index` has the thumbnails that the sets do not hold themselves.
    """
    if not sets:
        return []
    indexes = [each.index for each in sets] + ([manifest_index] if manifest_index else [])
    index = reduce(operator.add, indexes)
    stored_fingerprints = np.concatenate([each.fingerprints for each in sets])
    absent_fingerprints = np.setdiff1d(stored_fingerprints, images.fingerprints)
    absent = index[np.isin(index.fingerprints, absent_fingerprints)]
    cluster_keys = _cluster_near_duplicates(absent, images)

    def get_keys(fingerprints: np.ndarray, is_exact: np.ndarray) -> np.ndarray:
        keys = [cluster_keys.get(each, each) for each in fingerprints.tolist()]
        return np.where(is_exact, fingerprints, np.array(keys, np.uint64))

    matches = []
    for stored in sets:
        is_exact = np.isin(images.fingerprints, stored.fingerprints)
        is_present = np.isin(stored.fingerprints, images.fingerprints)
        stored_keys = get_keys(stored.fingerprints, is_present)
        new_keys = get_keys(images.fingerprints, is_exact)
        matches.append(CalibrationMatch(stored, stored_keys, new_keys, is_exact))
    return matches


def _cluster_near_duplicates(absent: Known, images: Known) -> dict[int, int]:
    """Return, by fingerprint, a small integer that near-duplicates share."""
    if not (len(absent.fingerprints) and len(images.fingerprints)):
        return {}
    both = absent + images
    parts = np.repeat([KEYS_ONLY, 0], [len(absent.fingerprints), len(images.fingerprints)])
    clusters = Copies(both.sketches, both.fingerprints, parts).pictures()
    return dict(zip(both.fingerprints.tolist(), clusters.tolist(), strict=True))
