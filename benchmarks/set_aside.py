"""Set a third of some photos aside, in runs of files, as the fresh images of a benchmark.

python benchmarks/set_aside.py DATA OUT

It writes the sheets OUT/labelled.csv and OUT/fresh.csv. Neighbouring files are often of one object,
so each folder's files are sorted by the last number in their names, and cut into runs.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from tfgalve.data.sources.reading import read_dataset

FEWEST_RUNS, LONGEST_RUN = 9, 80


def main(data: str, out: str) -> None:
    dataset = read_dataset(data)
    folders = defaultdict(list)
    for part in dataset.parts.values():
        for origin, label in zip(part.origins, part.labels, strict=True):
            path = Path(origin).absolute()
            folders[path.parent].append((path, dataset.class_names[label]))
    sheets = {"labelled": [], "fresh": []}
    for rows in folders.values():
        rows.sort(key=lambda row: (int(re.findall(r"\d+", "0" + row[0].stem)[-1]), row))
        runs = np.array_split(rows, max(FEWEST_RUNS, len(rows) // LONGEST_RUN))
        for number, run in enumerate(runs):
            sheets["fresh" if number % 3 == 1 else "labelled"].extend(run)
    Path(out).mkdir(parents=True, exist_ok=True)
    for name, rows in sheets.items():
        with (Path(out) / f"{name}.csv").open("w", newline="") as sheet:
            csv.writer(sheet).writerows([("path", "label"), *rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
