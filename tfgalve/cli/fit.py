"""Train on labelled images, certify an error budget, and export."""

from argparse import BooleanOptionalAction, Namespace
from pathlib import Path

import tfgalve
from tfgalve.cli.arguments import Add, add_budget, add_json, add_schedule, add_seed
from tfgalve.cli.classifier_arguments import add_classifier
from tfgalve.cli.data_arguments import add_data
from tfgalve.cli.earlier_arguments import add_earlier, keywords
from tfgalve.cli.output import finish
from tfgalve.processor import choose_kernels
from tfgalve.quiet import import_tensorflow
from tfgalve.selection.scores import SCORES


def declare(add: Add) -> None:
    switch = BooleanOptionalAction
    add("--out", type=Path, required=True, metavar="RUN", help="a new folder for the run")
    add_budget(add)
    add("--minutes", type=float, metavar="N", help="wall-clock time for all of it")
    add_data(add)
    add_earlier(add)
    add_classifier(add)
    add_seed(add)
    add_schedule(add)
    add("--strangers", metavar="DATA", help="images of no class, to teach the gate; or none")
    add("--gate", action=switch, help="refuse strangers with GALVE (if it helps)")
    add("--relabel", action=switch, help="give doubtful images to GWIN (if it helps)")
    add("--score", metavar="NAME", help=", ".join(SCORES))
    add("--expansion", type=float, metavar="C", help="GALVE's c (chosen on the tune split)")
    add_json(add)


def run(args: Namespace) -> None:
    choose_kernels(only_batches=True)
    from tfgalve.pipeline.inheritance import resolve

    settings, options, earlier = resolve(keywords(args), args.start_from)
    import_tensorflow()
    from tfgalve.pipeline.fitting import fit_run

    extras = {"options": options, "strangers": args.strangers, "reviewed": args.reviewed}
    model = fit_run(args.data, args.out, settings, args.started, earlier=earlier, **extras)
    words, result = f"\n{model}", model.summary()
    if earlier:
        both = tfgalve.compare(earlier.folder, model)
        words, result = f"{words}\n\n{both}", result | {"comparison": both.as_json()}
    finish(args, words, result)
