"""Time two things side by side, and print the result as a row of a Markdown table."""

import timeit
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

HEADER = "| | baseline | tfgalve | times as fast |\n| --- | ---: | ---: | ---: |"


def in_turns(calls: Sequence[Callable[[], object]], rounds: int) -> np.ndarray:
    """Seconds, `[calls, rounds]`. One more round comes first, to warm them up."""
    seconds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(rounds + 1)]
    return np.array(seconds[1:]).T


def spread(values: ArrayLike, unit: str = "") -> str:
    """The median, and the lowest and highest."""
    low, middle, high = (f"{x:.3g}" for x in np.quantile(np.asarray(values), (0, 0.5, 1)))
    return f"{middle}{unit}" + (f" ({low} to {high})" if low != high else "")


def show(title: str, baseline: ArrayLike, ours: ArrayLike, unit: str = "s") -> None:
    """Both hold seconds, one figure a round."""
    scale = 1000 if unit == "ms" else 1
    times = (f"{scale * np.median(np.asarray(each)):.3g} {unit}" for each in (baseline, ours))
    print(f"| {title} | {' | '.join(times)} | {spread(np.divide(baseline, ours))} |", flush=True)
