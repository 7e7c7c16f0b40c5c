"""Several replicas and workers. Logical CPU devices stand in for GPUs."""

import json
import os
import socket
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import worker

import tfgalve
from tfgalve import replicas
from tfgalve.adam import LayerwiseAdam
from tfgalve.classifiers.photos.heads import Head
from tfgalve.classifiers.photos.student import Student
from tfgalve.classifiers.photos.transformer import VisionTransformer
from tfgalve.gan import WGANGP
from tfgalve.gan.networks import build_dense
from tfgalve.training import cluster
from tfgalve.training.checkpoints import FOLDER
from tfgalve.training.replicated import ReplicatedModel

pytestmark = pytest.mark.usefixtures("tf_seeded")

TWO = ["/cpu:0", "/cpu:1"]
ALONE = cluster.Cluster(tf.distribute.get_strategy())
# Two of these in one process would number their exchanges alike, and mix them up.
MIRRORED = tf.distribute.MirroredStrategy(TWO)


@pytest.fixture
def gpus(monkeypatch):
    """Make the machine seem to have these."""

    def pretend(devices):
        monkeypatch.setattr(tf.distribute, "MirroredStrategy", lambda _: MIRRORED)
        monkeypatch.setattr(cluster, "gpus", lambda: devices)
        for name in ("join", "this_machine"):
            getattr(cluster, name).cache_clear()

    yield pretend
    pretend([])


def test_a_step_and_its_logged_loss_are_the_same_on_two_replicas(gpus):
    gpus(TWO)
    assert cluster.join().replicas == 2
    np.testing.assert_allclose(worker.one_step(cluster.join()), worker.one_step(ALONE), atol=1e-5)


def test_a_step_of_fine_tuning_is_the_same_on_two_replicas(gpus):
    rng = np.random.default_rng(0)
    trunk = VisionTransformer(grid=(2, 2), patch=2, width=4, heads=2, hidden=8, depth=2, frozen=1)
    student = Student(trunk, Head(features=36, classes=3))
    for weight in student.weights:
        weight.assign(weight + rng.normal(0, 0.1, weight.shape))
    before = student.get_weights()
    pixels, features = (rng.random(x, np.float32) for x in ((8, 4, 4, 3), (8, 36)))
    batch = pixels, (np.arange(8) % 3, features, np.float32(np.arange(8) < 5))

    def change(on):
        student.set_weights(before)
        # So large an epsilon keeps Adam from hiding a wrong scale of the gradient.
        rates = [1.0, 0.5] * (len(student.trainable_weights) // 2)
        replicated = ReplicatedModel(student, [LayerwiseAdam(1.0, epsilon=1, rates=rates)], on)
        replicated.step(batch, 1)
        replicated.update_original()
        pairs = zip(student.get_weights(), before, strict=True)
        return np.concatenate([np.ravel(after - earlier) for after, earlier in pairs])

    gpus(TWO)
    alone = change(ALONE)
    assert np.abs(alone).max() > 1e-3
    np.testing.assert_allclose(change(cluster.join()), alone, atol=1e-6)


@pytest.mark.parametrize(("devices", "compiled"), [([], False), (TWO[:1], True), (TWO, False)])
def test_xla_is_for_one_gpu_alone(gpus, devices, compiled):
    gpus(devices)
    assert cluster.join().uses_xla is compiled


def test_replicas_draw_different_noise():
    with MIRRORED.scope():
        seeds = keras.random.SeedGenerator(0)
    draw = tf.function(lambda: MIRRORED.run(lambda: replicas.normal((3,), seeds)))
    assert len(np.unique([MIRRORED.experimental_local_results(draw()) for _ in range(2)])) == 12


@pytest.mark.parametrize("options", [{}, {"loss": keras.losses.Hinge(), "metrics": ["mae"]}])
def test_keras_fits_the_gan_on_two_replicas_with_a_last_batch_of_one(options):
    with MIRRORED.scope():
        gan = WGANGP(build_dense(2, 3, 8), build_dense(3, 1, 8), critic_steps=2)
        gan.compile(**options)
    history = gan.fit(np.ones((9, 3), "float32"), batch_size=4, verbose=0).history
    assert all(np.isfinite(values).all() for values in (*history.values(), *gan.get_weights()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "devices",
    [TWO, TWO[:1]],
    ids=["mirrored", "compiled by XLA"],
)
def test_every_stage_trains_on_gpus_and_the_export_is_plain(gpus, devices, tmp_path):
    gpus(devices)
    settings = worker.SETTINGS | {"relabel": True, "steps": 2, "max_error": 0.9}
    model = tfgalve.fit(worker.small_data(), tmp_path, **settings)
    assert set(model.run.record.networks) == {"classifier", "reliability", "relabeller"}
    exported = (tmp_path / "saved_model/1/saved_model.pb").read_bytes()
    assert b"_XlaMustCompile" not in exported
    assert b"replica_1" not in exported
    assert {weight.dtype for weight in model.graph.networks.weights} == {"float32"}


def test_a_damaged_tf_config_is_named(gpus, monkeypatch, tmp_path):
    gpus([])
    monkeypatch.setenv("TF_CONFIG", "{cluster")
    with pytest.raises(tfgalve.BadInput, match="TF_CONFIG"):
        tfgalve.fit(worker.small_data(), tmp_path)


@pytest.fixture
def start_workers(tmp_path):
    processes = []

    def start():
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]
        for index in range(2):
            config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
            files = (tmp_path / name for name in (f"{index}.npz", f"run-{index}"))
            with (tmp_path / f"{index}.log").open("w") as log:
                processes.append(
                    subprocess.Popen(
                        [sys.executable, worker.__file__, *files, str(index)],
                        env=os.environ | {"TF_CONFIG": json.dumps(config), "TMPDIR": str(tmp_path)},
                        stderr=log,
                    )
                )
        return processes[-2:]

    yield start
    for process in processes:
        process.kill()


@pytest.mark.slow
def test_two_workers_train_as_one_and_resume_after_one_is_killed(start_workers, tmp_path):
    chief, other = start_workers()
    while not (tmp_path / "run-0" / FOLDER / "gan.npz").exists():
        assert chief.poll() is None, (tmp_path / "0.log").read_text()
        time.sleep(0.05)
    other.kill()
    assert chief.wait(120) != 0
    assert "Start every worker again" in (tmp_path / "0.log").read_text()
    trained = (tmp_path / "run-0" / FOLDER / "gan.npz").stat().st_mtime

    chief, other = start_workers()
    assert [chief.wait(300), other.wait(60)] == [0, 0], (tmp_path / "0.log").read_text()
    first, second = (np.load(tmp_path / f"{index}.npz") for index in range(2))
    assert (
        first["digest"] == second["digest"] == tfgalve.load(tmp_path / "run-0").certificate.digest
    )
    assert not (tmp_path / "run-1").exists()
    gan_logs = (tmp_path / "run-0/logs/gan").iterdir()
    assert max(gan_logs, key=lambda path: path.stat().st_size).stat().st_mtime < trained + 1
    for result in (first, second):
        np.testing.assert_allclose(result["stepped"], worker.one_step(ALONE), atol=1e-5)
        assert "differ in their data" in str(result["refusal"])
