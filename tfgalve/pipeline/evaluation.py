"""Check a certified model on further labelled images. Nothing in the run changes."""

from typing import Any

import numpy as np

from tfgalve.data.sources.options import DataOptions
from tfgalve.data.strangers import strangers_to_test
from tfgalve.pipeline.fresh_labels import measure, read_fresh
from tfgalve.pipeline.model import Model
from tfgalve.report.findings import figures
from tfgalve.selection.held_out import refutation


def evaluate(model: Model, data: Any, *, strangers: Any = None, **options: Any) -> dict[str, Any]:
    """Count the answers and errors on DATA's test split, or without one on all of it.

    Images that the run was trained or tuned on, and their relatives, are left out and listed under
    "set_aside". "refuted" says whether there are too many errors for the certificate to hold on
    this source. `options`, such as `groups`, say how to read the data.
    """
    run, certificate = model.run, model.certificate
    fresh = read_fresh(run, data, DataOptions(**options), only_test=True)
    evidence = measure(model.graph.networks, {"test": fresh.images})["test"]
    problem = refutation(certificate.policy, evidence, certificate.budget, certificate.caps)
    result = figures(certificate.policy, evidence, run.class_names, certificate.budget.max_missed)
    result["set_aside"] = fresh.set_aside
    result |= {"max_error": certificate.max_error, "refuted": bool(problem), "problem": problem}
    if strangers is not None:
        unseen = strangers_to_test(strangers, run.shape, run.bit_depth, run.learnt)
        answers = model.predict(unseen.images)
        answered = int(np.sum(answers.label >= 0))
        result["known_strangers"] = {
            "images": len(answers),
            "answered": answered,
            "coverage": answered / len(answers),
        }
    return result
