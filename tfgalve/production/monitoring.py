"""Watch a stream of decisions without labels: TensorBoard, and an alarm for drift."""

import json
import logging
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tfgalve.answers import OUTCOMES, Answers, Decision, Stream
from tfgalve.atomic import as_json, write_text
from tfgalve.data.relatives.linking import count_of
from tfgalve.errors import BadInput
from tfgalve.progress import image_bar
from tfgalve.run.folder import Run
from tfgalve.selection.drift import DriftCharts
from tfgalve.selection.policy import tally
from tfgalve.training.tensorboard import StageLog

WINDOW = 256
STATE_FILE = "drift.json"
LOCK_FILE = ".drift-lock"
# The two sets of charts, as drift.json names their state.
BY_OUTCOME, BY_CLASS = "levels", "class_levels"

log = logging.getLogger(__name__)


def predict_monitored(
    stream: Stream, paths: Iterable[Path], run: Run, logdir: Path
) -> Iterator[Answers]:
    """Predict and log. Calls that share a `logdir` continue one stream, also concurrent calls."""
    digest, expected = run.certificate().digest, certified_counts(run)
    with _update_state(logdir):  # An unusable `logdir` fails before the first prediction.
        pass

    with StageLog(logdir) as board, image_bar("Monitoring", 0) as bar:
        files = iter(paths)
        outcomes, classes = array("i"), array("i")
        while window := list(islice(files, WINDOW)):
            answers = _log_window(stream, window, board, logdir)
            outcomes.extend(map(OUTCOMES.index, answers.outcome))
            classes.extend(answers.suggestion[answers.decision != Decision.INVALID].tolist())
            bar.update(len(answers))
            yield answers
        class_names = [f"class {name}" for name in run.class_names]
        with _update_state(logdir) as state:
            levels = state if state.get("certificate") == digest else {}
            charts = {key: DriftCharts(counts, levels.get(key)) for key, counts in expected.items()}
            rng = np.random.default_rng(board.step)
            # Files often come sorted by class, and a run of one class is no drift.
            changes = [
                *_changes(charts[BY_OUTCOME], rng.permutation(outcomes), OUTCOMES),
                *_changes(charts[BY_CLASS], rng.permutation(classes), class_names),
            ]
            state.update({key: chart.levels.tolist() for key, chart in charts.items()})
            state.update(certificate=digest, alarms=changes)
        board.scalars({"drift_alarm": float(bool(changes))})

    if changes:
        log.warning(
            "Drift alarm: %s. The certificate may no longer hold. Check a sample of the answers "
            "with --review and `tfgalve audit`.",
            "; ".join(changes),
        )


@contextmanager
def _update_state(logdir: Path) -> Iterator[dict[str, Any]]:
    """Read drift.json, yield it for changes, and write it back, all under one lock."""
    state_file = logdir / STATE_FILE
    try:
        logdir.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(logdir / LOCK_FILE):
            state = json.loads(state_file.read_bytes()) if state_file.exists() else {}
            state = {"images": 0, "alarms": []} | state
            yield state
            write_text(state_file, as_json(state))
    except (OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"Can't log to {logdir} ({error}). Choose another --logdir.") from error


def certified_counts(run: Run) -> dict[str, np.ndarray]:
    """How often each of `OUTCOMES`, and each suggested class, came up on the certify split.

    Relatives say little more of a rate than one of them does, so the counts are of groups.
    """
    policy, certify = run.certificate().policy, run.held_out.certify
    seen, scale = tally(policy, certify), count_of(certify.groups) / certify.images
    outcomes = np.array([seen.accepted, seen.relabelled, seen.uncertain, seen.strangers, 0])
    classes = np.bincount(policy.suggestions(certify.signals), minlength=len(run.class_names))
    return {BY_OUTCOME: scale * outcomes, BY_CLASS: scale * classes}


def _changes(charts: DriftCharts, kinds: np.ndarray, names: Sequence[str]) -> list[str]:
    return [
        f"{names[kind]} {('rose', 'fell')[way]} ({charts.certified[kind]:.1%} when certified, "
        f"{np.mean(kinds == kind):.1%} of these images)"
        for way, kind in np.argwhere(charts.update(kinds))
    ]


def _log_window(stream: Stream, paths: list[Path], board: StageLog, logdir: Path) -> Answers:
    started = time.perf_counter()
    answers = Answers.joined(stream(paths))
    elapsed_seconds = time.perf_counter() - started
    with _update_state(logdir) as state:
        state["images"] += len(paths)
        board.step = state["images"]
    board.scalars({"milliseconds_an_image": 1000 * elapsed_seconds / len(paths)})
    rates = {name: answers.outcome == name for name in OUTCOMES}
    rates[Decision.REJECT] = answers.decision == Decision.REJECT
    board.scalars({f"rate/{name}": rows.mean() for name, rows in rates.items()})
    for name in ("certainty", "reliability"):
        board.histogram(name, answers[name][answers.decision != Decision.INVALID])
    return answers
