"""Other people's TensorFlow graphs: flattened, looked through, and freed of XLA."""

import hashlib
import re
from collections.abc import Collection, Iterator

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import NameAttrList
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry
from tensorflow.python.grappler import tf_optimizer

from tfgalve.errors import BadInput

# Of the ops with state, those that only read weights or steer the computation.
HARMLESS = frozenset(
    {"VarHandleOp", "ReadVariableOp", "ResourceGather", "ResourceGatherNd", "Assert"}
    | {"StatefulPartitionedCall", "If", "While", "Case"}
)
# Ops that declare no state, and yet reach outside the graph, or need XLA and have no rewrite.
REACHING_OUT = re.compile("PyFunc|File|Debug|Dataset|Vocab|ImmutableConst|Abort|Xla(?!DynamicUp)")


def all_nodes(graph: GraphDef) -> Iterator[NodeDef]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def needs_xla(graph: GraphDef) -> bool:
    """The model server has XLA off. It loads such a graph, and then fails every request."""
    marked = (*graph.library.function, *all_nodes(graph))
    return any(node.op.startswith("Xla") for node in all_nodes(graph)) or any(
        "_XlaMustCompile" in each.attr and each.attr["_XlaMustCompile"].b for each in marked
    )


def flattened(graph: GraphDef, wanted: list[str]) -> GraphDef:
    """What the `wanted` nodes need, with calls inlined. Nothing is run."""
    meta = tf.compat.v1.MetaGraphDef(graph_def=graph)
    meta.collection_def["train_op"].node_list.value.extend(wanted)  # Grappler keeps these.
    _drop_hints(meta.graph_def)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    flat = tf_optimizer.OptimizeGraph(config, meta)
    pruned = without(flat, {node.name for node in flat.node} - _needed(flat, wanted))
    _drop_hints(pruned)
    _rename_functions(pruned)
    return pruned


def without(graph: GraphDef, names: Collection[str]) -> GraphDef:
    """Nodes that took a value from one of these are left with an open input."""
    kept = [node for node in graph.node if node.name not in names]
    rest = GraphDef(node=kept, versions=graph.versions, library=graph.library)
    for node in rest.node:
        node.input[:] = [x for x in node.input if not (x.startswith("^") and x[1:] in names)]
    return rest


def applied(graph: GraphDef, feeds: dict[str, tf.Tensor], outputs: list[str]) -> list[tf.Tensor]:
    """Within a trace: these tensors of the graph, with `feeds` in place of the nodes so named."""
    for function in graph.library.function:  # Importing them does not make them callable.
        context.context().add_function_def(function)
    inputs = {name: tf.identity(value) for name, value in feeds.items()}
    return tf.graph_util.import_graph_def(without(graph, feeds), inputs, outputs)


def refuse_side_effects(graph: GraphDef, but_for: Collection[str] = ()) -> None:
    """A graph can write files, call Python or draw random numbers. A classifier may not."""
    functions = {function.signature.name for function in graph.library.function}

    def is_pure(name: str) -> bool:
        if (op := op_def_registry.get(name)) is None:
            return name in functions
        return not (op.is_stateful or REACHING_OUT.search(name))

    used = {node.op for node in all_nodes(graph)} | {each.name for each in _references(graph)}
    if refused := sorted(op for op in used - HARMLESS - set(but_for) if not is_pure(op)):
        raise BadInput(
            f"The classifier uses the ops {', '.join(refused)}. It must compute its answer from "
            "the image alone, in TensorFlow's stock ops: no files, Python, XLA or random numbers. "
            "Take out the layers that need them. Keras 3's `export` leaves random augmentation "
            "on: for such a model, pass its .keras file."
        )


def in_stock_ops(graph: tf.Graph) -> GraphDef:
    """On a CPU, Keras needs XLA for a grouped convolution and for `slice_update`. This doesn't."""
    replacements = {}
    with graph.as_default():
        for op in graph.get_operations():
            if op.type == "XlaDynamicUpdateSlice":
                replacements[op.name] = _slice_updated(*op.inputs).name
            elif op.type == "Conv2D" and op.get_attr("data_format") == b"NHWC":
                channels, in_group = op.inputs[0].shape[-1], op.inputs[1].shape[-2]
                if channels and in_group and channels > in_group:
                    replacements[op.name] = _ungrouped(op, channels // in_group).name
    rewritten = graph.as_graph_def()
    for node in rewritten.node:
        if source := replacements.get(node.name):
            attributes = {"T": node.attr["T"]}
            node.CopyFrom(NodeDef(name=node.name, op="Identity", input=[source], attr=attributes))
    return rewritten


def _ungrouped(op: tf.Operation, groups: int) -> tf.Tensor:
    images, kernel = op.inputs
    names = ("strides", "padding", "explicit_paddings", "dilations")
    options = {name: op.get_attr(name) for name in names}
    plain_steps = max(options["dilations"]) == 1 and len(set(options["strides"][1:3])) == 1
    if kernel.shape[2] == 1 and plain_steps:
        kernel = tf.reshape(kernel, (*kernel.shape[:2], groups, -1))
        return tf.raw_ops.DepthwiseConv2dNative(input=images, filter=kernel, **options)
    pairs = zip(tf.split(images, groups, -1), tf.split(kernel, groups, -1), strict=True)
    return tf.concat([tf.raw_ops.Conv2D(input=x, filter=k, **options) for x, k in pairs], -1)


def _slice_updated(values: tf.Tensor, update: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    spare = tf.shape(values) - tf.shape(update)
    before = tf.clip_by_value(tf.cast(start, tf.int32), 0, spare)
    margins = tf.stack([before, spare - before], 1)
    inside = tf.pad(tf.ones_like(update, tf.bool), margins)
    return tf.where(inside, tf.pad(update, margins), values)


def _needed(graph: GraphDef, wanted: list[str]) -> set[str]:
    inputs = {node.name: node.input for node in graph.node}
    needed, waiting = set(), list(wanted)
    while waiting:
        if (name := node_name(waiting.pop())) not in needed:
            needed.add(name)
            waiting += inputs[name]
    return needed


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def _drop_hints(graph: GraphDef) -> None:
    """Devices, XLA, and gradients that only the process which made the graph knew."""
    for node in all_nodes(graph):
        node.ClearField("device")
    for each in (*graph.library.function, *all_nodes(graph)):
        for hint in [name for name in each.attr if name.startswith("_")]:
            del each.attr[hint]


def _rename_functions(graph: GraphDef) -> None:
    """A process has one namespace for functions, and their names are only numbered."""
    suffix = hashlib.sha256(graph.library.SerializeToString(deterministic=True)).hexdigest()[:12]
    signatures = [function.signature for function in graph.library.function]
    names = {signature.name for signature in signatures}
    for node in all_nodes(graph):
        if node.op in names:
            node.op += f"_{suffix}"
    for each in (*signatures, *_references(graph)):
        if each.name in names:
            each.name += f"_{suffix}"


def _references(graph: GraphDef) -> Iterator[NameAttrList]:
    """The functions that nodes call, such as the branches of a condition."""
    for node in all_nodes(graph):
        for value in node.attr.values():
            yield from [value.func] if value.HasField("func") else value.list.func
