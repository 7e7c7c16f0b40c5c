"""Put held-out images to the networks."""

import tensorflow as tf

from tfgalve.data.batches import to_inputs, to_pixels
from tfgalve.data.labelled import Labelled
from tfgalve.decision.batched import BATCH_SIZE, Batched
from tfgalve.decision.networks import Networks, Tensors
from tfgalve.selection.policy import Evidence

# Saving, exporting and reporting are mostly tracing, and take about this many traces' time.
TRACES_TO_FINISH = 10


class SignalCollector:
    """Runs every stage on every image, so that any policy can be tried afterwards.

    Where the networks have a trunk, it is given the features.
    """

    def __init__(self, networks: Networks) -> None:
        self.networks = networks = networks.for_prediction

        def signals(pixels: tf.Tensor) -> Tensors:
            found = networks.signals(to_inputs(pixels))
            return {name: values for name, values in found.items() if len(values.shape) == 1}

        self.signals = Batched(signals, "Measuring")
        self.transformed = Batched(
            lambda x: to_pixels(networks.signals(to_inputs(x))["transformed"])
        )

    def evidence(self, split: Labelled) -> Evidence:
        return Evidence(self.signals(split.images), split.labels, split.group_numbers, split.blocks)


def seconds_to_finish(untrained: Networks, tune: Labelled, held_out_images: int) -> float:
    """Untrained networks take as long to trace and to run as trained ones."""
    batch = tune[:BATCH_SIZE].images
    tracing, running = SignalCollector(untrained).signals.costs(batch)
    return TRACES_TO_FINISH * tracing + running * (held_out_images + len(tune)) / len(batch)
