"""Count a run's answers and errors on labelled images."""

from argparse import Namespace

import tfgalve
from tfgalve.cli.arguments import Add, add_json, add_run
from tfgalve.cli.data_arguments import add_data, data_options
from tfgalve.cli.output import finish
from tfgalve.errors import NotCertified


def declare(add: Add) -> None:
    add_run(add)
    add_data(add)
    add("--strangers", metavar="DATA", help="also count how many of these are answered")
    add_json(add)


def run(args: Namespace) -> None:
    from tfgalve.report.summary import describe_evaluation

    options = vars(data_options(args))
    result = tfgalve.evaluate(
        tfgalve.load(args.run), args.data, strangers=args.strangers, **options
    )
    finish(args, describe_evaluation(result), result)
    if result["refuted"]:
        raise NotCertified(f"The certificate does not hold for these images. {result['problem']}")
