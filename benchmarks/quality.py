"""What a run's second look adds to plain accuracy, and how many strangers it answers.

python benchmarks/quality.py RUN DATA [STRANGERS ...]
"""

import sys
from pathlib import Path

import tfgalve  # It sets TensorFlow's environment.

# isort: split
import numpy as np

from tfgalve.data.sources.reading import read_dataset, read_strangers
from tfgalve.reproduce.published import THRESHOLDS


def main(run: str, data: str, *sets: str) -> None:
    model = tfgalve.load(run)
    test = model.run.held_out.test
    signals, labels = test.signals, test.labels
    errors = np.mean(signals["first_label"] != labels)
    print(f"without GWIN: {1 - errors:.2%} right")
    for threshold in THRESHOLDS:
        rejected = signals["first_certainty"] < threshold
        left = np.mean(
            np.where(rejected, signals["second_label"], signals["first_label"]) != labels
        )
        print(f"τ = {threshold}: {1 - left:.2%} right, {1 - left / errors:.1%} of errors removed")

    shape = model.run.shape
    strangers = {Path(each).stem: read_strangers(each, shape, held_out=True) for each in sets} | {
        "blank": np.stack([np.full(shape, level, np.uint8) for level in range(256)]),
        "noise": np.random.default_rng(0).integers(256, size=(1000, *shape), dtype=np.uint8),
        "upside down": read_dataset(data, shape).parts["test"].images[:, ::-1],
    }
    for name, images in strangers.items():
        print(
            f"{name}: {np.mean(model.predict(images).label >= 0):.2%} of {len(images):,} answered"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
