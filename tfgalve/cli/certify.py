"""Certify a run for a new budget or on fresh labels, without training."""

from argparse import Namespace

import tfgalve
from tfgalve.cli.arguments import Add, add_budget, add_json, add_run, given
from tfgalve.cli.data_arguments import add_data, data_options
from tfgalve.cli.output import finish
from tfgalve.selection.scores import SCORES


def declare(add: Add) -> None:
    add_run(add)
    add_budget(add, usual="as now")
    add_data(add, nargs="?", help="fresh labelled images")
    add("--score", metavar="NAME", help=f"rank by another: {', '.join(SCORES)} (as now)")
    add_json(add)


def run(args: Namespace) -> None:
    from tfgalve.selection.binomial import Budget

    options = given(args, Budget) | vars(data_options(args))
    model = tfgalve.recertify(args.run, args.data, score=args.score, **options)
    finish(args, f"\n{model}", model.summary())
