"""Write a review folder of the unlabelled images that would teach the model most."""

import shlex
from argparse import Namespace
from pathlib import Path

import tfgalve
from tfgalve.cli.arguments import Add, add_json, add_run
from tfgalve.cli.output import finish
from tfgalve.defaults import SEED
from tfgalve.production import USUAL_COUNT
from tfgalve.quiet import import_tensorflow


def declare(add: Add) -> None:
    add_run(add)
    add("paths", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER", help="images without labels")
    add("--out", type=Path, required=True, metavar="FOLDER", help="a new review folder")
    add("--count", type=int, default=USUAL_COUNT, metavar="N", help="at most (%(default)s)")
    add("--seed", type=int, default=SEED, metavar="N", help="for the draws (%(default)s)")
    add_json(add)


def run(args: Namespace) -> None:
    from tfgalve.data.images.listing import existing

    paths = [existing(path) for path in args.paths]
    import_tensorflow()
    from tfgalve.production.picking import pick

    picked = pick(tfgalve.load(args.run), paths, args.count, out=args.out, seed=args.seed)
    folder, sheet = (shlex.quote(str(path)) for path in (args.out, args.out / "review.csv"))
    message = (
        f"Picked {len(picked.paths):,} images, the most useful first. They are no random sample, "
        f"so they can't check a certificate.\n\nNext:\n"
        f"  label them        tfgalve review {folder}\n"
        f"  learn from them   tfgalve fit DATA --out NEW --reviewed {sheet}"
    )
    finish(args, message, {"folder": str(args.out), "paths": picked.paths})
