"""The settings that `fit --from` takes over from the earlier run."""

import math
import os
from pathlib import Path
from typing import Any

from tfgalve.data.sources.options import DataOptions
from tfgalve.defaults import BRIEF_MINUTES
from tfgalve.errors import BadInput
from tfgalve.run.folder import Run
from tfgalve.stages.settings import FROM_SCRATCH, Settings, is_pretrained

GROUPING = ("group", "group_pattern", "groups")
OF_THE_CLASSIFIER = ("classifier", "held_out", "preprocessing", "class_order")
LENGTH = ("minutes", "steps")


def resolve(
    keywords: dict[str, Any], start_from: str | os.PathLike | None
) -> tuple[Settings, DataOptions, Run | None]:
    """With a run to start from, what the keywords leave open is as it was there."""
    earlier, keywords = None, dict(keywords)
    if start_from is not None:
        earlier = Run.open(Path(start_from).expanduser())
        _ = earlier.history  # A run without one is refused before any data is read.
        given = {name: value for name, value in keywords.items() if value is not None}
        keywords = _grouping(earlier, given) | _settings(earlier, given) | given
    options = DataOptions.take_from(keywords)
    return Settings(**keywords), options, earlier


def _settings(earlier: Run, given: dict[str, Any]) -> dict[str, Any]:
    before = earlier.record.settings
    left_out = (*LENGTH, *(OF_THE_CLASSIFIER if "classifier" in given else ()))
    taken: dict[str, Any] = {name: value for name, value in before.items() if name not in left_out}
    name = taken.get("classifier")
    if name and before["held_out"] and name not in FROM_SCRATCH and not is_pretrained(name):
        raise BadInput(
            f"{earlier.folder} certifies your own model, {name}. Pass it again with --classifier, "
            "and say with --held-out which images it has never seen."
        )
    if earlier.is_certified:  # `certify` may have changed the promise since.
        now = earlier.certificate()
        taken |= {
            "max_error": now.max_error,
            "confidence_level": now.confidence_level,
            "per_class": now.budget.per_class,
            "max_missed": {",".join(x.classes): x.max_missed for x in now.max_missed or ()} or None,
            "score": now.asked_score or before["score"],
        }
    was_brief = (before["minutes"] or math.inf) < BRIEF_MINUTES
    if was_brief and before["relabel"] is None and not given.keys() & LENGTH:
        taken["relabel"] = False  # GWIN from nothing would take longer than all of that run.
    return taken


def _grouping(earlier: Run, given: dict[str, Any]) -> dict[str, Any]:
    before = earlier.record.grouping
    if given.keys() & GROUPING:
        return {}
    if before.get("groups"):
        raise BadInput(
            f"{earlier.folder} was given groups=, without which the relatives of its images can't "
            "be told. Pass them for all images, or name them with --group or --group-pattern."
        )
    return dict(before)
