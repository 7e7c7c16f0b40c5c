"""The stored keys of evidence.npz, fresh-evidence.npz and samples.npz.

`History`, `Known` and `CalibrationSet` list the keys of seen.npz and calibration/*.npz.
In each table the key is a Python name and the value is part of the file format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgalve.data.history import History
from tfgalve.decision.samples import Samples
from tfgalve.run.migrations import migrate_evidence, migrate_manifest, migrate_samples
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.policy import Evidence
from tfgalve.selection.search import Options

SIGNAL_KEYS = {
    "closeness": "closeness",
    "first_label": "first_label",
    "first_certainty": "first_certainty",
    "confidence": "confidence",
    "entropy": "entropy",
    "margin": "margin",
    "prominence": "prominence",
    "realness": "realness",
    "reliability": "reliability",
    "second_label": "second_label",
    "second_certainty": "second_certainty",
    "belief": "belief",
    "belief_margin": "belief_margin",
    "belief_prominence": "belief_prominence",
}
SIGNAL_NAMES = {key: name for name, key in SIGNAL_KEYS.items()}
SAMPLE_KEYS = {
    "rows": "rows",
    "images": "images",
    "transformed": "transformed",
    "signals": "signals",
    "heat_maps": "heat_maps",
    "nearest": "nearest",
    "nearest_images": "nearest_images",
    "train_features": "train_features",
    "train_origins": "train_origins",
    "train_labels": "train_labels",
    "split": "split",
    "labels": "labels",
    "origins": "origins",
    "second_heat_maps": "second_heat_maps",
}


def serialize_evidence(held_out: HeldOutEvidence) -> dict[str, Any]:
    """Return the arrays of evidence.npz. A split's keys have the form "SPLIT.COLUMN"."""
    arrays: dict[str, Any] = {"like_tune": held_out.like_tune}
    splits = {"tune": held_out.tune, "certify": held_out.certify, "test": held_out.test}
    for split, evidence in splits.items():
        if evidence is not None:
            columns = {SIGNAL_KEYS[name]: values for name, values in evidence.signals.items()}
            columns |= {"labels": evidence.labels, "groups": evidence.groups}
            if evidence.blocks is not None:
                columns["blocks"] = evidence.blocks
            arrays |= {f"{split}.{key}": values for key, values in columns.items()}
    return arrays


def parse_evidence(arrays: Mapping[str, np.ndarray], options: Options) -> HeldOutEvidence:
    """Return the held-out scores in the `arrays` of an evidence.npz of any format."""
    arrays = migrate_evidence(arrays)
    tune, certify = _parse_split(arrays, "tune"), _parse_split(arrays, "certify")
    test = _parse_split(arrays, "test") if "test.labels" in arrays else None
    return HeldOutEvidence(tune, certify, test, options, bool(arrays["like_tune"]))


def serialize_samples(samples: Samples) -> dict[str, np.ndarray]:
    """Return the arrays of samples.npz."""
    samples = samples._replace(signals=_rename_fields(samples.signals, SIGNAL_KEYS))
    return {SAMPLE_KEYS[name]: values for name, values in samples._asdict().items()}


def parse_samples(arrays: Mapping[str, np.ndarray]) -> Samples:
    """Return the samples in the `arrays` of a samples.npz of any format."""
    arrays = migrate_samples(arrays)
    samples = Samples(**{name: arrays[key] for name, key in SAMPLE_KEYS.items()})
    return samples._replace(signals=_rename_fields(samples.signals, SIGNAL_NAMES))


def parse_manifest(arrays: Mapping[str, np.ndarray]) -> History:
    """Return the split manifest in the `arrays` of a seen.npz of format 3 or later."""
    return History.from_arrays(migrate_manifest(arrays))


def _parse_split(arrays: Mapping[str, np.ndarray], split: str) -> Evidence:
    prefix = f"{split}."
    columns = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    labels, groups = columns.pop("labels"), columns.pop("groups")
    blocks = columns.pop("blocks", None)
    signals = {SIGNAL_NAMES[key]: values for key, values in columns.items()}
    return Evidence(signals, labels, groups, blocks)


def _rename_fields(records: np.ndarray, new_names: Mapping[str, str]) -> np.ndarray:
    """Return a view of the structured array `records` with its fields renamed."""
    if records.dtype.names is None:
        return records
    return records.view([(new_names[name], records.dtype[name]) for name in records.dtype.names])
