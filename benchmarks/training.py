"""Training, beside the stock baselines: the time to a given quality. Each line on stderr is a try.

python benchmarks/training.py FASHION_MNIST STRANGERS LENET_RUN [SEEDS]
"""

import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

os.environ["TQDM_DISABLE"] = "1"

import tfgalve  # It sets TensorFlow's environment, for the baselines too.

# isort: split
import keras
import numpy as np
import stock
import tensorflow as tf
from timing import HEADER, show

from tfgalve.classifiers.opinion import form_opinion
from tfgalve.data.batches import to_inputs
from tfgalve.data.sources.reading import read_strangers
from tfgalve.decision.batched import Batched
from tfgalve.decision.networks import Networks
from tfgalve.gwin import Relabeller
from tfgalve.gwin.generator import transform
from tfgalve.reproduce.experiment import Experiment
from tfgalve.selection.search import gate_threshold
from tfgalve.stages import classifier as classifying
from tfgalve.stages import galve, gwin
from tfgalve.stages.settings import Settings

LENET_ACCURACY = 0.89
# Of the errors that GWIN's belief would remove, the share that the generator must realise.
ERRORS_REMOVED = 0.9
CONVNET_COVERAGE = 0.645
# A baseline that has not got there in this long, and three times our time, is given that time.
PATIENCE = 60

type Tries = Iterator[tuple[float, float]]
"""Seconds of training, and the quality that they gave."""


@dataclass(frozen=True)
class Races:
    """Our schedule depends on its length, so each try starts afresh. A baseline's tries go on."""

    experiment: Experiment
    data: str
    strangers: np.ndarray
    trained: Networks

    def lenet(self) -> tuple[float, float]:
        train, tune = self.experiment.splits.train, self.experiment.splits.tune

        def accuracy(probabilities: Callable[[tf.Tensor], tf.Tensor]) -> float:
            return np.mean(Batched(probabilities)(to_inputs(tune.images)).argmax(1) == tune.labels)

        def ours() -> Tries:
            for steps in _growing(500):
                context = self.experiment.context("", "lenet", steps=steps)
                model = classifying.new_classifier(context)
                seconds = _timed(classifying.train_classifier, context, model)
                yield seconds, accuracy(lambda x, m=model: form_opinion(m.log_probabilities(x))[0])

        def theirs() -> Tries:
            model = stock.tfp_lenet(self.experiment.context("").recipe.kl_share / len(train))
            inputs, seconds = to_inputs(train.images), 0.0
            while True:
                seconds += _timed(model.fit, inputs, train.labels, batch_size=128, verbose=0)
                yield seconds, accuracy(partial(stock.draws_as_a_batch, model))

        return _race(theirs(), ours(), LENET_ACCURACY)

    def gan(self) -> tuple[float, float]:
        """To the samples of our usual length, measured in the features of the run's encoder.

        The share of strangers refused is too noisy to end a race, so it is only printed.
        """
        context = self.experiment.context("")
        features = Batched(self.trained.relabeller.encoder.trunk)
        real = features(to_inputs(context.tune[:2000].images))
        noise = np.random.default_rng(0).normal(size=(2000, 100)).astype(np.float32)

        def similarity(gan: keras.Model) -> float:
            return -_frechet_distance(real, features(gan(noise).numpy()))

        ours, theirs = galve.new_gan(context), galve.new_gan(context)
        our_time = _timed(galve.train_gan, context, ours)
        print(f"ours: {similarity(ours):.3f} after {our_time:.1f} s", file=sys.stderr)
        tries = _tutorial(
            theirs, lambda _, rng: context.random_inputs(rng), lambda: similarity(theirs)
        )
        their_time = _time_to("baseline", tries, similarity(ours), max(PATIENCE, 3 * our_time))
        for side, gan in (("ours", ours), ("baseline", theirs)):
            briefly = self.experiment.context("", steps=400, expansion=4)
            gate = galve.train_reliability(briefly, gan, None)
            realness = Batched(lambda x, gate=gate: gate.realness(to_inputs(x)))
            refused = realness(self.strangers) < gate_threshold(realness(context.tune.images))
            print(f"{side}: a gate of 400 steps refuses {refused.mean():.1%}", file=sys.stderr)
        return their_time, our_time

    def gwin(self) -> tuple[float, float]:
        """A new generator for the run's classifier and encoder, measured at τ = 0.9."""
        context = self.experiment.context("", "lenet")
        classifier, encoder = self.trained.classifier, self.trained.relabeller.encoder
        inputs = to_inputs(self.experiment.test.images[:5000])
        first = Batched(self.trained.first_look)(inputs)
        rows = np.flatnonzero(first["first_certainty"] < 0.9)
        inputs, labels = inputs[rows], self.experiment.test.labels[rows]
        belief = Batched(self.trained.relabeller.believe)(inputs, first["log_probabilities"][rows])
        before, best = (
            np.mean(x == labels) for x in (first["first_label"][rows], belief.argmax(1))
        )

        def removed(relabeller: Relabeller) -> float:
            noise = tf.tile(relabeller.frozen_noise, (len(rows), 1))
            moved = transform(relabeller.generator, inputs, noise, belief.argmax(1))
            return (np.mean(np.argmax(classifier(moved), 1) == labels) - before) / (best - before)

        def ours() -> Tries:
            for steps in _growing(70):
                new = gwin.new_relabeller(context, encoder)
                briefly = self.experiment.context("", steps=steps)
                yield _timed(gwin.train_generator, briefly, new, classifier), removed(new)

        new, started = gwin.new_relabeller(context, encoder), time.perf_counter()
        make_batch = gwin.batch_maker(context, classifier, steered=True)
        gan, prepared = gwin.new_gan(context, new, classifier), time.perf_counter() - started
        theirs = _tutorial(gan, make_batch, lambda: removed(new), prepared)
        return _race(theirs, ours(), ERRORS_REMOVED)

    def fit(self) -> tuple[float, float]:
        """Our whole command, against the convnet's 15 epochs alone."""
        seed, splits = self.experiment.settings.seed, self.experiment.splits

        def ours() -> Tries:
            for seconds in itertools.count(30, 5):
                out = self.experiment.out / f"{seconds}"
                options = f"--minutes {seconds / 60} --seed {seed} --json".split()
                arguments = ["fit", self.data, "--out", out, *options]
                command, started = [sys.executable, "-m", "tfgalve"], time.perf_counter()
                printed = subprocess.run([*command, *arguments], capture_output=True).stdout
                coverage = json.loads(printed)["coverage"] if printed else 0
                yield time.perf_counter() - started, coverage

        images = to_inputs(np.concatenate([splits.train.images, splits.tune.images]))
        labels = np.concatenate([splits.train.labels, splits.tune.labels])
        theirs = _timed(stock.convnet().fit, images, labels, batch_size=128, epochs=15, verbose=0)
        return theirs, _time_to("ours", ours(), CONVNET_COVERAGE)


