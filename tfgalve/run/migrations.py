"""Convert the stored data of formats 1 to 3 to the current format, in memory.

Each `migrate_*` function takes and returns data under its stored keys, and returns data of the
current format unchanged. The other functions reconstruct what an older format did not store.

Format 2 added `no_time_for`, which format 3 removed.
Format 3 added groups, the split manifest, tries.json, bit depths and further settings.
Format 4 added ancestors, calibration sets, previous certificates, the reviewed images and outliers,
and the owner of each attempt. It stores IDs under keys, where format 3 had display text.
"""

from __future__ import annotations

import csv
import re
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfgalve.atomic import replacing
from tfgalve.data.history import NO_CLASS, hash_paths
from tfgalve.data.labelled import Dataset, Labelled, hashes
from tfgalve.data.relatives.known import Known
from tfgalve.data.relatives.sketches import sketch_of
from tfgalve.errors import BadInput
from tfgalve.run.schema import (
    CERTIFICATE_FILE,
    FRESH_EVIDENCE_FILE,
    MANIFEST_FILE,
    Document,
    StoredAncestor,
)

if TYPE_CHECKING:
    from tfgalve.run.folder import Run
    from tfgalve.run.record import RunRecord
    from tfgalve.selection.policy import Evidence

# A copy of the fresh evidence from before format 4, which the next certificate would replace.
RELEASED_EVIDENCE_FILE = "released-evidence.npz"

# The values of the keys that a format added, for the runs that were written before it.
RECORD_KEYS_SINCE_FORMAT_3: Document = {
    "bit_depth": 16,
    "relatives": [],
    "strata": {},
    "skipped": {},
    "fitted": None,
    "grouping": {},
    "strangers": 0,
    "started_from": None,
    "full_length": {},
}
RECORD_KEYS_SINCE_FORMAT_4: Document = {"reviewed": 0, "ancestors": [], "fit_digest": None}
OPTIONS_KEYS_SINCE_FORMAT_3 = {"gate_passes": 0.985}
SETTINGS_KEYS_SINCE_FORMAT_3 = dict.fromkeys(
    ("preprocessing", "class_order", "max_missed", "image_size", "fine_tune", "second_look")
)
CERTIFICATE_KEYS_SINCE_FORMAT_3 = dict.fromkeys(
    ("groups", "largest_group", "class_mix", "strata", "try_number", "max_missed", "asked_score")
)
CERTIFICATE_KEYS_SINCE_FORMAT_4 = {"by_image": None}
POLICY_KEYS_SINCE_FORMAT_3 = {"guards": None}
SAMPLE_KEYS_SINCE_FORMAT_3 = (
    "signals",
    "heat_maps",
    "nearest",
    "nearest_images",
    "train_features",
    "train_origins",
    "train_labels",
)
SAMPLE_KEYS_SINCE_FORMAT_4 = ("split", "labels", "origins", "second_heat_maps")

# From a regular expression for format 3's display text to a template for `Proposal.key`.
# These are stored strings: do not update them when a message is reworded.
ID_KEYS_BY_FORMAT_3_TEXT = {
    r"the pattern (.*)": r"pattern:\1",
    r"the column (.*)": r"column:\1",
    r"the groups given": "groups",
    r"the (.+) numbers in the paths": r"subject_number:\1",
    r"the file names but for their last part": "stem_prefix",
    r"the sub-folders": "directory:1",
    r"the folders (\d+) levels up": r"directory:\1",
    r"the file names": "stem",
    r"the first (\d+) parts of the file names": r"first_tokens:\1",
    r"the file names but for their last (\d+) parts": r"without_last_fields:\1",
    r"part (\d+) of the file names": r"field:\1",
    r"part (\d+) from the end of the file names": r"field_from_end:\1",
    r"number (\d+) in the file names": r"number:\1",
    r"number (\d+) from the end of the file names": r"number_from_end:\1",
    r"exif times within seconds": "exif_burst:3",
    r"exif times within half a minute": "exif_burst:30",
    r"exif times within five minutes": "exif_burst:300",
    r"exif times within an hour": "exif_burst:3600",
}


def has_split_manifest(record: RunRecord) -> bool:
    """Return whether the run's seen.npz has thumbnails, groups and splits, and not only hashes."""
    return record.format >= 3


def has_stored_images(record: RunRecord) -> bool:
    """Return whether the run stores the pixels of its reviewed images and outliers."""
    return record.format >= 4


