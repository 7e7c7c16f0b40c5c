"""Interruptions, second starts and divergence."""

import errno
import json
from dataclasses import replace

import numpy as np
import pytest
from by_brightness import dark_and_bright
from filelock import FileLock

import tfgalve
from tfgalve.classifiers import Classifier
from tfgalve.gan import WGANGP
from tfgalve.gwin import WGWINGP
from tfgalve.training import checkpoints, loop

SETTINGS = {"classifier": "lenet", "max_error": 0.7, "steps": 10, "expansion": 4}
pytestmark = pytest.mark.usefixtures("no_export")


@pytest.fixture(scope="module")
def data():
    """So few that the tune split doesn't fill a row of TensorBoard's grids."""
    return dark_and_bright(120)


def interrupt(monkeypatch, stage, step, error):
    """Fail just after that step's checkpoint."""

    def save(path, variables, position):
        checkpoints.save_stage(path, variables, position)
        if (path.stem, position.step) == (stage, step):
            raise error

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(loop, "save_stage", save)


@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(data, tmp_path, monkeypatch):
    unbroken = tfgalve.fit(data, tmp_path / "unbroken", **SETTINGS)
    for stage in ("gan", "classifier", "encoder"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt(patch, stage, 7, KeyboardInterrupt)
            tfgalve.fit(data, tmp_path / "run", **SETTINGS)
    with pytest.raises(tfgalve.BadInput, match="not a finished run"):
        tfgalve.load(tmp_path / "run")
    resumed = tfgalve.fit(data, tmp_path / "run", **SETTINGS)
    assert replace(resumed.certificate, digest="") == replace(unbroken.certificate, digest="")
    # TensorFlow's threads add gradients up in any order, which moves the last bit.
    for pair in zip(resumed.run.networks.weights, unbroken.run.networks.weights, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-6)
    with pytest.raises(tfgalve.BadInput, match="never overwrites"):
        tfgalve.fit(data, tmp_path / "run", **SETTINGS)


def test_only_the_same_command_resumes_and_only_one_at_a_time(cli, data, tmp_path, monkeypatch):
    np.savez(tmp_path / "data.npz", x_train=data[0], y_train=data[1])
    np.savez(tmp_path / "other.npz", x_train=data[0], y_train=data[1][::-1])

    def fit(file, *options):
        common = ("--out", tmp_path / "run", "--max-error", 0.7, "--steps", 9, "--no-gate")
        status, _, err = cli("fit", tmp_path / file, *common, *options)
        assert status == 2
        return err

    interrupt(monkeypatch, "classifier", 1, OSError(errno.ENOSPC, "No space left on device"))
    assert "No space left on device. The same command goes on" in fit("data.npz")
    assert "differs in: the data" in fit("other.npz")
    assert "differs in: score" in fit("data.npz", "--score", "entropy")
    with FileLock(tmp_path / "run" / checkpoints.FOLDER / "lock"):
        assert "Another fit is running" in fit("data.npz")


def test_diverged_gans_are_reported_and_left_out(data, tmp_path, monkeypatch):
    for kind in (WGANGP, WGWINGP):
        monkeypatch.setattr(
            kind, "generator_penalty", lambda _, fake, batch: np.nan * fake[0, 0, 0, 0]
        )
    model = tfgalve.fit(data, tmp_path, **SETTINGS)
    assert "gate is left out, since it diverged" in str(model)
    assert "Relabelling is left out, since it diverged" in str(model)
    json.dumps(model.predict(data[0]).rows(), allow_nan=False)


def test_the_advice_after_a_divergence_can_be_followed(cli, data, tmp_path, monkeypatch):
    np.savez(tmp_path / "data.npz", x_train=data[0], y_train=data[1])
    options = [
        "--classifier",
        "lenet",
        "--max-error",
        "0.7",
        "--steps",
        "10",
        "--no-gate",
        "--no-relabel",
    ]
    command = ("fit", tmp_path / "data.npz", "--out", tmp_path / "run", *options)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(
            Classifier, "compute_loss", lambda _, x, y, logits, *__, **___: np.nan * logits[0, 0]
        )
        status, _, err = cli(*command)
    assert status == 2
    assert "diverged. Run the command again with another --seed" in err
    (earlier_log,) = (tmp_path / "run/logs/classifier").iterdir()

    assert cli(*command, "--seed", 1)[0] == 0
    assert not earlier_log.exists()
