"""Arguments in, messages out. TensorFlow is imported only once the arguments are good.

Each command is a module, whose docstring is its help, with `declare` and `run`.
"""

import argparse
import io
import logging
import sys
import time
from importlib import metadata
from typing import Any

import tfgalve
from tfgalve.cli import (
    audit,
    certify,
    compare,
    demo,
    evaluate,
    export,
    fit,
    inspect,
    pick,
    predict,
    reproduce,
    review,
    serve,
    suspects,
)
from tfgalve.errors import BadInput, NotCertified

COMMANDS = (
    *(demo, inspect, fit, certify, evaluate, predict, export, serve),
    *(review, audit, pick, suspects, compare, reproduce),
)
EXIT_STATUSES = "Exit status: 0 done, 2 bad input, 3 no certificate (none passed, or refuted)."

log = logging.getLogger("tfgalve")


class ShowVersion(argparse.Action):
    """Unlike argparse's own, it reads the package's metadata only when it is asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(metadata.version("tfgalve"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("tfgalve", description=tfgalve.__doc__, epilog=EXIT_STATUSES)
    top.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=about, description=about)
        command.set_defaults(command=module)
        module.declare(command.add_argument)
    return top


def main(arguments: list[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    args = parser().parse_args(words or ["--help"], argparse.Namespace(started=time.monotonic()))
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name can be any bytes.
        sys.stdout.reconfigure(errors="backslashreplace")
    resume = " The same command goes on from the last checkpoint." if args.command is fit else ""
    try:
        args.command.run(args)
    except (BadInput, NotCertified) as error:
        log.error("%s%s", error, resume if isinstance(error, OSError) else "")
        return 2 if isinstance(error, BadInput) else 3
    except KeyboardInterrupt:
        log.error("Interrupted.%s", resume)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        sys.stdout = None
    except OSError as error:
        log.error("Can't read or write a file: %s.%s", error, resume)
        return 2
    return 0
