"""Odd input gets an answer or a message. A released run is used, since it takes no training."""

import csv
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
from pictures import noise, write

from tfgalve.atomic import as_json
from tfgalve.stages.settings import Settings


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parent / "released/format-2.tar.xz") as file:
        file.extractall(tmp_path / "released", filter="data")
    return next((tmp_path / "released").iterdir())


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("evidence.npz", b"", "evidence.npz can't be read"),
        ("networks/classifier.keras", b"PK\3\4", "classifier.keras can't be read"),
        ("run.json", b'{"name": "other"}', "no run.json that tfgalve wrote"),
        ("run.json", b"[1]", "no run.json that tfgalve wrote"),
    ],
)
def test_a_damaged_run_names_its_file(name, contents, message, released, cli, tmp_path):
    (released / name).write_bytes(contents)
    status, _, errors = cli("export", released, "--to", tmp_path / "export")
    assert status == 2
    assert message in errors


def test_a_latin_1_file_name_is_printed_and_reviewed(released, cli, tmp_path):
    image = write(tmp_path / os.fsdecode(b"caf\xe9.png"), noise(9, 9))
    review = tmp_path / "review"
    status, output, _ = cli("predict", released, image, "--review", review, "--sample", 1)
    assert status == 0
    for text in (output, (review / "review.csv").read_text("utf-8-sig")):
        assert [row["path"] for row in csv.DictReader(text.splitlines())] == [
            rf"{tmp_path}/caf\udce9.png"
        ]


def test_numpy_scalars_are_settings_that_a_run_can_store():
    settings = Settings(seed=np.int64(3), steps=np.int32(5), max_error=np.float32(0.5))
    assert as_json(vars(settings)) == as_json(vars(Settings(seed=3, steps=5, max_error=0.5)))
