"""The decision graph, from pixels to decisions. `predict` and the export both run it."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from tfgalve.answers import Decision, Reason
from tfgalve.data.batches import to_pixels
from tfgalve.data.labelled import Shape
from tfgalve.decision.heat_maps import heat_maps
from tfgalve.decision.networks import Networks, Tensors, no_second_look
from tfgalve.selection.policy import Policy

EXPLAINED = ("first_label", "first_certainty", "second_label", "second_certainty")


@dataclass(frozen=True)
class DecisionGraph:
    networks: Networks
    policy: Policy
    shape: Shape
    class_names: list[str]
    bit_depth: int = 16

    def from_pixels(self, pixels: tf.Tensor, problems: tf.Tensor) -> Tensors:
        """Decide on uint8 `[N, *shape]`. A row with a problem, not "", is invalid."""
        first = _even_if_empty(self._first_look, pixels)
        doubted = self.policy.doubts(first) & (problems == "")
        return self._outputs(first | self._second_look_at(doubted, first), problems)

    def explain(self, pixels: tf.Tensor, problems: tf.Tensor) -> Tensors:
        """The decisions, and what each stage made of every image."""
        signals = _even_if_empty(self._every_look, pixels)
        valid = problems == ""
        details = {name: _where(valid, signals[name]) for name in EXPLAINED}
        pictures = (
            tf.constant("")
            if self.networks.trunk
            else tf.io.encode_png(to_pixels(signals["transformed"]))
        )
        details["transformed_bytes"] = _where(valid & self.policy.uses_relabeller, pictures)
        details["heat_map_bytes"] = _where(valid, tf.io.encode_png(signals["heat_map"]))
        return self._outputs(signals, problems) | details

    def check(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Like `decode`, for pixels: the server does not enforce a signature's shape."""
        # This op asks at run time. `tf.shape` would take the declared shape on trust.
        actual = tf.raw_ops.Shape(input=tf.raw_ops.PlaceholderWithDefault(input=pixels, shape=None))
        count = actual[0]
        fits = tf.strings.reduce_join(tf.as_string(actual[1:]), separator="x") == self._size
        pixels = tf.cond(fits, lambda: pixels, lambda: tf.zeros((count, *self.shape), tf.uint8))
        return pixels, tf.fill([count], tf.where(fits, "", f"pixels must be {self._size}"))

    @property
    def _size(self) -> str:
        return "x".join(map(str, self.shape))

    def _first_look(self, pixels: tf.Tensor) -> Tensors:
        inputs = self.networks.embed(pixels)
        return self.networks.first_look(inputs) | {"inputs": inputs}

    def _every_look(self, pixels: tf.Tensor) -> Tensors:
        signals = self.networks.signals(self.networks.embed(pixels))
        labels = self.policy.suggestions(signals, tf.where)
        return signals | {"heat_map": heat_maps(self.networks, pixels, labels)}

    def _second_look_at(self, doubted: tf.Tensor, first: Tensors) -> Tensors:
        """Run GWIN on the doubted rows alone."""
        inputs = first["inputs"]
        neutral = no_second_look(inputs)
        del neutral["transformed"]
        rows = tf.where(doubted)

        def look() -> Tensors:
            second = self.networks.second_look(
                tf.gather_nd(inputs, rows), tf.gather_nd(first["log_probabilities"], rows)
            )
            return {
                name: tf.tensor_scatter_nd_update(values, rows, second[name])
                for name, values in neutral.items()
            }

        return tf.cond(tf.size(rows) > 0, look, lambda: neutral)

    def _outputs(self, signals: Tensors, problems: tf.Tensor) -> Tensors:
        valid = problems == ""
        accepted, relabelled = self.policy.accepts(signals), self.policy.relabels(signals)
        answered = valid & (accepted | relabelled)
        revised, suggestion = (
            self.policy.revises(signals),
            self.policy.suggestions(signals, tf.where),
        )
        certainty = tf.where(revised, signals["belief"], signals["first_certainty"])
        decision = tf.where(relabelled, Decision.RELABEL, Decision.REJECT)
        decision = tf.where(accepted, Decision.ACCEPT, decision)
        refusal = tf.where(self.policy.familiar(signals), Reason.UNCERTAIN, Reason.STRANGER)
        name = tf.gather(self.class_names, suggestion)
        return {
            "decision": tf.where(valid, decision, Decision.INVALID),
            "reason": tf.where(valid, tf.where(answered, "", refusal), problems),
            "label": _where(answered, suggestion),
            "class_name": _where(answered, name),
            "suggestion": _where(valid, suggestion),
            "suggestion_name": _where(valid, name),
            "certainty": _where(valid, tf.clip_by_value(certainty, 0, 1)),
            "reliability": _where(valid, signals["reliability"]),
        }


def _even_if_empty(look: Callable[[tf.Tensor], Tensors], inputs: tf.Tensor) -> Tensors:
    """oneDNN's convolutions fail on a batch of no images, so that gets one and drops it."""
    count = tf.shape(inputs)[0]
    filler = tf.zeros((tf.maximum(1 - count, 0), *inputs.shape[1:]), inputs.dtype)
    return {name: values[:count] for name, values in look(tf.concat([inputs, filler], 0)).items()}


def _where(wanted: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`values`, blanked in the other rows."""
    return tf.where(wanted, values, {tf.int32: -1, tf.string: "", tf.float32: 0.0}[values.dtype])
