"""GWIN's Table 1 and Figures 2 and 3, for both BNNs, with the control that asks the encoder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfgalve.classifiers import Classifier
from tfgalve.data.batches import to_inputs
from tfgalve.data.sources.reading import read_strangers
from tfgalve.decision.batched import Batched
from tfgalve.decision.networks import Networks, Tensors
from tfgalve.decision.signals import SignalCollector
from tfgalve.gwin import Relabeller
from tfgalve.report.plots import accuracy_by_threshold, before_and_after
from tfgalve.reproduce import published
from tfgalve.reproduce.experiment import Experiment, table
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.search import Options
from tfgalve.stages import classifier as classifying
from tfgalve.stages import gwin, recipes
from tfgalve.stages.settings import Settings
from tfgalve.text import percent
from tfgalve.training.seeding import draw_frozen_noise, generator_for

TITLES = {"lenet": "LeNet-5 BNN", "bnn": "Improved BNN"}
POSTER, OURS, CONTROL = "the poster's generator", "our generator", "control: ask the encoder"
ALONE = "without GWIN"
DRAWS = 5
PICTURED_BELOW = 0.8


def reproduce_gwin(data: Any, out: Path, settings: Settings, strangers: Any) -> dict[str, Any]:
    """With `strangers`, it also measures how many of them relabelling gets answered."""
    experiment = Experiment.start(data, out, settings)
    if strangers is not None:
        strangers = read_strangers(strangers, experiment.test.shape, held_out=True)
    classifiers = {}
    for name in TITLES:
        context = experiment.context(name, name)
        classifiers[name] = classifying.new_classifier(context)
        classifying.train_classifier(context, classifiers[name])
    context = experiment.context("", recipe=recipes.OURS)
    encoder = classifying.new_encoder(context)
    mirror = classifying.mirrors_well(context, classifiers["lenet"])
    classifying.train_encoder(context, encoder, mirror=mirror)

    results = {}
    for name, classifier in classifiers.items():
        poster, ours = _train_relabellers(experiment, name, classifier, encoder, mirror=mirror)
        results[name] = _certify_and_picture(
            experiment, name, Networks(classifier, relabeller=ours)
        )
        if strangers is not None:
            results[name]["strangers"] = _strangers_answered(classifier, poster, ours, strangers)
        results[name] |= _over_draws(experiment, classifier, poster, ours)
    panels = {TITLES[name]: (each["accuracy"], each["overall"]) for name, each in results.items()}
    accuracy_by_threshold(published.THRESHOLDS, panels).savefig(out / "figure-3.png")
    return experiment.write("gwin", results, _sections(results, settings))


def _train_relabellers(
    experiment: Experiment, name: str, classifier: Classifier, encoder: Classifier, *, mirror: bool
) -> tuple[Relabeller, Relabeller]:
    """The poster's, and ours."""
    context = experiment.context(f"{name}/poster", name)
    poster = gwin.new_relabeller(context, None)
    gwin.train_generator(context, poster, classifier)
    context = experiment.context(f"{name}/ours", name, recipes.OURS)
    ours = gwin.new_relabeller(context, encoder)
    ours.mirror = mirror
    gwin.train_generator(context, ours, classifier)
    gwin.fit_pooling(context, ours, classifier)
    return poster, ours


def _certify_and_picture(experiment: Experiment, name: str, networks: Networks) -> dict[str, Any]:
    splits, test = experiment.splits, experiment.test
    collector = SignalCollector(networks)
    tune, certify = collector.evidence(splits.tune), collector.evidence(splits.certify)
    held_out = HeldOutEvidence(
        tune, certify, collector.evidence(test), Options(relabel=True), splits.like_tune
    )
    certified = held_out.by_stage(experiment.settings.budget(experiment.class_names).for_try(1))
    _picture(experiment, collector, held_out).savefig(experiment.out / f"figure-2-{name}.png")
    return {"certified": {stage: seen and seen.as_json() for stage, seen in certified.items()}}


def _strangers_answered(
    classifier: Classifier, poster: Relabeller, ours: Relabeller, strangers: np.ndarray
) -> dict[str, list[float]]:
    """At each τ, the percentage whose first label, or else whose new one, is that certain."""

    def certainties(pixels: tf.Tensor) -> Tensors:
        inputs = to_inputs(pixels)
        by_poster, by_ours = (
            Networks(classifier, relabeller=each).signals(inputs) for each in (poster, ours)
        )
        first = by_poster["first_certainty"]
        return {
            ALONE: first,
            POSTER: tf.maximum(first, by_poster["second_certainty"]),
            OURS: tf.maximum(first, by_ours["belief"]),
        }

    found = Batched(certainties, "Strangers")(strangers)
    return {
        way: [100 * float(np.mean(found[way] >= threshold)) for threshold in published.THRESHOLDS]
        for way in (ALONE, POSTER, OURS)
    }


