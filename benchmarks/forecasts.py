"""How often the report's ranges hold the result of a second attempt, and advice comes true.

python benchmarks/forecasts.py RUN [TRIALS]
"""

import itertools
import re
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from resampling import drawn, population

from tfgalve.errors import NotCertified
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.other_budgets import forecast_coverages
from tfgalve.selection.policy import Evidence
from tfgalve.selection.search import Options

BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1)


def print_range_table(runs: list[HeldOutEvidence]) -> None:
    print("| first budget | per class | ranges | held | median width |")
    print("| ---: | --- | ---: | ---: | ---: |")
    for per_class, max_error in itertools.product((False, True), BUDGETS[1::2]):
        tested, rows = Budget(max_error, per_class=per_class).for_try(1), []
        others = [replace(tested, max_error=e).for_try(2) for e in BUDGETS if e != max_error]
        for run in runs:
            ranges = forecast_coverages(run, tested, run.measure_coverage(tested), others)
            for budget in others if ranges else ():
                low, high = ranges[budget.max_error]
                if high:  # A forecast of a refusal is nearly always right, and is left out.
                    rows.append((low <= run.measure_coverage(budget) <= high, high - low))
        if rows:
            held, widths = np.transpose(rows)
            print(
                f"| {max_error:.0%} | {per_class} | {len(rows)} | {held.mean():.0%} | "
                f"{100 * np.median(widths):.0f} |"
            )


def advice(runs: list[HeldOutEvidence], pool: Evidence, rng: np.random.Generator) -> None:
    given, passed = Counter[str](), Counter[str]()
    for run, budget in ((run, Budget(e)) for run in runs for e in BUDGETS):
        try:
            run.certified_policy(budget.for_try(1), again := budget.for_try(2))
        except NotCertified as refusal:
            message, tries = str(refusal), {}
            if wider := re.search(r"--max-error ([\d.]+)\)", message):
                tries["a wider budget"] = run, replace(again, max_error=float(wider[1]))
            count = re.search(r"([\d,]+) (more labelled|as NEW_DATA)", message)
            kind = "N more would do" if "probably do" in message else "N more might do"
            images = int(count[1].replace(",", "")) if count else 10 * run.certify.images
            fresh = replace(run, certify=drawn(pool, images, rng), like_tune=False)
            tries[kind if count else "more are unlikely to do (ten times as many)"] = fresh, again
            given.update([*tries])
            passed.update(
                kind for kind, (split, asked) in tries.items() if split.measure_coverage(asked)
            )
    for kind, count in given.items():
        print(f"{kind}: certified in {passed[kind]} of {count}")


def main(run: str, trials: str = "20") -> None:
    (pool, sizes), rng = population(run), np.random.default_rng(0)
    runs = [
        HeldOutEvidence(*(drawn(pool, size, rng) for size in sizes), None, Options(), True)
        for _ in range(int(trials))
    ]
    print_range_table(runs)
    advice(runs, pool, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