def migrate_record(document: Document) -> Document:
    """Migrate run.json. `format` keeps its value, since it also describes the other files."""
    if document["format"] < 3:
        document = RECORD_KEYS_SINCE_FORMAT_3 | document
        document.pop("no_time_for", None)
        document["settings"] = SETTINGS_KEYS_SINCE_FORMAT_3 | document["settings"]
        document["options"] = OPTIONS_KEYS_SINCE_FORMAT_3 | document["options"]
    if document["format"] < 4:
        document = RECORD_KEYS_SINCE_FORMAT_4 | document
    return document


def migrate_certificate(document: Document) -> Document:
    """Migrate certificate.json, whose format may be newer than that of its run."""
    document = CERTIFICATE_KEYS_SINCE_FORMAT_3 | CERTIFICATE_KEYS_SINCE_FORMAT_4 | document
    max_missed = [CERTIFICATE_KEYS_SINCE_FORMAT_4 | each for each in document["max_missed"] or ()]
    policy = POLICY_KEYS_SINCE_FORMAT_3 | document["policy"]
    return document | {"policy": policy, "max_missed": max_missed or None}


def migrate_attempts(attempts: list[Document], owner: Mapping[str, str]) -> list[Document]:
    """Migrate tries.json. Before format 4, a run's own attempts lacked the keys of `owner`."""
    return [each if "weights" in each else {**owner, **each} for each in attempts]