def _frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between normal distributions fitted to two sets of features, squared."""
    a, b = np.cov(first.T), np.cov(second.T)
    shared = np.sqrt(np.linalg.eigvals(a @ b).real.clip(0)).sum()
    return np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(a + b) - 2 * shared


def _growing(first: int) -> Iterator[int]:
    return (round(first * 2 ** (number / 2)) for number in itertools.count())


def _timed(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    return timeit.timeit(lambda: function(*arguments, **options), number=1)


def _tutorial(
    gan: keras.Model, make_batch: Callable, quality: Callable[[], float], seconds: float = 0
) -> Tries:
    step, rng = stock.tutorial_step(gan), np.random.default_rng(0)
    for done, steps in itertools.pairwise(itertools.chain([0], _growing(50))):
        seconds += timeit.timeit(lambda: step(make_batch(0, rng)), number=steps - done)
        yield seconds, quality()


def _time_to(side: str, tries: Tries, target: float, longest: float = math.inf) -> float:
    for seconds, quality in tries:
        print(f"{side}: {quality:.3f} after {seconds:.1f} s", file=sys.stderr)
        if quality >= target or seconds > longest:
            break
    return seconds


def _race(theirs: Tries, ours: Tries, target: float) -> tuple[float, float]:
    our_time = _time_to("ours", ours, target)
    return _time_to("baseline", theirs, target, max(PATIENCE, 3 * our_time)), our_time


RACES = {
    "LeNet BNN to 89%": Races.lenet,
    "WGAN-GP, to samples as good": Races.gan,
    "GWIN, to 90% of the errors that it can remove": Races.gwin,
    "`fit` to 64.5% certified; the convnet's 15 epochs": Races.fit,
}


def main(data: str, strangers: str, lenet_run: str, seeds: str = "3") -> None:
    trained = tfgalve.load(lenet_run).run.networks
    others = read_strangers(strangers, (28, 28, 1), held_out=True)[:3000]
    results = []
    for seed in range(int(seeds)):
        with tempfile.TemporaryDirectory() as scratch:
            experiment = Experiment.start(data, Path(scratch), Settings(seed=seed))
            races = Races(experiment, data, others, trained)
            results.append([race(races) for race in RACES.values()])
    print(HEADER)
    for title, times in zip(RACES, np.transpose(results, (1, 2, 0)), strict=True):
        show(title, *times)


if __name__ == "__main__":
    main(*sys.argv[1:])
