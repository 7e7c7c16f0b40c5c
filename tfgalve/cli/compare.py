"""Set runs side by side, on images that none of them has learnt from."""

from argparse import Namespace
from pathlib import Path

import tfgalve
from tfgalve.cli.arguments import Add, add_json
from tfgalve.cli.data_arguments import add_data, data_options
from tfgalve.cli.output import show


def declare(add: Add) -> None:
    add("runs", type=Path, nargs="+", metavar="RUN", help="two or more folders that fit wrote")
    add_data(add, "--data", help="labelled images to count on (those that all runs hold out)")
    add_json(add)


def run(args: Namespace) -> None:
    found = tfgalve.compare(*args.runs, data=args.data, **vars(data_options(args)))
    show(args, str(found), found.as_json())
