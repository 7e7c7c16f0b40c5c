import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from pictures import noise, write
from stand_in import StandIn

import tfgalve
from tfgalve.deploy import launch

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def running(model):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server = StandIn(model.run.folder / "saved_model", f"{folder}/grpc")
        yield server
        server.stop()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setattr("tfgalve.deploy.client.FIRST_PAUSE", 0.001)
    running.mishaps, running.batches = [], []
    return running


@pytest.fixture(params=["rest", "grpc"])
def url(request, server):
    return server.urls[request.param]


@pytest.fixture
def photos(clothes, tmp_path):
    for row, kind in enumerate(["PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF"] * 7):
        write(tmp_path / f"photos/{row:02}.{kind}", clothes["x_test"][row], kind)
    (tmp_path / "photos/broken.png").write_bytes(b"")
    return tmp_path / "photos"


def assert_same(served, local):
    for name, values in vars(local).items():
        assert served[name].dtype == values.dtype
        if values.dtype.kind == "f":
            np.testing.assert_allclose(served[name], values, atol=1e-5)
        else:
            np.testing.assert_array_equal(served[name], values)


@pytest.mark.parametrize("transport", ["rest", "grpc", "socket"])
def test_it_returns_what_predict_returns(transport, server, model, photos, clothes):
    client = tfgalve.Client(server.urls[transport])
    assert_same(client.predict(photos), model.predict(photos))
    assert server.batches == [32, 11]
    assert list(model.predict(photos).decision).count("invalid") == 1
    for images in (clothes["x_test"][:20], noise(2, 50, 40, 3), []):
        assert_same(client.predict(images), model.predict(images))


def test_it_tries_again_while_the_server_is_busy_but_not_for_ever(url, server):
    server.mishaps = [429, 503]
    assert len(tfgalve.Client(url, retries=2).predict(noise(1, 28, 28))) == 1
    server.mishaps = [503] * 5
    with pytest.raises(tfgalve.ServerError, match=r"overloaded.*after 3 tries"):
        tfgalve.Client(url, retries=2).predict(noise(1, 28, 28))
    assert len(server.batches) == 6


@pytest.mark.parametrize(
    ("options", "mishaps", "message"),
    [
        ({"name": "other"}, [], "Servable not found.*Check the model's name"),
        ({"version": 2}, [], "Servable not found"),
        ({"label": "beta"}, [], "label: beta"),
        ({}, [500], "Something went wrong.*log"),
        ({"timeout": 0.2}, ["slow"], "allow more time"),
    ],
)
def test_other_errors_are_put_plainly_and_not_retried(url, server, options, mishaps, message):
    server.mishaps = list(mishaps)
    with pytest.raises(tfgalve.ServerError, match=message):
        tfgalve.Client(url, **options).predict(noise(1, 28, 28))
    assert len(server.batches) == len(mishaps)


@pytest.mark.parametrize("pin", [{"version": 1}, {"label": "stable"}])
def test_pinning(url, pin):
    assert len(tfgalve.Client(url, **pin).predict(noise(1, 28, 28))) == 1


def test_a_server_that_is_down(cli, photos):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, _, err = cli(
            "predict", "--server", f"http://127.0.0.1:{unused.getsockname()[1]}", photos
        )
    assert status == 2
    assert "Check that the server runs" in err


def test_the_command_over_rest_does_without_tensorflow(server, model, photos):
    code = "import sys; sys.modules['tensorflow'] = None; from tfgalve.cli import main; main()"
    command = [sys.executable, "-c", code, "predict", "--server", server.urls["rest"], photos]
    rows = json.loads(subprocess.check_output([*command, "--json"]))
    assert [row["label"] for row in rows] == model.predict(photos).label.tolist()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_manuals_curl_examples(server, clothes, tmp_path):
    write(tmp_path / "image.png", clothes["x_test"][0])
    manual = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    examples = [
        code for code in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "curl" in code
    ]
    status, plain, explained = (
        json.loads(
            subprocess.check_output(
                code.replace("http://127.0.0.1:8501", f"--noproxy '*' {server.urls['rest']}"),
                shell=True,
                cwd=tmp_path,
            )
        )
        for code in examples
    )
    assert status["model_version_status"][0]["state"] == "AVAILABLE"
    assert plain["predictions"][0]["decision"] in ("accept", "relabel")
    assert "b64" in explained["predictions"][0]["transformed_bytes"]


@pytest.mark.skipif(not launch.find_binary(), reason="tensorflow_model_server is not installed")
def test_the_real_server(model, photos):
    with tempfile.TemporaryDirectory() as folder:
        wanted = launch.Launch(launch.model_base(model.run.folder))
        command, url = wanted.as_binary(launch.find_binary(), Path(folder, "grpc"))
        with subprocess.Popen(command) as process:
            try:
                deadline = time.monotonic() + 120
                while not Path(folder, "grpc").exists() and time.monotonic() < deadline:
                    time.sleep(0.2)
                assert_same(tfgalve.Client(url).predict(photos), model.predict(photos))
            finally:
                process.terminate()


def test_a_server_that_has_other_thresholds_than_the_run_is_refused(
    cli, server, run, photos, tmp_path, no_export
):
    command = ("predict", "--server", server.urls["rest"], "--run", run, photos, "--review")
    assert cli(*command, tmp_path / "same")[0] == 0
    tfgalve.recertify(run, max_error=0.3)
    status, out, err = cli(*command, tmp_path / "other")
    assert (status, out, "is not the one that" in err) == (2, "", True)
    assert not (tmp_path / "other").exists()
