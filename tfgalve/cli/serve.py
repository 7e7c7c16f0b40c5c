"""Start tensorflow_model_server, reachable from this machine alone."""

from argparse import Namespace
from pathlib import Path

from tfgalve.cli.arguments import Add
from tfgalve.defaults import GRPC_PORT, MODEL_NAME, REST_PORT


def declare(add: Add) -> None:
    add("base", type=Path, metavar="BASE", help="a folder of exported versions, or a run")
    add("--name", default=MODEL_NAME, help="the model's name (%(default)s)")
    add("--using", choices=("docker", "binary"), help="by default Docker, if it is running")
    add("--port", type=int, default=REST_PORT, metavar="N", help="for REST (%(default)s)")
    add("--grpc-port", type=int, default=GRPC_PORT, metavar="N", help="with Docker (%(default)s)")
    add("--socket", type=Path, metavar="PATH", help="for gRPC, with the binary (a private one)")
    add("--public", action="store_true", help="open REST to the network, without authentication")


def run(args: Namespace) -> None:
    from tfgalve.deploy import launch

    base = launch.model_base(args.base)
    wanted = launch.Launch(base, args.name, args.port, args.grpc_port, args.public)
    launch.serve(wanted, args.using, args.socket)
