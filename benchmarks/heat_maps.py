"""How well heat maps point at the defects, where each photo has a mask beside it, as a .png.

python benchmarks/heat_maps.py RUN FRESH.csv

It counts the photos that have a defect and whose suggestion is right.
"""

import csv
import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, stats

import tfgalve

# In pixels, as the model sees them: one patch of the second look.
TOLERANCE = 14


def main(run: str, fresh: str) -> None:
    with Path(fresh).open(newline="") as sheet:
        labels = {Path(row["path"]): row["label"] for row in csv.DictReader(sheet)}
    masks = {path: Image.open(path.with_suffix(".png")).convert("L") for path in labels}
    paths = [path for path, mask in masks.items() if mask.getbbox()]
    explained, rows = tfgalve.load(run).explain(paths), []
    for path, name, png in zip(
        paths, explained.suggestion_name, explained.heat_map_bytes, strict=True
    ):
        picture = Image.open(io.BytesIO(png))
        red, _, blue = np.moveaxis(np.asarray(picture, int), -1, 0)
        heat = (red - blue).ravel()  # The photos are grey.
        mask = np.asarray(masks[path].resize(picture.size, Image.Resampling.BOX)) > 0
        if name == labels[path] and 0 < mask.mean() < 1:
            near = (ndimage.distance_transform_edt(~mask) <= TOLERANCE).ravel()
            inside, outside = heat[mask.ravel()], heat[~mask.ravel()]
            area = stats.mannwhitneyu(inside, outside).statistic / inside.size / outside.size
            rows.append((near[heat.argmax()], near.mean(), area))
    hits, by_chance, area = np.mean(rows, axis=0)
    print(f"{len(rows)} of {len(paths)} defects are named rightly.")
    print(f"The hottest pixel is on or near {hits:.0%} of them, and a random one {by_chance:.0%}.")
    print(f"A pixel of the defect is hotter than one outside it {area:.0%} of the time.")


if __name__ == "__main__":
    main(*sys.argv[1:])
