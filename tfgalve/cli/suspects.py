"""Write a review folder of the training images whose labels look wrong."""

import shlex
from argparse import Namespace
from pathlib import Path

import tfgalve
from tfgalve.cli.arguments import Add, add_json, add_run
from tfgalve.cli.data_arguments import add_data, data_options
from tfgalve.cli.output import finish
from tfgalve.production import USUAL_COUNT


def declare(add: Add) -> None:
    add_run(add)
    add_data(add, help="the data that the run was fitted on")
    add("--out", type=Path, required=True, metavar="FOLDER", help="a new review folder")
    add("--count", type=int, default=USUAL_COUNT, metavar="N", help="at most (%(default)s)")
    add_json(add)


def run(args: Namespace) -> None:
    model, options = tfgalve.load(args.run), vars(data_options(args))
    found = tfgalve.suspects(model, args.data, args.count, out=args.out, **options)
    again = ("fit", args.data, "--from", args.run, "--out", "NEW", "--reviewed")
    message = (
        f"{len(found):,} training images may have a wrong label or belong to no class. The most "
        f"probable come first.\n\nNext:\n"
        f"  label them again   tfgalve review {shlex.quote(str(args.out))}\n"
        f"  learn from that    tfgalve {shlex.join(map(str, (*again, args.out / 'review.csv')))}"
    )
    result = {"folder": str(args.out) if found else None, "suspects": [*map(vars, found)]}
    finish(args, message if found else "No training label looks wrong.", result)
