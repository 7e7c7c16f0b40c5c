"""`tfgalve serve`, with only fakes on PATH, and only ports that the tests have made."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tfgalve.deploy import launch

# It notes each call. FAKE says whether `docker info` fails, and whether a server goes on running.
FAKE = """
import json, os, sys, time
with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as notes:
    level = os.environ.get("TF_CPP_MIN_LOG_LEVEL")
    print(json.dumps({"words": sys.argv[1:], "level": level, "pid": os.getpid()}), file=notes)
if sys.argv[1] == "info" and os.environ.get("FAKE") == "no daemon":
    sys.exit("Cannot connect to the Docker daemon")
if sys.argv[1] not in ("info", "stop") and os.environ.get("FAKE") == "running":
    print("running", flush=True)
    time.sleep(60)
"""


@pytest.fixture
def base(tmp_path):
    version = tmp_path / 'my, "best": models' / "3"
    version.mkdir(parents=True)
    (version / "saved_model.pb").touch()
    return version.parent


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """Put a fake on an otherwise empty PATH; give a reader of the calls."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv(launch.BINARY_VARIABLE, raising=False)

    def install(name):
        (tmp_path / name).write_text(f"#!{sys.executable}{FAKE}")
        (tmp_path / name).chmod(0o700)
        return lambda: [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return install


@pytest.fixture
def ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return "--port", str(a.getsockname()[1]), "--grpc-port", str(b.getsockname()[1])


def after(flag, words):
    return [words[index + 1] for index, word in enumerate(words) if word == flag]


def test_docker_publishes_on_loopback_unless_asked(cli, install, base, ports):
    calls, rest, grpc = install("docker"), f"{ports[1]}:8501", f"127.0.0.1:{ports[3]}:8500"
    assert cli("serve", base, *ports)[0] == 0
    words = calls()[-2]["words"]
    assert after("--publish", words) == [f"127.0.0.1:{rest}", grpc]
    mount = next(csv.reader(after("--mount", words)))
    assert mount == ["type=bind", f"source={base}", "target=/models/tfgalve", "readonly"]
    assert words[-3:] == [launch.IMAGE, "--rest_api_num_threads=64", "--grpc_max_threads=64"]
    assert "without authentication" in cli("serve", base, "--public", *ports)[2]
    assert after("--publish", calls()[-2]["words"]) == [f"0.0.0.0:{rest}", grpc]


def test_the_binary_opens_no_port_unless_asked_and_keeps_its_log(cli, install, base, ports):
    calls = install(launch.BINARY)
    status, _, err = cli("serve", base, *ports)
    flags = dict(word.split("=", 1) for word in calls()[-1]["words"])
    assert (status, flags["--port"], flags["--model_base_path"]) == (0, "0", str(base))
    assert "--rest_api_port" not in flags
    assert flags["--grpc_max_threads"] == flags["--rest_api_num_threads"] == "64"
    assert f"--server unix:{flags['--grpc_socket_path']}" in err
    assert os.environ["TF_CPP_MIN_LOG_LEVEL"]
    assert calls()[-1]["level"] is None
    cli("serve", base, "--public", *ports)
    assert {f"--rest_api_port={ports[1]}", "--port=0"} <= set(calls()[-1]["words"])


def test_what_is_missing_is_named(cli, base):
    assert "Install Docker" in cli("serve", base)[2]
    assert "no numbered version" in cli("serve", base / "3")[2]
    assert "must be letters" in cli("serve", base, "--name", "a,b")[2]


def test_docker_without_its_daemon(cli, install, base, ports, monkeypatch):
    monkeypatch.setenv("FAKE", "no daemon")
    calls = install("docker")
    status, _, err = cli("serve", base, *ports)
    assert status == 2
    assert "daemon can't be reached (Cannot connect to the Docker daemon). Start it" in err
    install(launch.BINARY)
    assert cli("serve", base, *ports)[0] == 0
    assert [call["words"][0] for call in calls()] == ["info", "info", "--model_name=tfgalve"]


@pytest.mark.parametrize(
    ("program", "option"), [("docker", "--grpc-port"), (launch.BINARY, "--port")]
)
def test_a_busy_port(cli, install, base, ports, program, option):
    install(program)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        status, _, err = cli("serve", base, "--public", *ports, option, port)
    assert status == 2
    assert f"Port {port} is in use" in err
    assert err.endswith(f"{option}.\n")


@pytest.mark.parametrize("program", ["docker", launch.BINARY])
def test_sigterm_stops_the_server_and_its_container(install, base, ports, program, monkeypatch):
    monkeypatch.setenv("FAKE", "running")
    calls, command = install(program), [sys.executable, "-m", "tfgalve", "serve", base, *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]) as serve:
        assert serve.stdout.readline() == b"running\n"
        server = calls()[-1]
        serve.terminate()
        assert serve.wait(20) == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(server["pid"], 0)
    if program == "docker":
        assert calls()[-1]["words"] == ["stop", *after("--name", server["words"])]
