"""Write a run's SavedModel as the next version under BASE."""

from argparse import Namespace
from pathlib import Path

import tfgalve
from tfgalve.cli.arguments import Add, add_json, add_run
from tfgalve.cli.output import finish


def declare(add: Add) -> None:
    add_run(add)
    add("--to", type=Path, required=True, metavar="BASE", help="the server's model base path")
    add_json(add)


def run(args: Namespace) -> None:
    folder = tfgalve.load(args.run).export(args.to)
    finish(args, f"Exported {folder}", {"export": str(folder), "version": int(folder.name)})
