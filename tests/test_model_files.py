"""Opening other people's models: every format gives the model's own answers, and runs no code."""

import json
import shutil
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from pictures import noise

from tfgalve import BadInput
from tfgalve.classifiers import graphs
from tfgalve.stages.classifier_sources import choose_classifier
from tfgalve.stages.classifier_sources.opening import open_model
from tfgalve.stages.settings import Settings

pytestmark = pytest.mark.filterwarnings(
    "ignore:You are saving your model as an HDF5", "ignore:The object being serialized includes"
)

SHAPE = (12, 12, 3)
IMAGES = noise(4, *SHAPE).astype(np.float32)
both_kerases = pytest.mark.parametrize("library", [tf_keras, keras], ids=["Keras 2", "Keras 3"])


def stack(library, *first, shape=SHAPE):
    last = [library.layers.Flatten(), library.layers.Dense(3)]
    return library.Sequential([library.Input(shape), *first, *last])


def assert_read(given, expected, features=None, images=IMAGES):
    *hidden, outputs = tf.nest.flatten(open_model(given, SHAPE).traced()(images))
    np.testing.assert_allclose(outputs, expected, rtol=1e-4, atol=1e-4)
    if features is not None:
        assert [x.shape[1] for x in hidden] == features


def refusal(given):
    with pytest.raises(BadInput) as caught:
        open_model(given, SHAPE).traced()
    return str(caught.value)


def edit_h5(path, edit):
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        edit(config["config"]["layers"])
        file.attrs["model_config"] = json.dumps(config)


@pytest.fixture(scope="module")
def teachable():
    """Teachable Machine's nesting: Sequential[Sequential[functional, pooling], Sequential]."""
    layers, images = tf_keras.layers, tf_keras.Input(SHAPE)
    x = layers.BatchNormalization()(layers.Conv2D(8, 3)(images / 255))
    body = tf_keras.Model(images, x + layers.ReLU(6)(layers.DepthwiseConv2D(3, padding="same")(x)))
    head = [layers.Dense(5, tf.nn.relu), layers.Dropout(0.5), layers.Dense(3, tf.nn.softmax)]
    parts = [[body, layers.GlobalAveragePooling2D()], head]
    model = tf_keras.Sequential([tf_keras.Sequential(part) for part in parts])
    model.build((None, *SHAPE))
    for each in (model, model.layers[1]):
        each.compile(tf_keras.optimizers.Adam(), lambda wanted, given: wanted - given)
    return model


@pytest.mark.parametrize(
    ("name", "kind"), [("a.h5", "h5"), ("a.model", "h5"), ("a.keras", "keras"), ("a", "tf")]
)
def test_keras_2_in_each_format(teachable, tmp_path, name, kind):
    teachable.save(tmp_path / name, save_format=kind)
    if kind == "h5":
        with h5py.File(tmp_path / name, "r+") as file:
            config = file.attrs["model_config"]
            file.attrs["model_config"] = config.replace('"depth_mul', '"groups": 1, "depth_mul')
    assert_read(tmp_path / name, teachable(IMAGES), features=[5])


@pytest.mark.parametrize(
    ("usual", "written"),
    [("layers", "_layer_checkpoint_dependencies"), ("/", "\\")],
    ids=["by 2.14", "on Windows"],
)
def test_the_older_names_of_weights_in_a_keras_file(teachable, tmp_path, usual, written):
    teachable.save(tmp_path / "a.keras")
    shutil.unpack_archive(tmp_path / "a.keras", tmp_path / "parts", "zip")
    with h5py.File(tmp_path / "parts/model.weights.h5", "r+") as file:
        names = []
        file.visit(names.append)
        for name in [x for x in names if x.startswith("layers") and x.endswith("/vars")]:
            file.move(name, name.removesuffix("/vars").replace(usual, written) + "/vars")
        del file["layers"]
    older = shutil.make_archive(tmp_path / "older", "zip", tmp_path / "parts")
    assert_read(older, teachable(IMAGES))


@pytest.mark.parametrize("name", ["a.keras", "a.h5", "exported"])
def test_keras_3_in_each_format(tmp_path, name):
    model = stack(keras, keras.layers.Dropout(0.5), keras.layers.Conv2D(6, 3, groups=3))
    model.compile("adam", lambda wanted, given: wanted - given)
    (model.export if name == "exported" else model.save)(tmp_path / name)
    assert_read(tmp_path / name, model(IMAGES, training=False), features=[600])


