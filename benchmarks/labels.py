"""What so many labels certify on photos, over five seeds, with the trunk frozen and no gate.

python benchmarks/labels.py DATA CACHE LABELS MAX_ERROR [CLASS=RATE]

Each seed draws LABELS of the photos, and splits and certifies them as `fit` does. The policy is
counted on all the other photos. Under a limit on misses, the draw is of runs of 80 files, and one
threshold for all classes is certified too. The folder CACHE keeps features, for the next time.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from tfgalve.classifiers.opinion import prominence
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.linking import count_of
from tfgalve.data.sources.reading import open_source, read_dataset, usual_shape
from tfgalve.data.splits import plan_splits
from tfgalve.errors import NotCertified
from tfgalve.selection.binomial import Budget
from tfgalve.selection.candidates import CandidatePolicies
from tfgalve.selection.forecast import Counts
from tfgalve.selection.guards import miss_counts
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy, tally
from tfgalve.selection.search import Options, plain_policies
from tfgalve.stages.classifier_sources import choose_classifier
from tfgalve.stages.embedding import Embedder
from tfgalve.stages.photos.doubt import evidence_of, logits_of
from tfgalve.stages.photos.looks import CACHE, LookTraining
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Features
from tfgalve.training.cluster import join
from tfgalve.training.loop import Trainer
from tfgalve.training.time_budget import TimeBudget

SEEDS, RUN = range(5), 80
SCORES = Features((), (), (), verdicts=1).scores


def with_one_threshold(held_out: HeldOutEvidence, budget: Budget) -> Policy | None:
    tune, (limit,), (cap,) = held_out.tune, budget.max_missed, held_out.miss_caps(budget)
    policies = plain_policies(tune, held_out.candidates(budget).policies[0].score, Options())
    units = tune.units(held_out.units(budget).cap)
    missed = [miss_counts(Misses.among(tune, limit, cap), policies, tune, units)]
    candidates = CandidatePolicies(policies, Counts.of(units, map(tune.masks, policies)), missed)
    return candidates.certify(held_out.certify, budget, like_tune=True)


def as_fit_does(held_out: HeldOutEvidence, budget: Budget) -> Policy | None:
    with suppress(NotCertified):
        return held_out.certified_policy(budget)
    return None


def measured(
    looks: LookTraining, embedder: Callable[..., Embedder], parts: list[Labelled]
) -> list[Evidence]:
    """The out-of-fold evidence, and then that of each part."""
    cascade, taught, _, logits, closeness = looks.run()
    found = [_evidence(taught, logits, closeness)]
    for part in parts:
        first, second = cascade.first, cascade.second
        small, large = (embedder(x.trunk)(part, "held-out").images for x in (first, second))
        logits = logits_of(cascade, first.head(small).numpy(), second.head(large).numpy())
        found.append(_evidence(part, logits, cascade.closeness(first.summary_of(small)).numpy()))
    return found


def _evidence(images: Labelled, logits: np.ndarray, closeness: np.ndarray) -> Evidence:
    signals = evidence_of(logits, images.labels).signals | {"closeness": closeness}
    signals["prominence"] = prominence(logits.astype(np.float32), logits.argmax(1)).numpy()
    return Evidence(signals, images.labels, images.group_numbers, images.blocks)


def outcome(policy: Policy | None, fresh: Evidence, budget: Budget) -> list[float]:
    """The shares answered, wrong among those, and missed."""
    if policy is None:
        return [0, np.nan] + [np.nan] * len(budget.max_missed)
    seen = tally(policy, fresh)
    masks = (Misses.among(fresh, limit).masks(policy) for limit in budget.max_missed)
    return [seen.coverage, seen.error_rate, *(missed.mean() for _, missed in masks)]


def main(data: str, folder: str, labels: str, max_error: str, limit: str = "") -> None:
    limits = {name: float(rate) for name, rate in [limit.split("=")]} if limit else None
    settings = Settings(float(max_error), max_missed=limits, fine_tune=False)
    source = choose_classifier(settings, usual_shape(open_source(data)))
    dataset = read_dataset(data, source.shape)
    (images,), names = dataset.parts.values(), dataset.class_names
    source.prepare(images, names)
    (kept := Path(folder)).mkdir(exist_ok=True)
    embedder = cache(lambda trunk: Embedder(trunk, kept / CACHE))
    budget, run = settings.budget(names), RUN if limit else 1
    ways = {"as `fit` does": as_fit_does} | ({"one threshold": with_one_threshold} if limit else {})
    outcomes = {name: [] for name in ways}
    for seed in SEEDS:
        draws = np.random.default_rng(seed).random(len(images))[np.arange(len(images)) // run]
        order = np.argsort(draws, kind="stable")
        labelled, others = (images[np.sort(rows)] for rows in np.split(order, [int(labels)]))
        some = replace(dataset, parts={"train": labelled})
        splits = plan_splits(some, budget, seed, None, only_val=False, pretrained=True)
        trainer = Trainer(TimeBudget(None, None, 0, {}), seed, join(), kept)
        sizes = len(names), count_of(splits.certify.group_numbers), 0
        looks = LookTraining(
            source.trunks, splits.train, splits.tune, *sizes, settings, trainer, kept, None
        )
        tune, certify, fresh = measured(looks, embedder, [splits.certify, others])
        held_out = HeldOutEvidence(tune, certify, None, Options(SCORES), like_tune=True)
        for name, way in ways.items():
            outcomes[name].append(outcome(way(held_out, budget.for_try(1)), fresh, budget))
    for name, rows in outcomes.items():
        for title, shares in zip(("answered", "wrong", "missed"), np.transpose(rows), strict=False):
            each = ", ".join(f"{share:.1%}" for share in shares)
            print(f"{name}, {title}: {np.nanmean(shares):.1%} ({each})")


if __name__ == "__main__":
    main(*sys.argv[1:])
