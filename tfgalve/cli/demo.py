"""Train and certify on a sample of Fashion-MNIST, in under 5 minutes."""

from argparse import Namespace
from pathlib import Path

from tfgalve.cli.arguments import Add, add_json
from tfgalve.cli.output import finish
from tfgalve.quiet import import_tensorflow


def declare(add: Add) -> None:
    add("--out", type=Path, metavar="RUN", help="a new folder for the run (runs/demo)")
    add_json(add)


def run(args: Namespace) -> None:
    import_tensorflow()
    from tfgalve.pipeline.demo import run_demo, show_examples

    model = run_demo(args.out, args.started)
    finish(args, f"\n{show_examples(model)}\n\n{model}", model.summary())
