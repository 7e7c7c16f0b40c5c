"""Whether a server gives a run's present answers. A version's number can't tell that."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.answers import Answers, Decision, Stream
from tfgalve.errors import BadInput
from tfgalve.run.folder import Run
from tfgalve.selection.policy import Policy
from tfgalve.selection.scores import SCORES, Signals, familiarity, second_score

# Rounding differs between processors, so images this close to a threshold prove nothing.
ROUNDING = 1e-3
CERTAINTY_WITHIN = 0.01


def checked(stream: Stream, run_folder: Path) -> Stream:
    """`stream`, checked before and after its answers: a server can load another version."""
    run = Run.open(run_folder)

    def stream_and_check(images: Any) -> Iterator[Answers]:
        _check_served(stream, run)
        yield from stream(images)
        _check_served(stream, run)

    return stream_and_check


def _check_served(stream: Stream, run: Run) -> None:
    """Other weights change the certainties, and other thresholds the decisions next to them."""
    policy, samples = run.certificate().policy, run.samples
    signals = run.sample_signals
    rows = _next_to_thresholds(policy, signals)
    served, accepted = Answers.joined(stream(samples.images[rows])), policy.accepts(signals)[rows]
    same = (
        np.array_equal(served.label, policy.answers(signals)[rows])
        and np.array_equal(served.decision == Decision.ACCEPT, accepted)
        and np.allclose(
            served.certainty[accepted],
            signals["first_certainty"][rows][accepted],
            atol=CERTAINTY_WITHIN,
        )
    )
    if not same:
        raise BadInput(
            f"The served model is not the one that {run.folder} now has a certificate for: it "
            "decides that run's sample images differently. Serve the run's newest export, pin it "
            "with --version or --label, or name the served model's run with --run."
        )


def _next_to_thresholds(policy: Policy, signals: Signals) -> np.ndarray:
    """Of the images that each outcome has, those with the lowest and the highest scores."""
    first, second = SCORES[policy.score](signals), second_score(policy.score, signals)
    scores = np.stack([first, second, familiarity(signals)])
    by_class = [floor for floors in policy.by_class or () for floor in floors or ()]
    by_class += [floor for _, *floors in policy.guards or () for floor in floors]
    thresholds = np.array(
        [policy.accept_from, policy.relabel_from, policy.familiar_from, *by_class], float
    )
    clear = ~(np.abs(scores[..., None] - thresholds) < ROUNDING).any(axis=(0, 2))
    outcomes = [policy.accepts(signals), policy.relabels(signals), policy.familiar(signals)]
    if policy.by_class or policy.guards:
        outcomes.append(policy.suggestions(signals))
    kinds = np.unique(outcomes, axis=1, return_inverse=True)[1]
    members = (np.flatnonzero(clear & (kinds == kind)) for kind in np.unique(kinds[clear]))
    ends = [rows[scores[:, rows].argsort(1)[:, [0, -1]]] for rows in members]
    return np.unique(ends).astype(int)
