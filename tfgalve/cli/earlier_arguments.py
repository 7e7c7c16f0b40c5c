"""What an earlier round gives to `fit` and `inspect`: its run, and its reviews."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from tfgalve.cli.arguments import Add, given
from tfgalve.data.sources.options import DataOptions


def add_earlier(add: Add) -> None:
    about = "keep that run's splits and settings, and train its networks further"
    add("--from", dest="start_from", type=Path, metavar="RUN", help=about)
    about = "review sheets, only to train on"
    add("--reviewed", type=Path, nargs="+", default=(), metavar="CSV", help=about)


def keywords(args: Namespace) -> dict[str, Any]:
    """Only what the user gave, since the rest may come from the earlier run."""
    from tfgalve.stages.settings import Settings

    settings = given(args, Settings)
    if not settings.get("paper"):
        settings.pop("paper", None)
    return settings | given(args, DataOptions)
