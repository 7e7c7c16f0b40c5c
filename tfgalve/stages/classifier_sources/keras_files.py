"""Open a .keras or .h5 file of Keras 2 or 3, without running any code that it holds."""

import base64
import json
import re
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import keras
from keras.src.legacy.saving.saving_utils import model_from_config
from keras.src.ops import numpy as numpy_ops
from keras.src.saving.serialization_lib import SafeModeScope

from tfgalve.errors import BadInput

# Besides Keras 2's public layers, initializers, regularizers and constraints.
KERAS_2_PARTS = re.compile(
    "Sequential|Functional|Model|Policy|TensorShape|TensorFlowOpLayer|BatchNormalizationV[12]"
    "|__(tuple|tensor|numpy|ellipsis)__"
)
# These open files that their configuration names.
READING_FILES = re.compile("Lookup|TextVectorization|TFSMLayer|TorchModuleWrapper")
# A functional model of Keras 2 names each TensorFlow function that it applies to a tensor.
ARITHMETIC = re.compile(
    r"(compat\.v[12]\.)?((math|nn|linalg|image|__operators__)\.\w+|cast|clip_by_value|concat"
    r"|convert_to_tensor|expand_dims|gather|identity|pad|repeat|reshape|reverse|roll|shape|split"
    r"|squeeze|stack|strided_slice|tile|transpose|unstack|where)"
)
APPLICATION = re.compile(r"(?:.*\.)?(?:tf_)?keras(?:\.src)?[._]applications\.(\w+)")
# Keras 3 resolves any function of its own by name, such as the one that downloads files.
KERAS_3_FUNCTIONS = re.compile(r"builtins|keras\.(src\.)?(activations|losses|metrics|ops)\b.*")
UNKNOWN_TO_KERAS_3 = re.compile("(?:Could not locate (?:class|function)|Unknown layer:) '(.+?)'")
WEIGHTS = "model.weights.h5"

type Config = dict[str, Any]


def load_keras_file(path: Path) -> Any:
    """A model of the Keras that wrote it. The contents tell the format, whatever the name."""
    version, config, suffix = _contents(path)
    with tempfile.TemporaryDirectory() as folder:
        named = Path(folder, f"model{suffix}")
        named.symlink_to(path.resolve())
        return (_keras_3 if version.startswith("3") else _keras_2)(named, config)


def _contents(path: Path) -> tuple[str, str | bytes, str]:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if "model_config" not in file.attrs:
                raise BadInput(f"{path} holds only weights. Save the whole model with model.save.")
            return str(file.attrs.get("keras_version")), file.attrs["model_config"], ".h5"
    if not zipfile.is_zipfile(path):
        raise BadInput(f"{path} is missing, cut off, or no .keras or .h5 file.")
    with zipfile.ZipFile(path) as archive:
        if "model.weights.npz" in (names := archive.namelist()):
            raise _holds_code("weights that may be pickled")
        if WEIGHTS not in names:
            raise BadInput(
                f"{path} is an archive of {names[:5]}, and no .keras file. Unpack it, and pass the "
                "model that is inside."
            )
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        return version, archive.read("config.json"), ".keras"


def _keras_3(path: Path, config: str | bytes) -> keras.Model:
    # Keras 3 doesn't save which of the applications' `preprocess_input` this was. It is left
    # out here, and found again on the tune split like any other preprocessing.
    skipped = {"preprocess_input": lambda images, **_: images}

    def check(part: Config) -> Config:
        kind = str(part.get("class_name"))
        if kind == "__lambda__" or "function_type" in part:
            raise _holds_code("a Lambda layer")
        if READING_FILES.search(kind):
            raise _holds_code(f"a {kind}")
        if kind == "function" and not KERAS_3_FUNCTIONS.fullmatch(str(part.get("module"))):
            name = str(part.get("config"))
            if name not in skipped and not keras.saving.get_registered_object(name):
                raise _holds_code(f"the function {name}")
        return part

    json.loads(_uncompiled(config), object_hook=check)
    try:
        if path.suffix == ".h5":
            mended = json.loads(config, object_hook=_with_module)
            if mended != json.loads(config):
                return _from_h5(path, mended, skipped)
        return keras.saving.load_model(path, skipped, compile=False, safe_mode=True)
    except (TypeError, ValueError) as error:
        if unknown := UNKNOWN_TO_KERAS_3.search(str(error)):
            raise _holds_code(f"a {unknown[1]}") from error
        raise


