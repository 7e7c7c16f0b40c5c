"""Show the classes, relatives and splits that fit would find, in seconds."""

from argparse import Namespace
from pathlib import Path

import tfgalve
from tfgalve.cli.arguments import Add, add_budget, add_json, add_seed
from tfgalve.cli.classifier_arguments import add_classifier
from tfgalve.cli.data_arguments import add_data
from tfgalve.cli.earlier_arguments import add_earlier, keywords
from tfgalve.cli.output import show


def declare(add: Add) -> None:
    add_budget(add)
    add_data(add)
    add_earlier(add)
    add_classifier(add)
    add_seed(add)
    add("--splits", type=Path, metavar="FILE", help="write each image's split and group, as CSV")
    add_json(add)


def run(args: Namespace) -> None:
    extras = {"splits": args.splits, "start_from": args.start_from, "reviewed": args.reviewed}
    found = tfgalve.inspect(args.data, **extras, **keywords(args))
    show(args, f"{found}\n{found.problem or ''}".rstrip(), found.as_json())
