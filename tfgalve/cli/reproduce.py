"""Measure a paper's tables and figures, beside the published ones."""

from argparse import Namespace
from pathlib import Path

from tfgalve.cli.arguments import Add, add_json, add_schedule, add_seed, given
from tfgalve.cli.data_arguments import add_data, data_options
from tfgalve.cli.output import finish
from tfgalve.quiet import import_tensorflow


def declare(add: Add) -> None:
    add("method", choices=("galve", "gwin"))
    add("--out", type=Path, required=True, metavar="FOLDER", help="a new folder for the results")
    add_data(add)
    add(
        "--strangers",
        metavar="DATA",
        help="images that should not be answered (for galve, made-up ones)",
    )
    add_seed(add)
    add_schedule(add)
    add_json(add)


def run(args: Namespace) -> None:
    from tfgalve.stages.settings import Settings

    settings, options = Settings(**given(args, Settings)), data_options(args)
    import_tensorflow()
    from tfgalve.data.sources.reading import open_source
    from tfgalve.reproduce import galve, gwin

    reproduce = galve.reproduce_galve if args.method == "galve" else gwin.reproduce_gwin
    results = reproduce(open_source(args.data, options), args.out, settings, args.strangers)
    finish(args, f"The results are in {args.out / args.method}.md", results)
