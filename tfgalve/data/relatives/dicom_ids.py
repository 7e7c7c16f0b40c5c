"""The patient, study and series IDs of DICOM files, and the placeholders among them."""

import os
import re
from collections.abc import Mapping, Sequence

import numpy as np

from tfgalve.data.images.dicom import read_dicom_tags
from tfgalve.data.relatives.columns import without_unknown
from tfgalve.selection.ids import as_ids

PATIENT_TAG = "PatientID"
STUDY_TAG = "StudyInstanceUID"
ID_TAGS = (PATIENT_TAG, STUDY_TAG, "SeriesInstanceUID")
# What anonymizers write instead of an ID. `as_ids` has lowercased it.
PLACEHOLDER_PATTERN = re.compile(r"(anon|de-?id)[^\d]*|removed|redacted|no ?id|[x*]+")
# An ID is suspect if it has this fraction of the files, and this many studies (or patients).
MIN_PLACEHOLDER_FRACTION = 0.1
MIN_PLACEHOLDER_SPAN = 20
# A suspect ID is a placeholder if it has no digit, or this many times the median ID's files.
MIN_PLACEHOLDER_SIZE_RATIO = 5


def read_dicom_ids(files: Sequence[os.PathLike]) -> dict[str, np.ndarray]:
    """Return for each of `ID_TAGS` that occurs the ID of each file, or "" if it has none."""
    headers = [read_dicom_tags(file, ID_TAGS) for file in files]
    ids_by_tag = {}
    for tag in ID_TAGS:
        if any(values := [header.get(tag, "") for header in headers]):
            ids = without_unknown(as_ids(np.array(values)))
            ids_by_tag[tag] = np.array(["" if PLACEHOLDER_PATTERN.fullmatch(x) else x for x in ids])
    return ids_by_tag


def remove_shared_ids(ids_by_tag: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Blank the IDs that an anonymizer or a converter has given to unrelated files."""
    cleaned = {}
    for tag, ids in ids_by_tag.items():
        other_ids = ids_by_tag.get(STUDY_TAG if tag == PATIENT_TAG else PATIENT_TAG, ids)
        cleaned[tag] = np.where(np.isin(ids, _find_shared_ids(ids, other_ids)), "", ids)
    return cleaned


def _find_shared_ids(ids: np.ndarray, other_ids: np.ndarray) -> list[str]:
    values, counts = np.unique_counts(ids[ids != ""])
    if len(values) == 1 and counts[0] > len(ids) / 2:
        return values.tolist()
    shared = []
    for index in np.flatnonzero(counts > MIN_PLACEHOLDER_FRACTION * len(ids)):
        value, other_counts = values[index], np.delete(counts, index)
        is_outsized = not len(other_counts) or counts[
            index
        ] > MIN_PLACEHOLDER_SIZE_RATIO * np.median(other_counts)
        span = len(np.unique(other_ids[ids == value]))
        if span >= MIN_PLACEHOLDER_SPAN and (is_outsized or not re.search(r"\d", value)):
            shared.append(value)
    return shared
