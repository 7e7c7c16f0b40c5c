"""Start the real `tensorflow_model_server`, without exposing it.

It listens on all interfaces and has no authentication, and no flag changes that. So by default
Docker publishes it on loopback alone, and the bare binary gets a Unix socket and no port.
"""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from socket import create_server

from tfgalve.defaults import GRPC_PORT, MODEL_NAME, REST_PORT
from tfgalve.errors import BadInput, ServerError

IMAGE = "tensorflow/serving:2.20.0"
BINARY = "tensorflow_model_server"
BINARY_VARIABLE = "TFGALVE_MODEL_SERVER"
# The server's own default, four for each core, leaves requests waiting and fails gRPC calls.
THREADS = ("--rest_api_num_threads=64", "--grpc_max_threads=64")
SECONDS_FOR_DOCKER = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    """`public` opens the REST port to the network. gRPC, which can reconfigure it, never is."""

    base: Path
    name: str = MODEL_NAME
    port: int = REST_PORT
    grpc_port: int = GRPC_PORT
    public: bool = False

    def in_docker(self, docker: str, container: str) -> tuple[list[str], str]:
        """The command, and the URL for a client."""
        source = str(self.base).replace('"', '""')  # Docker reads --mount as a line of CSV.
        return [
            *(docker, "run", "--rm", "--init", "--name", container),
            *("--env", f"MODEL_NAME={self.name}"),
            *("--publish", f"{'0.0.0.0' if self.public else '127.0.0.1'}:{self.port}:8501"),
            *("--publish", f"127.0.0.1:{self.grpc_port}:8500"),
            *("--mount", f'type=bind,"source={source}",target=/models/{self.name},readonly'),
            *(IMAGE, *THREADS),
        ], f"http://127.0.0.1:{self.port}"

    def as_binary(self, binary: str, socket: Path) -> tuple[list[str], str]:
        return [
            *(binary, f"--model_name={self.name}", f"--model_base_path={self.base}"),
            *("--port=0", f"--grpc_socket_path={socket}", *THREADS),
            *([f"--rest_api_port={self.port}"] if self.public else []),
        ], f"unix:{socket}"


def find_binary() -> str | None:
    return shutil.which(os.environ.get(BINARY_VARIABLE, BINARY))


def model_base(folder: Path) -> Path:
    """The absolute folder that holds the versions. A run folder will do."""
    for base in (folder, folder / "saved_model"):
        if any(path.parent.name.isdecimal() for path in base.glob("*/saved_model.pb")):
            return base.resolve()
    raise BadInput(
        f"{folder} holds no numbered version such as 1/saved_model.pb. Pass a run, or the folder "
        "that was given to `tfgalve export --to`."
    )


def serve(launch: Launch, using: str | None = None, socket: Path | None = None) -> None:
    """Run until the server stops. `using` is "docker" or "binary"; by default, the first found."""
    if not re.fullmatch(r"\w[\w.-]*", launch.name, re.ASCII):
        raise BadInput(f"The name {launch.name!r} must be letters, digits, '.', '-' and '_'.")
    binary = find_binary() if using != "docker" else None
    docker = _find_docker(needed=not binary) if using != "binary" and not socket else None
    # Only its owner can enter this folder, and so reach a socket in it.
    with tempfile.TemporaryDirectory(prefix="tfgalve-") as private:
        if docker:
            container = f"tfgalve-{uuid.uuid4().hex[:12]}"
            command, url = launch.in_docker(docker, container)
            stop = [docker, "stop", container]
            _refuse_busy({"--port": launch.port, "--grpc-port": launch.grpc_port})
        elif binary:
            command, url = launch.as_binary(binary, (socket or Path(private, "grpc")).resolve())
            stop = None
            _refuse_busy({"--port": launch.port} if launch.public else {})
        else:
            raise BadInput(
                "Found no model server. Install Docker (https://docs.docker.com/engine/install), "
                f"or {BINARY} (https://www.tensorflow.org/tfx/serving/setup) and put it on PATH "
                f"or in {BINARY_VARIABLE}."
            )
        if launch.public:
            log.warning("Port %d is open to the network, without authentication.", launch.port)
        log.info("Starting: %s", shlex.join(command))
        ask = ["tfgalve", "predict", "--server", url, "--name", launch.name, "IMAGE_OR_FOLDER"]
        log.info("Once it has loaded: %s", shlex.join(ask))
        if status := _run(command, stop):
            raise ServerError(f"The server stopped with status {status}. Its own log says why.")


def _find_docker(*, needed: bool) -> str | None:
    """Docker's client, if its daemon answers."""
    if not (docker := shutil.which("docker")):
        return None
    try:
        asked = _quietly([docker, "info"])
    except subprocess.TimeoutExpired:
        problem = f"no answer in {SECONDS_FOR_DOCKER} s"
    else:
        if asked.returncode == 0:
            return docker
        problem = asked.stderr.strip()
    message = f"Docker is installed, but its daemon can't be reached ({problem})."
    if needed:
        raise BadInput(f"{message} Start it, or install {BINARY} and pass --using binary.")
    log.warning("%s Using %s.", message, BINARY)
    return None


def _refuse_busy(ports: dict[str, int]) -> None:
    for option, port in ports.items():
        try:
            create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError) as error:
            raise BadInput(
                f"Port {port} is in use or can't be opened ({error}). Stop the program that "
                f"holds it, or choose another with {option}."
            ) from error


def _run(command: list[str], stop: list[str] | None) -> int:
    """The server's exit status. Whatever ends this process first stops the server."""
    # tfgalve quiets its own TensorFlow with this, and the server would then die without a word.
    environment = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    with ExitStack() as stack:
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, before)
        server = stack.enter_context(subprocess.Popen(command, env=environment))
        stack.callback(server.terminate)
        if stop:  # A container can outlive the client that started it.
            stack.callback(_quietly, stop)
        return server.wait()


def _quietly(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS_FOR_DOCKER)
