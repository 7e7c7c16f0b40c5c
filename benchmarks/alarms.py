"""False alarms and delay: the audit by simulation, and the drift alarm on a run's real decisions.

python benchmarks/alarms.py RUN STRANGERS.npz, for a run of the packaged sample
"""

import sys

import numpy as np
from scipy import ndimage

import tfgalve
from tfgalve.answers import OUTCOMES
from tfgalve.data import SAMPLE
from tfgalve.production.monitoring import BY_OUTCOME, certified_counts
from tfgalve.selection.binomial import Budget
from tfgalve.selection.drift import DriftCharts
from tfgalve.selection.sequential import Reviewed, verdict
from tfgalve.selection.units import Units

TRIALS, BEFORE_THE_BREAK = 200, 5000
LOOKS = np.unique(np.geomspace(20, 10_000, 60).astype(int))


def said(wrong: np.ndarray) -> str:
    reviewed = Reviewed(wrong, np.zeros_like(wrong), Units.of(np.arange(len(wrong)), 1))
    return verdict(reviewed, Budget(0.01))


def audits(rng: np.random.Generator) -> None:
    print("| true error | ever refuted | ever holds | median reviews to a verdict |")
    print("| ---: | ---: | ---: | ---: |")
    for rate in (0, 0.005, 0.01, 0.02, 0.05):
        streams = rng.random((TRIALS, LOOKS[-1])) < rate
        words = np.array([[said(wrong[:look]) for look in LOOKS] for wrong in streams])
        delay = np.median(np.where(words != "undecided", LOOKS, np.inf).min(1))
        refuted, holds = ((words == word).any(1).mean() for word in ("refuted", "holds"))
        print(f"| {rate:.1%} | {refuted:.1%} | {holds:.1%} | {delay:,.0f} |")


def a_break(rng: np.random.Generator) -> None:
    streams = rng.random((TRIALS, BEFORE_THE_BREAK + LOOKS[-1]))
    streams = streams < np.repeat([0.005, 0.05], [BEFORE_THE_BREAK, LOOKS[-1]])
    delays = [
        next((n for n in LOOKS if said(wrong[: BEFORE_THE_BREAK + n]) == "refuted"), np.inf)
        for wrong in streams
    ]
    print(f"\nA break from 0.5% to 5% is refuted after a median of {np.median(delays):,.0f}.")


def drifts(run: str, strangers: str, rng: np.random.Generator) -> None:
    model, clean = tfgalve.load(run), np.load(SAMPLE)["x_test"].reshape(-1, 28, 28)
    letters = np.load(strangers)["x_test"].reshape(-1, 28, 28)
    streams = {
        "clean": clean,
        "noise": rng.integers(256, size=clean.shape, dtype=np.uint8),
        "blur of 1 pixel": ndimage.gaussian_filter(clean, 1, axes=(1, 2)),
        "strangers": letters[: len(clean)],
        "one stranger in ten": np.concatenate([clean[:1800], letters[:200]]),
    }
    outcomes = {
        name: np.array([OUTCOMES.index(each) for each in model.predict(images).outcome])
        for name, images in streams.items()
    }
    print("\n| the stream turns to | median images to the alarm |\n| --- | ---: |")
    for name, stream in outcomes.items():
        delays = []
        for _ in range(9):
            charts = DriftCharts(certified_counts(model.run)[BY_OUTCOME])
            charts.update(rng.permutation(outcomes["clean"]))
            alarms = (charts.update(one).any() for one in rng.permutation(stream)[:, None])
            delays.append(next((seen for seen, alarm in enumerate(alarms, 1) if alarm), np.inf))
        print(f"| {name} | {np.median(delays):,.0f} |")


if __name__ == "__main__":
    audits(np.random.default_rng(0))
    a_break(np.random.default_rng(0))
    drifts(sys.argv[1], sys.argv[2], np.random.default_rng(0))
