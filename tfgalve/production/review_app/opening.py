"""Open a review folder, with what it needs from its run."""

import json
from collections.abc import Sequence
from pathlib import Path

from tfgalve.data.sources.reviews import ABOUT, SHEET, read_reviews
from tfgalve.errors import BadInput
from tfgalve.production.review_app.desk import Desk
from tfgalve.production.review_app.sheet import OpenSheet
from tfgalve.run.folder import Run


def open_desk(
    folder: Path,
    run: Path | None = None,
    earlier: Sequence[Path] = (),
    *,
    rejects_only: bool = False,
) -> Desk:
    """Labelling needs no run, so the folder can go to another machine."""
    if not (folder / SHEET).is_file():
        raise BadInput(
            f"{folder} holds no {SHEET}. Name the folder that `tfgalve predict --review` wrote. "
            f"If its table was renamed, rename it back to {SHEET}."
        )
    class_names = Run.open(run).class_names if run else None
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        run, class_names = run or Path(about["run"]), about["class_names"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        if not run or not class_names:
            raise BadInput(
                f"{folder} has no {ABOUT} that names its classes. Add --run RUN, with the run "
                "whose model wrote it."
            ) from error
    read_reviews(earlier, class_names)  # A mistyped name is better found before the work.
    desk = Desk(OpenSheet(folder, class_names), run, earlier, rejects_only)
    if not desk.total:
        remedy = " outside the audit's sample. Leave out --rejects-only" * rejects_only
        raise BadInput(f"{folder / SHEET} has no {'rejects' if remedy else 'images'}{remedy}.")
    return desk
