"""Check the certificate against filled review sheets."""

from argparse import Namespace
from pathlib import Path

from tfgalve.cli.arguments import Add, add_json, add_run
from tfgalve.cli.output import finish
from tfgalve.errors import NotCertified


def declare(add: Add) -> None:
    add_run(add)
    add("sheets", type=Path, nargs="+", metavar="REVIEWED.csv", help="every sheet so far")
    add_json(add)


def run(args: Namespace) -> None:
    from tfgalve.production.audit import audit
    from tfgalve.report.summary import describe_audit

    result = audit(args.run, args.sheets)
    finish(args, describe_audit(result), result)
    if result["verdict"] == "refuted":
        raise NotCertified(
            "Stop relying on the answers. Label a random sample of today's images, and run: "
            f"tfgalve certify {args.run} NEW_DATA"
        )
