"""The arguments that several commands take."""

import math
from argparse import Action, ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from tfgalve.defaults import CONFIDENCE_LEVEL, MAX_ERROR, SEED

type Add = Callable[..., Any]


class AddMissLimit(Action):
    def __call__(self, _: ArgumentParser, args: Namespace, text: Any, __: Any = None) -> None:
        limits = args.max_missed = args.max_missed or {}
        if text.lower() != "none":
            classes, _sign, rate = text.rpartition("=")
            try:
                limits[classes] = min(float(rate), limits.get(classes, math.inf))
            except ValueError:
                raise ArgumentError(self, "write CLASS=RATE, such as cracked=0.02") from None


def given(args: Namespace, kind: type) -> dict[str, Any]:
    """The options that the user gave, of those that are fields of this dataclass."""
    values = {field.name: getattr(args, field.name, None) for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def add_run(add: Add) -> None:
    add("run", type=Path, metavar="RUN", help="the folder that fit wrote")


def add_json(add: Add) -> None:
    add("--json", action="store_true", help="print the result as JSON")


def add_budget(add: Add, *, usual: str | None = None) -> None:
    error, level = usual or MAX_ERROR, usual or CONFIDENCE_LEVEL
    add("--max-error", type=float, metavar="E", help=f"the share of answers wrong ({error})")
    add("--confidence-level", type=float, metavar="P", help=f"of the certificate ({level})")
    add("--per-class", action=BooleanOptionalAction, help="for each answer separately")
    about = "of the images of CLASS, or of CLASS,CLASS, the share answered as another; or none"
    add("--max-missed", action=AddMissLimit, metavar="CLASS=RATE", help=about)


def add_seed(add: Add) -> None:
    add("--seed", type=int, metavar="N", help=f"for the splits and the training ({SEED})")


def add_schedule(add: Add) -> None:
    add("--steps", type=int, metavar="N", help="train each stage for N steps")
    add("--paper", action="store_true", help="the published sizes and schedules; needs a GPU")
