"""Open a SavedModel folder from its graph and checkpoint alone.

TensorFlow's loaders run whatever ops the folder asks for, and Keras's also its Lambda layers.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfgalve.classifiers import graphs
from tfgalve.errors import BadInput

# The second is TensorFlow 1's.
VARIABLES = ("VarHandleOp", "VariableV2")
RESTORING = ("RestoreV2", "AssignVariableOp", "Assign")


def load_saved_model(folder: Path) -> tuple[list[tf.TensorSpec], Callable[[tf.Tensor], list]]:
    """The inputs of its serving signature, and a function to trace."""
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    meta = saved.meta_graphs[0]
    names = sorted(name for name in meta.signature_def if not name.startswith("__"))
    if "serving_default" not in names and len(names) != 1:
        raise BadInput(f"{folder} has the signatures {names}. Export it with a serving_default.")
    signature = meta.signature_def["serving_default" if len(names) > 1 else names[0]]
    inputs = list(signature.inputs.values())
    outputs = [output.name for output in signature.outputs.values()]

    @cache  # Not before it is traced: `inspect` needs only the inputs.
    def opened() -> tuple[GraphDef, dict[str, tf.Variable], set[str]]:
        graph = graphs.flattened(meta.graph_def, [*outputs, inputs[0].name])
        graphs.refuse_side_effects(graph, but_for=VARIABLES)
        values = _restored(folder, meta, [n.name for n in graph.node if n.op in VARIABLES])
        handles = {node.name for node in graph.node if node.op == "VarHandleOp"}
        return graph, {name: tf.Variable(value) for name, value in values.items()}, handles

    def call(images: tf.Tensor) -> list[tf.Tensor]:
        with tf.init_scope():
            graph, variables, handles = opened()
        feeds = {name: x.handle if name in handles else x for name, x in variables.items()}
        return graphs.applied(graph, feeds | {graphs.node_name(inputs[0].name): images}, outputs)

    return [tf.TensorSpec(tf.TensorShape(x.tensor_shape), x.dtype) for x in inputs], call


def _restored(folder: Path, meta: MetaGraphDef, variables: list[str]) -> dict[str, np.ndarray]:
    if not variables:
        return {}
    restore, prefix = meta.saver_def.restore_op_name, meta.saver_def.filename_tensor_name
    restoring = graphs.flattened(meta.graph_def, [restore, prefix, *variables])
    graphs.refuse_side_effects(restoring, but_for=(*VARIABLES, *RESTORING))
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        nodes = tf.graph_util.import_graph_def(restoring, return_elements=variables, name="")
        try:
            session.run(restore, {prefix: str(folder / "variables" / "variables")})
        except (
            tf.errors.NotFoundError,
            tf.errors.DataLossError,
            tf.errors.OutOfRangeError,
        ) as error:
            raise BadInput(
                f"The weights in {folder / 'variables'} are missing or cut off. Copy the whole "
                "SavedModel folder again."
            ) from error
        return session.run({node.name: _value(node) for node in nodes})


def _value(node: tf.Operation) -> tf.Tensor:
    if node.type == "VarHandleOp":
        return tf.raw_ops.ReadVariableOp(resource=node.outputs[0], dtype=node.get_attr("dtype"))
    return node.outputs[0]
