"""Every stage for real, on the sample of Fashion-MNIST in the package."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

from tfgalve.answers import Decision
from tfgalve.data import SAMPLE
from tfgalve.data.sources.reading import read_dataset
from tfgalve.pipeline.fitting import fit_run
from tfgalve.pipeline.model import Model
from tfgalve.report.terminal import side_by_side
from tfgalve.stages.settings import Settings

SETTINGS = Settings(max_error=0.05, classifier="lenet", minutes=3.5)
SHOWN = 3


def run_demo(out: Path | None, started: float) -> Model:
    later = (Path(f"runs/demo-{number}") for number in itertools.count(2))
    free = (path for path in itertools.chain([Path("runs/demo")], later) if not path.exists())
    return fit_run(SAMPLE, out or next(free), SETTINGS, started)


def show_examples(model: Model) -> str:
    """Draw some test images of each decision, and save them under examples/ for `predict`."""
    test = read_dataset(SAMPLE).parts["test"]
    images = test.images
    answers = model.predict(images)
    folder = model.run.folder / "examples"
    folder.mkdir()
    sections = []
    for decision in (Decision.ACCEPT, Decision.RELABEL, Decision.REJECT):
        rows = np.flatnonzero(answers.decision == decision)[:SHOWN]
        captions = []
        for row in rows:
            Image.fromarray(images[row, ..., 0]).save(folder / f"{decision}-{row}.png")
            truth = model.class_names[test.labels[row]]
            said = answers.class_name[row] or answers.reason[row]
            captions.append([f"{decision}: {said}", f"truth: {truth}"])
        sections.append(side_by_side(images[rows], captions))
    return "\n\n".join(sections) + f"\n\nThese images are in {folder}."
