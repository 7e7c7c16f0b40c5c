"""Every command that a user runs, start-up included: its time and peak memory.

python benchmarks/commands.py FASHION_MNIST
"""

import contextlib
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from timing import spread

from tfgalve.data.sources.reviews import read_reviews

TFGALVE = (sys.executable, "-m", "tfgalve")
MILLION = (
    "import numpy as np, tfgalve; scores = np.random.default_rng(0).random(10**6);"
    "tfgalve.certify(scores, np.random.default_rng(1).random(10**6) < 0.9 + scores / 9)"
)
QUICK = {
    "`--help`": (*TFGALVE, "--help"),
    "an argument error": (*TFGALVE, "fit", "x", "--out", "y", "--max-error", "5"),
    "`import tfgalve`": (sys.executable, "-c", "import tfgalve"),
    "`tfgalve.certify`, a million scores": (sys.executable, "-c", MILLION),
}
# The steps are fixed, so that the times show the cost of the data.
FIT = ("--classifier", "lenet", "--steps", "100", "--max-error", "0.9")
PREDICTED = 1000

type Arrays = tuple[np.ndarray, np.ndarray]


def run(*words: object, status: int = 0) -> tuple[float, float]:
    """Seconds and gigabytes."""
    with tempfile.NamedTemporaryFile("r") as memory:
        started = time.perf_counter()
        # GNU time, since a child of this process would count this process's memory as its own.
        command = ["time", "--quiet", "--format=%M", "--output", memory.name, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode != status:
            sys.exit(done.stderr[-2000:])
        return seconds, int(memory.read()) / 1e6


def data_sets(images: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, Arrays]]:
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(labels < 2)[:1000]
    yield "1,000 grey, 2 classes", (images[rows], labels[rows])

    tints = rng.integers(20, size=20_000)
    colours = rng.uniform(0.2, 1, (20, 1, 1, 3)).astype(np.float32)
    tinted = (images[:20_000] * colours[tints]).astype(np.uint8)
    yield "20,000 colour, 200 classes", (tinted, 20 * labels[:20_000] + tints)

    # Each is the left of one image and the right of another, so that few are near copies.
    left, right = rng.integers(len(images), size=(2, 600_000))
    spliced = np.concatenate([images[left, :, :14], images[right, :, 14:]], axis=2)
    yield "600,000 grey, 10 classes", (spliced, labels[left])


def fill_in(sheet: Path) -> None:
    """Label each row with the model's answer, and each rejected image with "none"."""
    class_names = json.loads(sheet.with_name("review.json").read_bytes())["class_names"]
    labels = {x.row.cells["seal"]: x.seal.label for x in read_reviews([sheet], class_names)}
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [
            row | {"true_class": [*class_names, "none"][labels[row["seal"]]]}
            for row in csv.DictReader(file)
        ]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def every_command(images: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, tuple]]:
    np.savez("data.npz", x_train=images, y_train=labels)
    Path("new").mkdir()
    for row, image in enumerate(images[:PREDICTED]):
        Image.fromarray(image.squeeze()).save(f"new/{row}.png")
    yield "`fit`", run(*TFGALVE, "fit", "data.npz", "--out", "run", *FIT)
    yield "`certify`, with report and export", run(*TFGALVE, "certify", "run", "--max-error", 0.91)
    yield "`evaluate`", run(*TFGALVE, "evaluate", "run", "data.npz")
    yield "`export`", run(*TFGALVE, "export", "run", "--to", "base")
    yield "`predict`, one image", run(*TFGALVE, "predict", "run", "new/0.png")
    yield "`predict --review`, 1,000", run(*TFGALVE, "predict", "run", "new", "--review", "sheet")
    fill_in(Path("sheet/review.csv"))
    yield "`audit`", run(*TFGALVE, "audit", "run", "sheet/review.csv")


def main(data: str) -> None:
    print("| | seconds |\n| --- | ---: |")
    for title, command in QUICK.items():
        seconds = [run(*command, status=2 * ("error" in title))[0] for _ in range(6)]
        print(f"| {title} | {spread(seconds[1:])} |", flush=True)

    from tfgalve.data.sources.reading import read_dataset

    train, table = read_dataset(data).parts["train"], {}
    for name, arrays in data_sets(train.images, train.labels):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            table[name] = dict(every_command(*arrays))
    print(f"\n| | {' | '.join(table)} |\n| --- |{' ---: |' * len(table)}")
    for title in table[name]:
        cells = ("{:.1f} s, {:.1f} GB".format(*column[title]) for column in table.values())
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