def migrate_evidence(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Migrate evidence.npz. Before format 3, each group was represented by one image."""
    groups = {
        f"{split}.groups": np.arange(len(arrays[f"{split}.labels"]))
        for split in ("tune", "certify", "test")
        if f"{split}.labels" in arrays
    }
    return {**groups, **arrays}


def migrate_samples(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Migrate samples.npz. The arrays that its format lacks are empty."""
    added_keys = (*SAMPLE_KEYS_SINCE_FORMAT_3, *SAMPLE_KEYS_SINCE_FORMAT_4)
    return {**dict.fromkeys(added_keys, np.empty(0)), **arrays}


def migrate_manifest(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Migrate a seen.npz of format 3, whose `sources` pair each kind of ID with display text."""
    sources = [(kind, _migrate_id_key(text)) for kind, text in arrays["sources"].tolist()]
    return {**arrays, "sources": np.array(sources, str)}


def _migrate_id_key(text: str) -> str:
    for pattern, template in ID_KEYS_BY_FORMAT_3_TEXT.items():
        if match := re.fullmatch(pattern, text, re.DOTALL):
            return match.expand(template)
    return text


def build_training_index(run: Run) -> Known:
    """Return the index of a run without a split manifest: its hashes, and its sample images."""
    marks = run.read_arrays(MANIFEST_FILE, lambda arrays: arrays["marks"])
    pixels = run.samples.images
    return Known(sketch_of(pixels), hashes(image.tobytes() for image in pixels), marks=marks)


def list_ancestors(
    record: RunRecord, read_attempts: Callable[[], list[Document]]
) -> list[StoredAncestor]:
    """Return `record.ancestors`, or infer the parent of a format-3 run.

    Such a run stores `--from` as it was typed, and its parent's weights digest among its attempts.
    """
    if record.format >= 4 or record.started_from is None:
        return record.ancestors
    parent = Path(record.started_from)
    paths = [str(Path("..", parent.name)), str(parent.absolute())]
    digests = [attempt["weights"] for attempt in read_attempts() if "weights" in attempt]
    return [StoredAncestor(paths=paths, weights_digests=digests)]


def list_exported_certificate_files(run: Run) -> list[Path]:
    """Return the exports' certificates, oldest first. Before format 4, nothing else kept them."""
    versions = [path for path in run.folder.glob("saved_model/*") if path.name.isdecimal()]
    versions.sort(key=lambda path: int(path.name))
    return [version / "assets.extra" / CERTIFICATE_FILE for version in versions]


def list_unindexed_evidence(run: Run) -> list[Evidence]:
    """Return the held-out evidence that formats 1 to 3 stored without fingerprints."""
    stored = [] if run.has_history else [run.as_fitted]
    if _has_unindexed_fresh_evidence(run):
        stored.append(run.read_evidence(FRESH_EVIDENCE_FILE))
    elif (run.folder / RELEASED_EVIDENCE_FILE).exists():
        stored.append(run.read_evidence(RELEASED_EVIDENCE_FILE))
    return [split for each in stored for split in (each.certify, each.test) if split is not None]


def back_up_unindexed_evidence(run: Run) -> None:
    """Copy fresh evidence without fingerprints. Call it before adding a calibration set."""
    if _has_unindexed_fresh_evidence(run):
        with replacing(run.folder / RELEASED_EVIDENCE_FILE) as draft:
            shutil.copyfile(run.transaction.current(FRESH_EVIDENCE_FILE), draft)


def _has_unindexed_fresh_evidence(run: Run) -> bool:
    return run.record.format < 4 and run.has_fresh_labels and not run.list_calibration_files()


def count_given_outliers(parent: Run, given: Mapping[str, Labelled]) -> int:
    """Count the outliers of a format-3 `parent`, which stores only their hashes, in `given`."""
    history = parent.history
    expected = history.known.fingerprints[history.own & (history.labels == NO_CLASS)]
    return sum(int(np.isin(expected, part.fingerprints).sum()) for part in given.values())


def recover_reviewed(parent: Run, given: Labelled | None, dataset: Dataset) -> Labelled | None:
    """Return the `given` reviewed images, and those of a format-3 `parent`, which stores none."""
    # Imported here, because it imports TensorFlow, which opening a run must not.
    from tfgalve.data.reviewed import join_without_repeats

    images, rows = Labelled.joined(dataset.parts.values()), _read_splits_table(parent)
    reviewed = join_without_repeats([given, _recover_corrections(parent, images, rows)])
    present = np.concatenate([each.fingerprints for each in (images, reviewed) if each])
    return join_without_repeats([reviewed, _recover_reviewed_images(parent, present, rows)])


def _read_splits_table(parent: Run) -> list[dict[str, str]]:
    path = parent.folder / "splits.csv"
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return [*csv.DictReader(file)]


def _recover_corrections(parent: Run, images: Labelled, rows: list[dict[str, str]]) -> Labelled:
    """Return the `images` that a review corrected or excluded in a parent of format 3.

    Its splits.csv lists a correction as an unused repeat in the image's group, and an excluded
    image as unused although no relative is in another split.
    """
    history = parent.history
    used = history[history.own & history.used]
    used_rows = [row for row in rows if row["split"] != "unused"]
    if len(used_rows) != len(used):
        return images[:0]
    unused_rows = [row for row in rows if row["split"] == "unused"]
    unused_keys = {(row["group"], row["class_name"]) for row in unused_rows}
    repeat_counts = Counter(images.fingerprints.tolist())
    corrected_labels = {
        fingerprint: label
        for fingerprint, label, row in zip(
            used.known.fingerprints.tolist(), used.labels.tolist(), used_rows, strict=True
        )
        if row["split"] in ("train", "tune") and (row["group"], row["class_name"]) in unused_keys
        if repeat_counts[fingerprint] == 1
    }
    pairs = zip(images.fingerprints.tolist(), images.labels.tolist(), strict=True)
    labels = np.array([corrected_labels.get(*pair) for pair in pairs], np.int32)
    used_groups = {row["group"] for row in used_rows}
    excluded_paths = [row["path"] for row in unused_rows if row["group"] not in used_groups]
    is_excluded = np.isin(images.origins.astype(str), excluded_paths)
    labels[is_excluded & ~np.isin(images.fingerprints, history.known.fingerprints)] = NO_CLASS
    return replace(images, labels=labels, columns={})[labels != images.labels]


def _recover_reviewed_images(
    parent: Run, present: np.ndarray, rows: list[dict[str, str]]
) -> Labelled | None:
    """Read a format-3 parent's reviewed images that are not `present` from their recorded paths."""
    # Imported here, because they import TensorFlow, which opening a run must not.
    from tfgalve.data.sources.reading import read_dataset
    from tfgalve.data.sources.source import Source

    history = parent.history
    is_reviewed = history.chosen & history.own & history.used
    missing = history[is_reviewed & ~np.isin(history.known.fingerprints, present)]
    if not missing:
        return None
    paths = np.array([Path(row["path"]) for row in rows], object)
    paths = paths[np.isin(hash_paths(paths), missing.places)]
    if files := [path for path in paths if path.is_file()]:
        source = Source({"train": (files, parent.class_names[:1] * len(files))})
        dataset = read_dataset(source, parent.shape, parent.class_names, parent.bit_depth)
        images = dataset.parts["train"]
        if np.isin(missing.known.fingerprints, images.fingerprints).all():
            images = images[np.isin(images.fingerprints, missing.known.fingerprints)]
            labels = dict(zip(missing.known.fingerprints, missing.labels, strict=True))
            return replace(images, labels=np.array([labels[x] for x in images.fingerprints]))
    raise BadInput(
        f"{parent.folder} was trained on {len(missing):,} reviewed images that are not given, and "
        "the tfgalve that wrote it kept no copy. Give its review.csv files once more with "
        "--reviewed, or fit without --from."
    )
