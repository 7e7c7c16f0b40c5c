"""The README's picture: the first test images of each outcome, and the first strangers refused.

python benchmarks/picture.py RUN DATA STRANGERS docs/decisions.png
"""

import io
import sys

import tfgalve  # It sets TensorFlow's environment.

# isort: split
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from tfgalve.data.sources.reading import read_dataset, read_strangers

TRIED = 2000


def main(run: str, data: str, strangers: str, out: str) -> None:
    model = tfgalve.load(run)
    own = read_dataset(data).parts["test"][:TRIED].images
    others = read_strangers(strangers, model.run.shape, held_out=True)[:10]
    seen = model.explain(np.concatenate([others, own]))
    wanted = {
        "accept": seen.outcome == "accept",
        "relabel": (seen.outcome == "relabel") & (seen.label != seen.first_label),
        "reject: uncertain": seen.outcome == "uncertain",
        "reject: stranger": seen.outcome == "stranger",
    }
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    panels = figure.subfigures(1, 4, width_ratios=(2, 2.2, 2, 2), wspace=0.08)
    for panel, (title, rows) in zip(panels, wanted.items(), strict=True):
        panel.suptitle(title, weight="bold")
        charts = panel.subplots(2, 1 if title == "relabel" else 2).flat
        for axes, row in zip(charts, np.flatnonzero(rows), strict=False):
            picture, caption = seen.pixels[row, ..., 0], seen.class_name[row] or " "
            if title == "relabel":
                picture = np.hstack([picture, Image.open(io.BytesIO(seen.transformed_bytes[row]))])
                caption = f"{model.class_names[seen.first_label[row]]} → {caption}"
            axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
            axes.set(xlabel=caption, xticks=[], yticks=[])
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
