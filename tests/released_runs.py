"""Access to the runs in `tests/released/`, each written by the release of its format."""

import csv
import tarfile
from pathlib import Path

import numpy as np
from pictures import write

import tfgalve

ARCHIVE_DIRECTORY = Path(__file__).parent / "released"


def extract_run(name, directory):
    """Extract the archive `name`, such as "format-3", and return the run directory."""
    with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / name


def write_format_3_data(directory, image_count=2400):
    """Write the data that the run "format-3" was fitted on, and return its annotation table.

    Images beyond the first 2,400 are new to that run.
    """
    sample = dict(np.load(tfgalve.SAMPLE))
    rows = [("path", "label", "patient_id")]
    for index in range(image_count):
        path = write(directory / f"{index:04}.png", sample["x_train"][index, ::3, ::3])
        rows.append((path.name, sample["class_names"][sample["y_train"][index]], int(index**0.95)))
    with (directory / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory / "labels.csv"
