"""Any model as a graph of stock ops and its weights, which opens without the model's code."""

import base64
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.ops.resource_variable_ops import get_eager_safe_handle_data

from tfgalve.classifiers import graphs
from tfgalve.saving import serializable

IMAGES = "tfgalve_images"


def traced(
    call: Callable[[tf.Tensor], tf.Tensor], shape: tuple[int, ...], *, with_features: bool = False
) -> keras.Model:
    """A frozen model of float images that gives what `call` does.

    `with_features` makes it give first what enters the last dense layer, if there is one.
    """
    flat, name, weights = _flat_trace(call, shape)
    graphs.refuse_side_effects(flat)
    with tf.Graph().as_default() as graph:
        (output,) = tf.graph_util.import_graph_def(flat, return_elements=[name], name="")
    outputs = [*(_features_behind(output) if with_features else ()), output]
    stock = graphs.without(graphs.in_stock_ops(graph), {IMAGES, *weights})
    used = {graphs.node_name(source) for node in stock.node for source in node.input}
    weights = {name: values for name, values in weights.items() if name in used}
    layer = TracedGraph(
        base64.b64encode(stock.SerializeToString()).decode(),
        {tensor.name: tensor.shape.as_list()[1:] for tensor in outputs},
        [(name, values.shape, values.dtype.name) for name, values in weights.items()],
    )
    layer.set_weights(list(weights.values()))
    images = keras.Input(shape)
    results = layer(images)
    return keras.Model(images, results if len(results) > 1 else results[0])


@serializable
class TracedGraph(keras.layers.Layer):
    """`graph` is a GraphDef in base64, whose open inputs are `IMAGES` and the `handles`."""

    def __init__(
        self, graph: str, shapes: dict[str, list[int]], handles: list[Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.graph, self.shapes, self.handles = graph, shapes, handles
        parsed = GraphDef.FromString(base64.b64decode(graph))
        graphs.refuse_side_effects(parsed)  # A run's files may come from elsewhere, too.
        variables = {
            name: self.add_weight(shape=shape, dtype=dtype, initializer="zeros", trainable=False)
            for name, shape, dtype in handles
        }

        def imported(images: tf.Tensor) -> list[tf.Tensor]:
            feeds = {name: variable.value.handle for name, variable in variables.items()}
            outputs = graphs.applied(parsed, feeds | {IMAGES: images}, list(shapes))
            return [
                tf.ensure_shape(tf.cast(output, tf.float32), (None, *shape))
                for output, shape in zip(outputs, shapes.values(), strict=True)
            ]

        self._function = tf.function(imported, autograph=False)
        self.built = True

    def call(self, images: tf.Tensor) -> list[tf.Tensor]:
        spec = tf.TensorSpec((None, *images.shape[1:]))  # One trace serves every batch size.
        return self._function.get_concrete_function(spec)(images)

    def compute_output_shape(self, _: Any) -> list[tuple[Any, ...]]:
        return [(None, *shape) for shape in self.shapes.values()]

    def get_config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "graph", "shapes", "handles")}


def _flat_trace(
    call: Callable[[tf.Tensor], tf.Tensor], shape: tuple[int, ...]
) -> tuple[GraphDef, str, dict[str, np.ndarray]]:
    """The graph, the name of its output, and the values of its variables by node."""
    spec = tf.TensorSpec((None, *shape), tf.float32, IMAGES)
    function = tf.function(lambda images: call(images), autograph=False).get_concrete_function(spec)
    graph, output = function.graph.as_graph_def(), function.outputs[0].name
    nodes = {node.name: node for node in graph.node}
    weights = {}
    for value, placeholder in zip(function.captured_inputs, function.inputs[1:], strict=True):
        name = placeholder.op.name
        if value.dtype != tf.resource:
            nodes[name].CopyFrom(_node(name, tf.constant, value.numpy()))
            continue
        for held in get_eager_safe_handle_data(value).shape_and_type:  # Nothing, for a table.
            weights[name] = np.asarray(tf.raw_ops.ReadVariableOp(resource=value, dtype=held.dtype))
            nodes[name].CopyFrom(_node(name, _handle, weights[name]))
    return graphs.flattened(graph, [output, IMAGES]), output, weights


def _features_behind(output: tf.Tensor) -> list[tf.Tensor]:
    """What goes into the product that gives one value for each output, if there is just one."""
    while output.op.type != "MatMul":
        sources = [x for x in output.op.inputs if x.shape.rank == 2 and x.shape[0] is None]
        if len(sources) != 1 or sources[0].shape[1] != output.shape[1]:
            return []
        (output,) = sources
    features = output.op.inputs[0]
    return [features] if features.shape[0] is None and features.shape[1] else []


def _handle(values: np.ndarray, name: str) -> tf.Tensor:
    return tf.raw_ops.VarHandleOp(dtype=values.dtype, shape=values.shape, name=name)


def _node(name: str, make: Callable[..., tf.Tensor], values: np.ndarray) -> NodeDef:
    with tf.Graph().as_default():
        return make(values, name=name).op.node_def