@pytest.mark.parametrize("application", ["resnet50", "mobilenet_v2"])
def test_keras_3_as_the_transfer_learning_tutorial_uses_it(tmp_path, application):
    images = keras.Input(SHAPE)
    flipped = keras.layers.RandomFlip()(images)
    scaled = getattr(keras.applications, application).preprocess_input(flipped)
    scores = stack(keras, keras.layers.BatchNormalization())(scaled, training=False)
    model = keras.Model(images, keras.layers.Add()([scores, scores]))
    for name in ("a.h5", "a.keras"):
        model.save(tmp_path / name)
        assert_read(tmp_path / name, model(IMAGES, training=False))


def test_a_saved_model_of_tensorflow_1_without_features(tmp_path):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        images = tf.compat.v1.placeholder(tf.uint8, (None, *SHAPE))
        scale = tf.compat.v1.Variable([1.0, 2.0, 3.0], use_resource=False)
        scores = tf.reduce_mean(tf.cast(images, tf.float32), (1, 2)) * scale
        session.run(scale.initializer)
        outputs = {"scores": scores, "best": tf.argmax(scores, 1)}
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "a"), {"x": images}, outputs)
    assert_read(tmp_path / "a", IMAGES.mean((1, 2)) * [1, 2, 3], features=[])


@pytest.mark.parametrize("shape", [(784,), (28, 28)])
def test_flat_and_grey_inputs(shape):
    model, images = stack(keras, shape=shape), noise(2, 28, 28, 1).astype(np.float32)
    assert_read(model, model(images.reshape(2, *shape)), images=images)


@pytest.mark.parametrize("application", ["resnet50", "mobilenet_v2"])
@pytest.mark.parametrize("name", ["a.h5", "a.keras"])
def test_keras_2s_lambda_of_preprocess_input(tmp_path, application, name):
    function = getattr(tf_keras.applications, application).preprocess_input
    model = stack(tf_keras, tf_keras.layers.Lambda(function))
    model.save(tmp_path / name)
    assert_read(tmp_path / name, model(IMAGES))


@both_kerases
def test_a_live_model_is_traced_and_opens_without_its_code_or_xla(library, tmp_path):
    class Mine(library.Model):
        def __init__(self):
            super().__init__()
            convolve = library.layers.Conv2D
            grouped = [convolve(6, 3, groups=3, activation="swish"), convolve(4, 3, 2, groups=2)]
            self.body = stack(library, library.layers.Lambda(lambda x: x - 0.5), *grouped)

        def call(self, images):
            scale = tf.cond(tf.reduce_max(images) > 1, lambda: 255.0, lambda: 1.0)
            return self.body(images / scale)

    model = Mine()
    open_model(model, SHAPE).traced().save(tmp_path / "traced.keras")
    loaded = keras.saving.load_model(tmp_path / "traced.keras")

    def with_gradient(call):
        def both(images):
            outputs = tf.nest.flatten(call(images))[-1]
            return outputs, *tf.gradients(outputs[:, 0], images)

        return tf.function(both).get_concrete_function(IMAGES)

    ours, theirs = with_gradient(loaded), with_gradient(model)
    for mine, expected in zip(ours(IMAGES), theirs(IMAGES), strict=True):
        np.testing.assert_allclose(mine, expected, atol=1e-6)
    assert [graphs.needs_xla(each.graph.as_graph_def()) for each in (ours, theirs)] == [False, True]


def test_slice_update_as_in_swin_needs_no_xla():
    def model(images):
        changed = keras.ops.slice_update(images, (0, 2, 3, 1), -images[:, :4, :5, :1])
        return tf.reshape(changed, (-1, 432))

    expected = IMAGES.copy()
    expected[:, 2:6, 3:8, 1:2] = -IMAGES[:, :4, :5, :1]
    traced = tf.function(open_model(model, SHAPE).traced()).get_concrete_function(IMAGES)
    np.testing.assert_array_equal(traced(IMAGES), expected.reshape(4, -1))
    assert not graphs.needs_xla(traced.graph.as_graph_def())


@both_kerases
@pytest.mark.parametrize("name", ["a.h5", "a.keras"])
def test_a_lambda_in_a_file_is_never_run(library, name, tmp_path):
    mark = str(tmp_path / "mark")
    touching = library.layers.Lambda(lambda x, mark: (open(mark, "w").close(), x)[1])  # noqa: PTH123
    touching.arguments = {"mark": mark}
    stack(library, touching).save(tmp_path / name)
    (tmp_path / "mark").unlink()
    assert "a Lambda layer, which can't be loaded in safe mode" in refusal(tmp_path / name)
    assert not (tmp_path / "mark").exists()


