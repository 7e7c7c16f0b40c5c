"""False certificates and coverage on correlated images, with and without the test by image.

python benchmarks/clusters.py          simulated groups of several size distributions
python benchmarks/clusters.py RUN      resamplings of the blocks that a run has held out

A cell gives the mean coverage, and then the fraction of certificates that are false by image.
"""

import sys
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import resampling
from scipy import special

from tfgalve.selection import search
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.policy import Evidence, tally
from tfgalve.selection.units import Units

type Sampler = Callable[[int, np.random.Generator], Evidence]

BUDGET = Budget(0.05).for_try(1)
TUNE_SPLIT_COUNT = 8
TRIALS_PER_TUNE_SPLIT = 25
GROUP_COUNT = 700
POPULATION_GROUP_COUNT = 50_000
GROUP_SIZES = {
    "85% lone, up to 6": lambda rng, n: rng.choice([1, 2, 3, 6], n, p=[0.85, 0.08, 0.04, 0.03]),
    "geometric, mean 2.5": lambda rng, n: rng.geometric(0.4, n),
    "a fifth of size 16": lambda rng, n: rng.choice([1, 16], n, p=[0.8, 0.2]),
    "Zipf, up to 60": lambda rng, n: np.minimum(rng.zipf(2.3, n), 60),
}
# The exponent of the group size in the risk, and the correlation of a group's errors given scores.
ERROR_MODELS = {
    "unrelated to size": (0, 0.5),
    "unrelated, whole groups wrong": (0, 1),
    "large groups err more, as a whole": (0.8, 1),
}


def simulate_groups(sizes: str, errors: str, count: int, rng: np.random.Generator) -> Evidence:
    exponent, correlation = ERROR_MODELS[errors]
    group_sizes = GROUP_SIZES[sizes](rng, count)
    groups = np.arange(count).repeat(group_sizes)

    def draw_uniforms(shared: float) -> np.ndarray:
        common, own = rng.normal(size=count)[groups], rng.normal(size=len(groups))
        return special.ndtr(np.sqrt(shared) * common + np.sqrt(1 - shared) * own)

    ranks = draw_uniforms(0.6)
    factors = np.minimum(group_sizes**exponent, 7)[groups] / (1 + exponent)
    wrong = draw_uniforms(correlation) < (0.004 + 0.5 * ranks**3.5) * factors
    signals = dict.fromkeys(("margin", "belief_margin", "realness"), np.float32(-ranks))
    signals |= dict.fromkeys(("first_label", "second_label"), wrong.astype(int))
    return Evidence(signals, 0 * groups, groups)


def resample_blocks(population: Evidence, count: int, rng: np.random.Generator) -> Evidence:
    chosen = rng.choice(np.unique(population.blocks), count)
    rows = [np.flatnonzero(population.blocks == block) for block in chosen]
    drawn, blocks = population[np.concatenate(rows)], np.arange(count).repeat([*map(len, rows)])
    groups = drawn.groups + blocks * (population.groups.max() + 1)
    return Evidence(drawn.signals, drawn.labels, groups, blocks)


def measure_certificates(sample: Sampler, count: int, population: Evidence) -> str:
    """Certify on samples of `count` groups or blocks, and check each result on the population."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(TUNE_SPLIT_COUNT):
        splits = sample(count, rng), sample(count, rng)
        candidates = HeldOutEvidence(*splits, None, search.Options(), True).candidates(BUDGET)
        for _ in range(TRIALS_PER_TUNE_SPLIT):
            policy = candidates.certify(sample(count, rng), BUDGET, like_tune=True)
            seen = policy and tally(policy, population)
            outcomes.append((seen.coverage, seen.error_rate > BUDGET.max_error) if seen else (0, 0))
    return "{:.1%}, {:.1%}".format(*np.mean(outcomes, axis=0))


def print_row(title: str, sample: Sampler, count: int, population: Evidence) -> None:
    with mock.patch.object(Units, "_needs_test_by_image", False):
        exact_alone = measure_certificates(sample, count, population)
    both = measure_certificates(sample, count, population)
    print(f"| {title} | {exact_alone} | {both} |", flush=True)


def main(run: str | None = None) -> None:
    search.COVERAGES = np.linspace(0, 1, 41)[1:]  # A tenth of the candidates, for speed.
    print("| | the exact test alone | with the test by image |\n| --- | ---: | ---: |")
    if run:
        population = resampling.population(run)[0]
        for count in (12, 24):
            print_row(f"{count} blocks", partial(resample_blocks, population), count, population)
        return
    for sizes in GROUP_SIZES:
        for errors in ERROR_MODELS:
            sample = partial(simulate_groups, sizes, errors)
            population = sample(POPULATION_GROUP_COUNT, np.random.default_rng(1))
            print_row(f"{sizes}: {errors}", sample, GROUP_COUNT, population)


if __name__ == "__main__":
    main(*sys.argv[1:])
