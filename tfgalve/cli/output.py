"""A command's result: in words on stderr, and with `--json` on stdout."""

import json
import logging
from argparse import Namespace
from typing import Any

log = logging.getLogger(__name__)


def show(args: Namespace, words: str, result: dict[str, Any]) -> None:
    """For a command whose words are its result, and so belong in a pager or a file."""
    if args.json:
        finish(args, words, result)
    else:
        print(words)


def finish(args: Namespace, message: str, result: dict[str, Any]) -> None:
    log.info("%s", message)
    if args.json:
        print(json.dumps(result, indent=2))