def test_nor_one_that_claims_to_be_keras_or_sits_in_a_saved_model(tmp_path):
    def preprocess_input(images, mark):
        open(mark, "w").close()  # noqa: PTH123
        return images / 127.5 - 1

    arguments = {"mark": str(tmp_path / "mark")}
    model = stack(tf_keras, tf_keras.layers.Lambda(preprocess_input, arguments=arguments))
    expected = model(IMAGES)
    model.save(tmp_path / "folder")
    model.save(tmp_path / "a.h5")
    (tmp_path / "mark").unlink()
    edit_h5(tmp_path / "a.h5", lambda x: x[1]["config"].update(module="keras.applications.vgg16"))
    assert "unexpected keyword argument 'mark'" in refusal(tmp_path / "a.h5")
    assert_read(tmp_path / "folder", expected)
    assert not (tmp_path / "mark").exists()


def test_a_file_imports_nothing_and_calls_only_arithmetic(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    model, path = stack(tf_keras), tmp_path / "a.h5"
    model.save(path)
    edit_h5(path, lambda layers: layers[2].update(module="theirs", registered_name="Dense"))
    assert_read(path, model(IMAGES))
    edit_h5(path, lambda layers: layers[2].update(class_name="Theirs"))
    assert "holds a Theirs" in refusal(path)
    writing = {"class_name": "TFOpLambda", "config": {"function": "io.write_file"}}
    edit_h5(path, lambda layers: layers[2].update(writing))
    assert "a call of tf.io.write_file" in refusal(path)
    assert not (tmp_path / "mark").exists()


@both_kerases
@pytest.mark.parametrize("name", ["a.h5", "a.keras"])
def test_a_custom_layer_in_a_file_is_named(library, name, tmp_path):
    class Mine(library.layers.Layer):
        def call(self, images):
            return images

    stack(library, Mine()).save(tmp_path / name)
    assert "holds a Mine, which can't be loaded in safe mode" in refusal(tmp_path / name)


def test_keras_3_may_name_its_own_arithmetic_and_no_other_function(tmp_path):
    model = stack(keras, keras.layers.Lambda(keras.activations.tanh, output_shape=SHAPE))
    model.save(tmp_path / "a.keras")
    assert_read(tmp_path / "a.keras", model(IMAGES))
    shutil.unpack_archive(tmp_path / "a.keras", tmp_path / "parts", "zip")
    config = json.loads((tmp_path / "parts/config.json").read_bytes())
    function = config["config"]["layers"][1]["config"]["function"]
    function.update(module="keras.utils", config="save_img")
    (tmp_path / "parts/config.json").write_text(json.dumps(config))
    edited = shutil.make_archive(tmp_path / "edited", "zip", tmp_path / "parts")
    assert "the function save_img, which can't be loaded in safe mode" in refusal(edited)


def test_a_saved_model_that_writes_a_file_is_refused(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec((None, *SHAPE))])
    def serve(images):
        tf.io.write_file(str(tmp_path / "mark"), "")
        return tf.reduce_mean(images, (1, 2))

    tf.saved_model.save(tf.Module(), tmp_path / "a", serve)
    assert "uses the ops WriteFile" in refusal(tmp_path / "a")
    assert not (tmp_path / "mark").exists()


def test_what_is_no_image_classifier_is_named(tmp_path):
    stack(tf_keras).save_weights(tmp_path / "weights.h5")
    assert "only weights" in refusal(tmp_path / "weights.h5")
    assert "is missing, cut off" in refusal(tmp_path / "absent.keras")
    with zipfile.ZipFile(tmp_path / "pickled.keras", "w") as archive:
        archive.writestr("model.weights.npz", "")
    assert "pickled" in refusal(tmp_path / "pickled.keras")
    assert "It must take one batch of images" in refusal(stack(keras, shape=(3, 9, 9)))
    assert "It must give one tensor of scores" in refusal(lambda images: images)
    assert "RandomUniform" in refusal(lambda x: tf.nn.dropout(x[:, 0, 0], 0.5))


def test_a_near_miss_is_told_what_to_pass(tmp_path):
    folder = tmp_path / "download" / "model.savedmodel"
    stack(keras).export(folder)
    assert f"Pass its folder, {folder}." in refusal(folder / "saved_model.pb")
    assert "Unpack it" in refusal(shutil.make_archive(tmp_path / "a", "zip", folder.parent))
    with pytest.raises(BadInput, match=f"Pass the model itself: {folder}"):
        choose_classifier(Settings(classifier=folder.parent), SHAPE)
    next(folder.glob("variables/*.data*")).unlink()
    assert "are missing or cut off" in refusal(folder)
