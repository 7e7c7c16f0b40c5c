"""From the splits to trained networks, and what they make of the held-out images."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfgalve.data.splits import Splits
from tfgalve.decision.networks import Networks
from tfgalve.decision.samples import Samples
from tfgalve.decision.signals import SignalCollector
from tfgalve.run.folder import Run
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.stages.classifier_sources import ClassifierSource
from tfgalve.stages.context import StageContext
from tfgalve.stages.inputs import prepare_inputs
from tfgalve.stages.order import plan_stages, train_networks
from tfgalve.stages.recipes import recipe_for
from tfgalve.stages.sampling import take_samples
from tfgalve.stages.settings import Settings
from tfgalve.training.cluster import Cluster
from tfgalve.training.loop import Trainer
from tfgalve.training.time_budget import TimeBudget

# On a trunk's features the gate needs about so long, however late the looks have made the run.
GATE_STEPS, GATE_SECONDS = 1000, 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """`efforts` has each stage's steps and seconds."""

    networks: Networks
    held_out: HeldOutEvidence
    samples: Samples
    efforts: dict[str, dict[str, float]]


def train_and_measure(
    splits: Splits,
    classes: int,
    strangers: np.ndarray | None,
    source: ClassifierSource,
    settings: Settings,
    *,
    started: float,
    cluster: Cluster,
    logs: Path,
    checkpoints: Path,
    earlier: Run | None = None,
) -> Trained:
    if source.is_pretrained:
        # The cascade has a second look of its own. Its gate has `closeness` too, so R isn't tried.
        relabel, gate = bool(settings.relabel), settings.gate is not False
        settings = replace(settings, relabel=relabel, gate=gate)
    time_budget = TimeBudget(settings.minutes, settings.steps, started, {})
    trainer = Trainer(time_budget, settings.seed, cluster, logs, checkpoints)
    inputs = prepare_inputs(splits, classes, strangers, source, settings, trainer, earlier)

    recipe, space, parts = recipe_for(settings), inputs.space, inputs.held_out
    plan = plan_stages(settings, recipe, space, inputs.frozen)
    # On features, no stage gains by taking all the time that is left.
    time_budget.shares = plan.shares | ({"spare": 0.01} if source.is_pretrained else {})
    if source.is_pretrained:
        time_budget.leave_at_least(GATE_SECONDS)
        recipe = replace(recipe, reliability_steps=GATE_STEPS)
    context = StageContext(
        inputs.train, parts["tune"], classes, space, settings, recipe, trainer, earlier
    )
    measured = sum(map(len, parts.values()))
    networks, options = train_networks(context, plan, inputs.strangers, measured)

    log.info("Certifying and exporting.")
    networks = replace(networks, trunk=inputs.trunk)
    collector = SignalCollector(networks)
    tuning = {"tune": inputs.out_of_fold} if inputs.out_of_fold else {}
    evidence = {name: collector.evidence(part) for name, part in (parts | tuning).items()}
    tune, certify, test = evidence["tune"], evidence["certify"], evidence.get("test")
    held_out = HeldOutEvidence(tune, certify, test, options, splits.like_tune)
    samples = take_samples(collector, splits, inputs, evidence)
    return Trained(networks, held_out, samples, trainer.efforts)
