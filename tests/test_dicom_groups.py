"""DICOM files of one patient, study or series form one group."""

import shutil

import numpy as np
import pytest
from pictures import noise

import tfgalve
from tfgalve.data.fresh import fresh_images
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.known import Known
from tfgalve.data.relatives.linking import count_of
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import read_dataset

pydicom = pytest.importorskip("pydicom")

FILE_COUNT = 120
INDICES = np.arange(FILE_COUNT)
STUDY_UIDS = [f"2.25.{index // 2 + 1}" for index in INDICES]
PATIENT_IDS = [f"P{index // 4}" for index in INDICES]


def write_dicom_files(directory, seed=0, **values_by_tag):
    """Write unrelated images under random names, one for each value of the tags."""
    rng, paths = np.random.default_rng(seed), []
    for index, values in enumerate(zip(*values_by_tag.values(), strict=True)):
        scan = pydicom.Dataset()
        scan.set_pixel_data(noise(8, 8, seed=1000 * seed + index), "MONOCHROME2", 8)
        scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        scan.update(dict(zip(values_by_tag, values, strict=True)))
        paths.append(directory / "ab"[index // 4 % 2] / f"{rng.bytes(6).hex()}.dcm")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        scan.save_as(paths[-1], enforce_file_format=True)
    return paths


def count_groups(paths, **options):
    """Count the groups as the audit finds them."""
    clues = Clues.of_files(paths, INDICES // 4 % 2, paths)
    return count_of(find_relatives(clues, DataOptions(**options)).group)


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_patients_are_groups_in_a_directory_or_an_archive(tmp_path, archive_format):
    data = tmp_path / "data"
    write_dicom_files(data, PatientID=PATIENT_IDS, StudyInstanceUID=STUDY_UIDS)
    if archive_format:
        data = shutil.make_archive(data, archive_format, data)
    inspection = tfgalve.inspect(data, max_error=0.2)
    assert (inspection.groups, inspection.largest_group) == (30, 4)


@pytest.mark.parametrize(
    ("patient_ids", "expected_count"),
    [
        ([""] * 120, 60),
        (["12345"] * 120, 60),
        (["ANONYMIZED"] * 8 + PATIENT_IDS[8:], 32),
        (["NORTH"] * 60 + ["SOUTH"] * 60, 60),
        (["999"] * 40 + PATIENT_IDS[40:], 40),
        ([str(index // 4) for index in INDICES], 30),
        ([f"P{index // 40}" for index in INDICES], 3),
        ([f"P{index}" for index in INDICES], 60),
    ],
)
def test_studies_replace_placeholder_patient_ids(tmp_path, patient_ids, expected_count):
    paths = write_dicom_files(tmp_path, PatientID=patient_ids, StudyInstanceUID=STUDY_UIDS)
    assert count_groups(paths) == expected_count


def test_series_are_groups_if_a_converter_wrote_one_study_uid(tmp_path):
    uids = {"StudyInstanceUID": ["1.2.3"] * FILE_COUNT, "SeriesInstanceUID": STUDY_UIDS}
    assert count_groups(write_dicom_files(tmp_path, **uids)) == 60


def test_group_option_selects_a_tag_or_none(tmp_path):
    paths = write_dicom_files(tmp_path, PatientID=PATIENT_IDS, StudyInstanceUID=STUDY_UIDS)
    assert count_groups(paths, group="StudyInstanceUID") == 60
    assert count_groups(paths, group="none") == FILE_COUNT
    with pytest.raises(tfgalve.BadInput, match=r"tags \['PatientID', 'StudyInstanceUID'\]"):
        count_groups(paths, group="ward")


@pytest.mark.parametrize(
    ("parent_ids", "new_ids", "group", "excluded_count"),
    [
        (PATIENT_IDS, ["P1", "P2", "P77", "P78"] * 4, None, 8),
        (PATIENT_IDS, ["P1"] * 16, None, 16),
        (PATIENT_IDS, ["P1"] * 16, "none", 0),
        (["12345"] * 120, ["12345"] * 16, None, 0),
    ],
)
def test_patients_of_a_parent_run_are_excluded(
    tmp_path, parent_ids, new_ids, group, excluded_count
):
    write_dicom_files(tmp_path / "parent", PatientID=parent_ids)
    write_dicom_files(tmp_path / "new", seed=1, PatientID=new_ids)
    clues = Clues.of(read_dataset(tmp_path / "parent").parts["train"])
    known = Known.from_arrays(Known.of(clues, find_relatives(clues)).as_arrays())
    fresh = fresh_images(read_dataset(tmp_path / "new").parts, known, DataOptions(group=group))
    assert len(fresh.set_aside) == excluded_count


def test_deflated_file_is_read(tmp_path):
    (path,) = write_dicom_files(tmp_path, PatientID=["P1"])
    scan = pydicom.dcmread(path)
    scan.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    scan.save_as(path)
    clues = Clues.of_files([path], np.zeros(1, int), [path])
    assert np.array_equal(clues.sketches[0], noise(8, 8))
