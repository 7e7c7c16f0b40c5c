"""The share of strangers that a run answers, beside a threshold on its own confidence.

python benchmarks/near_strangers.py RUN FRESH STRANGERS

Both are images. The threshold is set to answer as many of the FRESH ones as the run does.
"""

import sys

import numpy as np

import tfgalve


def main(run: str, fresh: str, strangers: str) -> None:
    familiar, strange = map(tfgalve.load(run).predict, (fresh, strangers))
    coverage = np.mean(familiar.label >= 0)
    threshold = np.quantile(familiar.certainty, 1 - coverage)
    print(f"It answers {coverage:.1%} of the fresh images.")
    print(f"Of the strangers, it answers {np.mean(strange.label >= 0):.1%},", end=" ")
    print(f"and confidence alone {np.mean(strange.certainty >= threshold):.1%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