def _over_draws(
    experiment: Experiment, classifier: Classifier, poster: Relabeller, ours: Relabeller
) -> dict[str, Any]:
    """Table 1. It replaces the models' frozen draws."""
    test, networks = experiment.test, Networks(classifier)
    rng = generator_for(experiment.settings.seed, "draws")
    first_look = Batched(lambda pixels: networks.first_look(to_inputs(pixels)), "Drawing")
    second_look = Batched(lambda *rows: _relabels(classifier, poster, ours, *rows), "Relabelling")
    accuracies, rows = [], []
    for _ in range(DRAWS):
        for model in (classifier, poster, ours):
            draw_frozen_noise(model, rng)
        first = first_look(test.images)
        right = first["first_label"] == test.labels
        doubted = first["first_certainty"] < max(published.THRESHOLDS)
        doubted[0] = True  # The networks can't run on no images.
        relabels = second_look(test.images[doubted], first["log_probabilities"][doubted])
        accuracies.append(100 * right.mean())
        after = (relabels[way] == test.labels[doubted] for way in (POSTER, OURS, CONTROL))
        rows.append([_table_1(first["first_certainty"], right, doubted, each) for each in after])
    means, spreads, accuracy = np.mean(rows, 0), np.std(rows, 0, ddof=1), np.mean(accuracies)
    ways = list(enumerate((POSTER, OURS, CONTROL)))
    return {
        "accuracy": float(accuracy),
        "overall": {way: (accuracy + means[index, :, 4]).tolist() for index, way in ways},
        "mean": {way: means[index].tolist() for index, way in ways},
        "spread": {way: spreads[index].tolist() for index, way in ways},
    }


def _relabels(
    classifier: Classifier,
    poster: Relabeller,
    ours: Relabeller,
    pixels: tf.Tensor,
    first: tf.Tensor,
) -> Tensors:
    inputs = to_inputs(pixels)
    return {
        POSTER: poster.relabel(inputs, first, classifier)[1].label,
        OURS: ours.relabel(inputs, first, classifier)[1].label,
        CONTROL: tf.argmax(ours.consult(inputs), axis=-1),
    }


def _table_1(
    certainty: np.ndarray, right: np.ndarray, doubted: np.ndarray, right_after: np.ndarray
) -> list[list[float]]:
    """The poster's columns, for each threshold. `right_after` has only the doubted rows."""
    rows = []
    for threshold in published.THRESHOLDS:
        rejected = certainty[doubted] < threshold
        count = max(rejected.sum(), 1)
        before, after = right[doubted][rejected].sum(), right_after[rejected].sum()
        gain, errors = after - before, max(np.sum(~right), 1)
        shares = (rejected.sum() / len(right), before / count, after / count, gain / count)
        rows.append([100 * x for x in (*shares, gain / len(right), -gain / errors)])
    return rows


def _picture(experiment: Experiment, collector: SignalCollector, held_out: HeldOutEvidence) -> Any:
    """The first rejected images whose label changes, rightly or wrongly."""
    evidence = held_out.reported[1]
    signals, labels = evidence.signals, evidence.labels
    changed = signals["first_label"] != signals["second_label"]
    rows = np.flatnonzero(changed & (signals["first_certainty"] < PICTURED_BELOW))[:12]
    images, names = experiment.test.images[rows], np.array(experiment.class_names)
    after = collector.transformed(images) if len(rows) else images
    said = (
        names[values[rows]] for values in (signals["first_label"], signals["second_label"], labels)
    )
    return before_and_after(images, after, list(zip(*said, strict=True)))


def _sections(results: dict[str, Any], settings: Settings) -> Iterator[str]:
    header = ["τ", *published.GWIN_COLUMNS]
    yield f"Each cell is the mean ± the standard deviation over {DRAWS} sets of draws."
    for name, result in results.items():
        yield f"## Table 1: {TITLES[name]}, {result['accuracy']:.2f}% without GWIN"
        for way, means in result["mean"].items():
            yield f"### {way.capitalize()}: at best {max(result['overall'][way]):.2f}% overall"
            cells = np.char.mod("%.2f ± ", means) + np.char.mod("%.2f", result["spread"][way])
            yield table(
                header, ([t, *row] for t, row in zip(published.THRESHOLDS, cells, strict=True))
            )
        shares = (
            f"{stage} {seen['coverage']:.1%}" if seen else f"{stage} none"
            for stage, seen in result["certified"].items()
        )
        yield f"Answered, certified at {percent(settings.max_error)}: {', '.join(shares)}."
        if strangers := result.get("strangers"):
            yield "Strangers answered (%), if any label with a certainty of τ were given:"
            yield table(
                ["τ", *strangers], zip(published.THRESHOLDS, *strangers.values(), strict=True)
            )
        yield f"![Figure 2](figure-2-{name}.png)"
    yield "## Figure 3\n\n![Figure 3](figure-3.png)"
    for name, rows in published.GWIN_ROWS.items():
        yield f"## Published: {name}"
        yield table(header, ([t, *row] for t, row in zip(published.THRESHOLDS, rows, strict=True)))
