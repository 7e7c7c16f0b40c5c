"""No output replaces an input, and a full disk leaves nothing half-written."""

import errno
import os

import pytest
import tensorflow as tf
from by_brightness import dark_and_bright
from pictures import write
from released_runs import extract_run

import tfgalve
from tfgalve.run.folder import Run


@pytest.fixture
def data(tmp_path):
    directory, lines = tmp_path / "data", ["path,label"]
    for index, (image, label) in enumerate(zip(*dark_and_bright(120), strict=True)):
        lines.append(f"{write(directory / f'{index}.png', image).name},{'ab'[label]}")
    (directory / "labels.csv").write_text("\n".join(lines))
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", ["data", "data/labels.csv"])
@pytest.mark.parametrize(
    "output", ["data/labels.csv", "data/3.png", "link/labels.csv", "missing/../data/labels.csv"]
)
def test_splits_does_not_replace_an_input(cli, data, tmp_path, source, output):
    (tmp_path / "link").symlink_to(data)
    expected = read_files(data)
    status, _, error = cli("inspect", tmp_path / source, "--splits", tmp_path / output)
    assert (status, "Give --splits a new file name" in error) == (2, True)
    assert read_files(data) == expected


def test_splits_replaces_its_own_output_unless_that_is_the_data(data):
    for _ in range(2):
        tfgalve.inspect(data, splits=data / "splits.csv", max_error=0.5)
    with pytest.raises(tfgalve.BadInput, match="is an input"):
        tfgalve.inspect(data / "splits.csv", splits=data / "splits.csv")


def test_splits_does_not_replace_the_table_of_a_run(data, tmp_path):
    run = extract_run("format-3", tmp_path)
    with pytest.raises(tfgalve.BadInput, match="belongs to a run"):
        tfgalve.inspect(data, start_from=run, splits=run / "splits.csv")


def test_output_directory_is_resolved_before_it_is_checked(cli, data, tmp_path):
    for command in (["fit"], ["reproduce", "gwin"]):
        status, _, error = cli(*command, data, "--out", tmp_path / "missing/../data")
        assert (status, "never overwrites" in error) == (2, True)


def test_unfinished_run_that_holds_the_data_is_not_resumed(data):
    (data / "unfinished-fit").mkdir()
    with pytest.raises(tfgalve.BadInput, match="is inside --out"):
        tfgalve.fit(data / "labels.csv", data)


@pytest.mark.parametrize("error_type", [tf.errors.ResourceExhaustedError, tf.errors.UnknownError])
def test_full_disk_is_reported_and_changes_no_certificate(cli, tmp_path, monkeypatch, error_type):
    def save_partially(_, directory):
        write(directory / "variables/partial", dark_and_bright(1)[0])
        raise error_type(None, None, f"{directory}; {os.strerror(errno.ENOSPC)} [Op:SaveV2]")

    monkeypatch.setattr("tfgalve.deploy.export._save", save_partially)
    monkeypatch.setattr("tfgalve.pipeline.certification.render_report", lambda *_: "report")
    run = extract_run("format-2", tmp_path)
    expected = Run.open(run).certificate()
    for command in (["export", run, "--to", tmp_path / "base"], ["certify", run]):
        status, _, error = cli(*command)
        assert (status, "(No space left on device)" in error) == (2, True)
    assert Run.open(run).list_certificates() == [expected]
    assert not [*tmp_path.glob("base/*"), *run.glob(".pending"), *run.glob("saved_model/*")]
