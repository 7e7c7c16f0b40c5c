"""Review folders with made-up answers, for a released run: it takes no training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pictures import folder_of, noise
from released_runs import extract_run

from tfgalve.answers import Answers
from tfgalve.production.review import create_sampler, publish_review, publish_review_for_training
from tfgalve.production.review_draft import open_review_draft
from tfgalve.run.folder import Run

BAG, COAT, SHIRT = 1, 2, 6


def released_run(folder):
    """Its budget is 20%, and its folder also holds a review sheet of that release."""
    return Run.open(extract_run("format-2", folder))


def answers_for(paths, rejects):
    """The first images are rejected as perhaps shirts, and the others answered as coats."""
    rejected = np.arange(len(paths)) < rejects
    blank = Answers(np.array(paths, str), *[np.full(len(paths), "")] * 8)
    return replace(
        blank,
        decision=np.where(rejected, "reject", "accept"),
        label=np.where(rejected, -1, COAT),
        suggestion=np.where(rejected, SHIRT, COAT),
    )


def write_review(run, answers, directory, sample_fraction):
    """Write the review directory that `predict --review` would for these answers."""
    with open_review_draft(directory) as draft:
        sampler = create_sampler(run, draft, sample_fraction)
        for answer in answers.rows():
            sampler.add_answer(answer, draft.take_snapshot(Path(answer["path"])))
        publish_review(run, draft, sampler.select_rows())


def write_review_for_training(run, answers, directory):
    """Write the review directory that `pick` would for these answers."""
    with open_review_draft(directory) as draft:
        snapshots = (draft.take_snapshot(Path(path)) for path in answers.path)
        publish_review_for_training(run, draft, answers, snapshots)


def review_folder(run, folder, rejects, answers, share=1):
    """Its images are named by their rows, and are unrelated to each other."""
    images = noise(rejects + answers, 9, 9, seed=[*folder.name.encode()])
    paths = folder_of(images, folder.with_name(f"{folder.name}-images"))
    write_review(run, answers_for(paths, rejects), folder, share)
    return folder
