import gc
import logging
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

import tfgalve  # Before TensorFlow, whose environment it sets.
from tfgalve.cli import main

# isort: split
import keras
import tensorflow as tf

from tfgalve.training.time_budget import Length, TimeBudget

# A second CPU device stands in for a second GPU. It must be declared before any op runs.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None)
settings.load_profile("seeded")

# Tracing makes millions of objects, and each collection would go through all of TensorFlow's.
gc.freeze()
gc.set_threshold(100_000)

STEPS = {"gan": 30, "reliability": 150, "classifier": 200, "gwin": 60, "encoder": 120}
PUBLIC_DATA = Path(os.environ.get("TFGALVE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))


def pytest_collection_modifyitems(items):
    """One worker starts on the shared run, and the other on the files that do without it."""
    needing = {item.path for item in items if "model" in item.fixturenames}
    first = min(needing, default=None)
    items.sort(key=lambda item: (item.path != first, item.path in needing))


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)  # Keras draws its layers' seeds from it.


@pytest.fixture
def tf_seeded():
    """Not for every test: setting TensorFlow's seed throws away all its compiled functions."""
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("TFGALVE_TEST_DATA does not name a folder of test images")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def clothes():
    """The package's sample, as a dict of arrays. Two names are traps for pages and CSV."""
    from tfgalve.data import SAMPLE

    arrays = dict(np.load(SAMPLE))
    names = arrays["class_names"].tolist()
    names[1], names[8] = "=1+1", "<script>é"
    return arrays | {"class_names": np.array(names)}


@pytest.fixture(scope="session")
def model(clothes, tmp_path_factory):
    """A small real run with every stage in it. Tests must leave its folder as it is."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):  # One worker trains it for all.
        if (folder / "run").exists():
            return tfgalve.load(folder / "run")
        sizes = {"x_train": 4000, "y_train": 4000, "x_test": 600, "y_test": 600}
        np.savez(folder / "data.npz", **{name: x[: sizes.get(name)] for name, x in clothes.items()})
        stages = {"classifier": "lenet", "gate": True, "relabel": True, "expansion": 4}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(TimeBudget, "allot", lambda _, stage, __: Length(STEPS[stage]))
            return tfgalve.fit(folder / "data.npz", folder / "run", max_error=0.1, **stages)


@pytest.fixture
def run(model, tmp_path):
    """A copy of that run, to change."""
    return shutil.copytree(model.run.folder, tmp_path / "run")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command; give its exit status, stdout and stderr."""
    for setting in ("handlers", "propagate"):
        logger = logging.getLogger("tfgalve")
        monkeypatch.setattr(logger, setting, getattr(logger, setting))
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.fixture
def no_export(monkeypatch):
    """For speed, in tests of other things."""
    monkeypatch.setattr(
        "tfgalve.pipeline.model.publish", lambda _, base, *__: (base / "1").mkdir(parents=True)
    )
