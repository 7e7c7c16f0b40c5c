"""GALVE's Tables 1 to 3 and Figures 4 to 6, with AURC, strangers and three controls."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from tfgalve.classifiers import Classifier
from tfgalve.classifiers.opinion import form_opinion
from tfgalve.data.batches import to_inputs
from tfgalve.data.sources.reading import read_strangers
from tfgalve.decision.batched import Batched
from tfgalve.galve import Reliability
from tfgalve.galve.strangers import PROBES, make_strangers
from tfgalve.report.plots import error_by_coverage
from tfgalve.reproduce import published
from tfgalve.reproduce.experiment import Experiment, table
from tfgalve.selection import distances
from tfgalve.selection.metrics import auroc, risk_curve
from tfgalve.selection.search import gate_threshold, thresholds_passing
from tfgalve.stages import classifier as classifying
from tfgalve.stages import galve
from tfgalve.stages.context import StageContext
from tfgalve.stages.settings import Settings

EXPANSIONS = (*published.GALVE_EXPANSIONS, 2.0, 4.0, 8.0)
KNOWN_IMAGES = 20_000
COVERAGES = [f"{coverage:.0%}" for coverage in published.COVERAGES]


def reproduce_galve(data: Any, out: Path, settings: Settings, strangers: Any) -> dict[str, Any]:
    """Without `strangers`, kinds that no R has trained on are made up from the test images."""
    experiment = Experiment.start(data, out, settings)
    context = experiment.context("", experiment.recipe.galve_architecture)
    familiar = to_inputs(experiment.test.images)
    if strangers is None:
        strange = make_strangers(familiar[:3000], PROBES, np.random.default_rng(settings.seed))
    else:
        strange = to_inputs(read_strangers(strangers, context.space.shape, held_out=True))

    classifier = classifying.new_classifier(context)
    classifying.train_classifier(context, classifier)
    answers, scores = _scores(context, classifier, np.concatenate([familiar, strange]))
    correct = answers[: len(familiar)] == experiment.test.labels
    results: dict[str, Any] = {
        "error": 100 * float(np.mean(~correct)),
        "strangers": "made up" if strangers is None else "given",
        "scores": {name: _measure(values, correct) for name, values in scores.items()},
    }

    errors = {name: figures["errors"] for name, figures in results["scores"].items()}
    four = {name: errors[name] for name in published.GALVE_SCORES["SVHN"]}
    by_c = {_named(c): errors[_named(c)] for c in EXPANSIONS}
    theirs_by_c = {_named(c): row for c, row in published.GALVE_EXPANSIONS.items()}
    for number, ours, name, theirs in (
        (4, four, "CIFAR-10", published.GALVE_SCORES["CIFAR-10"]),
        (5, four, "SVHN", published.GALVE_SCORES["SVHN"]),
        (6, by_c, "CIFAR-10", theirs_by_c),
    ):
        panels = {"measured": ours, f"published, on {name}": theirs}
        error_by_coverage(published.COVERAGES, panels).savefig(out / f"figure-{number}.png")
    return experiment.write("galve", results, _sections(results))


def _named(expansion: float) -> str:
    return f"c = {expansion:g}"


def _scores(
    context: StageContext, classifier: Classifier, inputs: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The classifier's answers, and every score. Products are taken as sums of logarithms."""

    def look(inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        opinion = form_opinion(classifier.log_probabilities(inputs))
        return opinion.label, opinion.margin, opinion.entropy, classifier.trunk(inputs)

    ask, known = Batched(look, "Scoring"), context.train[:KNOWN_IMAGES]
    answers, margin, entropy, features = ask(inputs)
    known_features = ask(to_inputs(known.images))[-1]
    log_confidence = special.log_expit(margin.astype(float))
    scores = {"confidence": np.exp(log_confidence).astype(np.float32), "entropy": -entropy}
    for name, reliability in _reliabilities(context):
        realness = Batched(reliability.realness, "Scoring")(inputs).astype(float)
        scores[name] = special.log_expit(realness) + log_confidence
    # As in the default policy: the gate turns some away, and the margin ranks the rest.
    gate = gate_threshold(Batched(reliability.realness, "Scoring")(to_inputs(context.tune.images)))
    return answers, scores | {
        "GALVE": scores[_named(1.1)],
        "our R as a gate": np.where(realness >= gate, margin, realness - gate + margin.min()),
        "logit margin": margin,
        "Mahalanobis": distances.mahalanobis(features, known_features, known.labels),
        "nearest neighbour": distances.nearest_neighbour(features, known_features),
    }


def _reliabilities(context: StageContext) -> Iterator[tuple[str, Reliability]]:
    """The plain critic, the paper's R for each c, and last ours."""
    gan = galve.new_gan(context)
    galve.train_gan(context, gan)
    yield "GAN", galve.plain_critic(context, gan)
    for expansion in EXPANSIONS:
        reliability = Reliability.from_gan(gan, context.watched, expansion=expansion)
        # Shorter than ours, since there is only one kind of negative to learn.
        length = context.allot("reliability", context.recipe.reliability_steps // 5)
        galve.fine_tune(context, f"R, {_named(expansion)}", reliability, (), length)
        yield _named(expansion), reliability
    yield "our R times C", galve.train_reliability(context, gan, None)


def _measure(scores: np.ndarray, correct: np.ndarray) -> dict[str, Any]:
    familiar, strange = np.split(scores, [len(correct)])
    (threshold,) = thresholds_passing(familiar, [0.85])
    curve = risk_curve(familiar, correct)
    return {
        "errors": [100 * curve.risk_at(coverage) for coverage in published.COVERAGES],
        "aurc": 1000 * curve.area,
        "stranger_auroc": 100 * auroc(familiar, strange),
        "strangers_answered": 100 * float(np.mean(strange >= threshold)),
    }


def _sections(results: dict[str, Any]) -> Iterator[str]:
    scores = results["scores"]

    def beside(name: str, *theirs: tuple[float, ...] | None) -> list[Any]:
        rows = (" / ".join(f"{x:.2f}" for x in row) if row else "" for row in theirs)
        return [name, *scores[name]["errors"], *rows]

    cifar, svhn = published.GALVE_SCORES.values()
    yield "## Tables 1 and 2: error (%) at each coverage"
    yield f"With every image answered, it is {results['error']:.2f}% (published: 7.2% and 1.8%)."
    yield table(
        ["score", *COVERAGES, "published, CIFAR-10", "published, SVHN"],
        (beside(name, cifar[name], svhn[name]) for name in cifar),
    )
    yield "![Figure 4](figure-4.png)\n![Figure 5](figure-5.png)"
    yield "## Table 3: error (%) of R·C for each c"
    yield table(
        ["score", *COVERAGES, "published, CIFAR-10"],
        (beside(_named(c), published.GALVE_EXPANSIONS.get(c)) for c in EXPANSIONS),
    )
    yield "![Figure 6](figure-6.png)"
    yield "## Beside the controls"
    yield (
        f"The strangers are {results['strangers']}; familiar images count as positive. "
        "The last column is at the threshold that answers 85% of the familiar images."
    )
    yield table(
        ["score", *COVERAGES, "AURC ×1000", "stranger AUROC (%)", "strangers answered (%)"],
        (
            [
                name,
                *each["errors"],
                each["aurc"],
                each["stranger_auroc"],
                each["strangers_answered"],
            ]
            for name, each in scores.items()
            if name != "GALVE"
        ),
    )
