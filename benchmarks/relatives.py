"""The groups found in some data, and how long that takes once the images are read.

python benchmarks/relatives.py DATA...
"""

import sys
import time

import numpy as np

from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.linking import count_of, sizes_of
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.sources.reading import open_source, read_dataset, usual_shape, within


def main(data: str) -> None:
    source = open_source(data)
    parts = read_dataset(source, within(usual_shape(source), 168)).parts
    images = parts["train"]
    started = time.perf_counter()
    found = find_relatives(Clues.of(images))
    seconds, sizes = time.perf_counter() - started, sizes_of(found.group)
    blocks = count_of(found.block) if count_of(found.block) < count_of(found.group) else ""
    print(
        f"| {data} | {len(images):,} | {count_of(found.group):,} | {sizes.max()} | "
        f"{np.mean(sizes > 1):.1%} | {blocks} | {seconds:.0f} s |"
    )


if __name__ == "__main__":
    print("| Data | Images | Groups | Largest | Joined | Blocks | Time |")
    for each in sys.argv[1:]:
        main(each)
