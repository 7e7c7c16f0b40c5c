"""Share out `--minutes`, or a number of steps, among the stages."""

import logging
import math
import time
from dataclasses import dataclass

FEWEST_STEPS = 20
# With time to spare a stage runs this many times its usual length; the rest goes to the last.
LONGEST = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Length:
    """A stage ends at its step count or its deadline, whichever comes first.

    `rate` is the share of its optimizers' peak learning rates that it rises to.
    """

    steps: float = math.inf
    deadline: float = math.inf
    rate: float = 1.0

    def progress(self, step: int, since: float) -> float:
        """From 0 to 1, for a stage whose first step ended at the time `since`."""
        by_time = (time.monotonic() - since) / max(self.deadline - since, 1e-9)
        return min(max(step / self.steps, min(by_time, step / FEWEST_STEPS)), 1.0)


class TimeBudget:
    """`shares` weighs the stages to come. What one leaves unused passes to the later ones."""

    def __init__(
        self, minutes: float | None, steps: int | None, started: float, shares: dict[str, float]
    ) -> None:
        self.minutes = minutes
        self.steps = steps
        self.shares = dict(shares)
        self.deadline = started + 60 * (minutes or math.inf)

    def reserve(self, seconds: float) -> None:
        """Keep time back for what follows the training."""
        self.deadline -= seconds
        if self.deadline - time.monotonic() < seconds:
            log.warning(
                "%g minutes leave little time to train, and may be overrun: measuring and "
                "exporting alone take about %.1f seconds here. Allow more for a better model.",
                self.minutes,
                seconds,
            )

    def leave_at_least(self, seconds: float) -> None:
        self.deadline = max(self.deadline, time.monotonic() + seconds)

    def skip(self, stage: str) -> None:
        self.shares.pop(stage, None)

    def allot(self, stage: str, usual_steps: int) -> Length:
        if not self.minutes:
            return Length(steps=self.steps or usual_steps)
        share = self.shares[stage] / sum(self.shares.values())
        del self.shares[stage]
        now = time.monotonic()
        steps = LONGEST * usual_steps if self.shares else math.inf
        return Length(steps, now + share * (self.deadline - now))