def _with_module(part: Config) -> Config:
    """Keras 3 can't read back an .h5's arithmetic on tensors, as `preprocess_input` leaves it."""
    is_op = "inbound_nodes" in part and "trainable" not in part["config"]
    known = is_op and isinstance(getattr(numpy_ops, part["class_name"], None), type)
    return part | {"module": numpy_ops.__name__} if known else part


def _from_h5(path: Path, config: Config, objects: dict[str, Any]) -> keras.Model:
    with SafeModeScope(True):
        model = model_from_config(config, objects)
    model.load_weights(path)
    return model


def _keras_2(path: Path, config: str | bytes) -> Any:
    """Its loader imports any module and runs any Lambda, so it is given only what is known."""
    import tf_keras
    from tf_keras.src.applications import convnext, inception_resnet_v2

    helpers = (convnext.LayerScale, convnext.StochasticDepth, inception_resnet_v2.CustomScaleLayer)
    objects = {helper.__name__: helper for helper in helpers}
    homes = (tf_keras.layers, tf_keras.initializers, tf_keras.regularizers, tf_keras.constraints)
    classes = {name for home in homes for name, x in vars(home).items() if isinstance(x, type)}
    clean = partial(_cleaned, classes | set(objects), objects)
    cleaned = json.loads(_uncompiled(config, nested=True), object_hook=clean)
    model = tf_keras.models.model_from_json(json.dumps(cleaned), objects)
    model.load_weights(str(_unpacked_weights(path) if path.suffix == ".keras" else path))
    return model


def _uncompiled(config: str | bytes, *, nested: bool = False) -> str:
    """Without the optimizer, loss and metrics, which may be the user's own and are not needed."""

    def without(part: Config) -> Config:
        return {key: value for key, value in part.items() if key != "compile_config"}

    return json.dumps(without(json.loads(config, object_hook=without if nested else None)))


def _unpacked_weights(path: Path) -> Path:
    """Keras 2.14, and Keras 2 on Windows, wrote names under which later versions don't look."""
    with zipfile.ZipFile(path) as archive:
        weights = Path(archive.extract(WEIGHTS, path.parent))
    with h5py.File(weights, "r+") as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            usual = name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
            if name.endswith("vars") and usual != name:
                file.move(name, usual)
    return weights


def _cleaned(classes: set[str], objects: dict[str, Callable[..., Any]], part: Config) -> Any:
    """One object of a Keras 2 configuration. The layers that it needs go into `objects`."""
    if (kind := part.get("class_name")) is None:
        return part
    config = part.get("config", {})
    if kind == "function":
        return str(config)  # Keras then looks among its own activations alone.
    if kind == "Lambda":
        part["class_name"] = f"Preprocessing{len(objects)}"
        objects[part["class_name"]] = _preprocessing_layer(config)
        kept = config.keys() & {"name", "arguments", "batch_input_shape"}
        part["config"] = {key: config[key] for key in kept}
    elif kind in ("TFOpLambda", "SlicingOpLambda"):
        if not ARITHMETIC.fullmatch(config["function"]):
            raise _holds_code(f"a call of tf.{config['function']}")
    elif READING_FILES.search(kind) or not (kind in classes or KERAS_2_PARTS.fullmatch(kind)):
        raise _holds_code(f"a {kind}")
    return {key: value for key, value in part.items() if key not in ("module", "registered_name")}


def _preprocessing_layer(config: Config) -> Callable[..., Any]:
    """A Lambda of the library's own `preprocess_input`, in place of the saved bytecode."""
    import tf_keras

    home = APPLICATION.fullmatch(str(config.get("module")))
    if not (home and b"preprocess_input" in base64.b64decode(config["function"][0])):
        raise _holds_code("a Lambda layer")
    return partial(tf_keras.layers.Lambda, getattr(tf_keras.applications, home[1]).preprocess_input)


def _holds_code(what: str) -> BadInput:
    return BadInput(
        f"The classifier's file holds {what}, which can't be loaded in safe mode: a file never "
        "runs code. If you trust it, load it yourself in Python, and pass the model to "
        "tfgalve.fit(classifier=model), or export it as a SavedModel."
    )
