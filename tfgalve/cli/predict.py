"""Accept, relabel or reject images, as CSV on stdout."""

from __future__ import annotations

import json
import sys
import textwrap
from argparse import ArgumentTypeError, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tfgalve
from tfgalve.cli.arguments import Add, add_json
from tfgalve.defaults import MODEL_NAME, REVIEWED_SHARE, TIMEOUT_SECONDS
from tfgalve.errors import BadInput
from tfgalve.quiet import import_tensorflow

if TYPE_CHECKING:
    from tfgalve.answers import Answers, Stream

USUAL = " (%(default)s)"

type Row = dict[str, Any]


def declare(add: Add) -> None:
    add("paths", type=Path, nargs="+", metavar="[RUN] IMAGE_OR_FOLDER", help="no RUN with --server")
    add("--server", metavar="URL", help="http://HOST:8501, grpc://HOST:8500 or unix:/PATH")
    add("--name", default=MODEL_NAME, help=f"the model's name on the server{USUAL}")
    add("--version", type=int, metavar="N", help="pin a version on the server")
    add("--label", help="pin a version label on the server, such as stable")
    add("--timeout", type=float, default=TIMEOUT_SECONDS, help=f"seconds for a request{USUAL}")
    add("--run", type=Path, help="the served model's run, for --review or --logdir with --server")
    add("--review", type=Path, metavar="FOLDER", help="write a folder for `tfgalve review`")
    add("--sample", type=_share, default=REVIEWED_SHARE, help=f"share of answers to review{USUAL}")
    add("--logdir", type=Path, metavar="FOLDER", help="log to TensorBoard, and watch for drift")
    add_json(add)


def run(args: Namespace) -> None:
    from tfgalve.data.images.listing import existing, named_files

    run, *images = [args.run, *args.paths] if args.server else args.paths
    if not images or (run and run.is_file()):
        raise BadInput("Name the run and then the images: tfgalve predict RUN IMAGE_OR_FOLDER")
    if (args.review or args.logdir) and not run:
        raise BadInput("--review and --logdir need the served model's certificate. Add --run RUN.")
    paths = [existing(path) for path in images]  # Before the first row, not after an hour of them.
    stream = _stream(args, run)
    if args.review or args.logdir:
        from tfgalve.production.predicting import predict_in_production

        files = (file for path in paths for file in named_files(path))
        batches = predict_in_production(stream, files, run, args.review, args.sample, args.logdir)
    else:
        batches = stream(paths)
    first = next(batches)  # An early error leaves stdout empty, without even a header.
    try:
        (_print_json if args.json else _print_csv)(_rows(chain([first], batches)))
    except BrokenPipeError:
        if args.review or args.logdir:  # They are about every image, whatever `head` wants.
            deque(batches, maxlen=0)
        raise


def _stream(args: Namespace, run: Path) -> Stream:
    if run or not args.server.startswith("http"):
        import_tensorflow()
    if not args.server:
        return tfgalve.load(run).stream
    options = {"version": args.version, "label": args.label, "timeout": args.timeout}
    stream = tfgalve.Client(args.server, args.name, **options).stream
    if not run:
        return stream
    from tfgalve.production.served_version import checked

    return checked(stream, run)


def _rows(batches: Iterable[Answers]) -> Iterator[Row]:
    for answers in batches:
        yield from answers.rows()
        sys.stdout.flush()


def _print_csv(rows: Iterable[Row]) -> None:
    from tfgalve.answers import COLUMNS
    from tfgalve.data.sources.sheets import write_sheet

    write_sheet(sys.stdout, COLUMNS, rows)


def _print_json(rows: Iterable[Row]) -> None:
    """One array, which `json.dump` could write only once it had every row."""
    for at, row in enumerate(rows):
        print(
            "," if at else "[", textwrap.indent(json.dumps(row, indent=2), "  "), sep="\n", end=""
        )
    print("\n]")


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError("must lie between 0 and 1. For 10%, write 0.1")
    return float(text)
