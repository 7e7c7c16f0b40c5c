"""The user's own classifier."""

import csv
import json
from collections import Counter

import cpp_loader
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.applications import resnet50
from pictures import encoded, noise

import tfgalve
from tfgalve.classifiers.own import OwnTrunk
from tfgalve.data.batches import to_inputs
from tfgalve.data.sources.reading import read_dataset
from tfgalve.stages.classifier_sources import choose_classifier
from tfgalve.stages.settings import Settings

pytestmark = pytest.mark.usefixtures("tf_seeded")

NAMES = [str(number) for number in range(10)]


def adapted(model, images, labels, names=NAMES, **settings):
    tune = read_dataset((images[:300], labels[:300])).parts["train"]
    source = choose_classifier(Settings(classifier=model, held_out="all", **settings), tune.shape)
    source.prepare(tune, names)
    return source.adapted


def coloured(images):
    return np.stack([images, images // 2, 255 - images], -1)


def trained(images, labels, *first, outputs=10, activation=None):
    hidden = [layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(outputs, activation)]
    model = keras.Sequential([keras.Input(images.shape[1:]), *first, *hidden])
    loss = (
        keras.losses.BinaryCrossentropy
        if outputs == 1
        else keras.losses.SparseCategoricalCrossentropy
    )
    optimizer = keras.optimizers.Adam(3e-3)
    model.compile(optimizer, loss(from_logits=activation is None), jit_compile=False)
    model.fit(images, labels, batch_size=64, epochs=3, verbose=0)
    return model


@pytest.fixture(scope="module")
def seen(clothes):
    return clothes["x_train"][:2000].reshape(-1, 28, 28), clothes["y_train"][:2000]


@pytest.fixture(scope="module")
def unseen(clothes):
    return clothes["x_test"].reshape(-1, 28, 28), clothes["y_test"]


@pytest.mark.parametrize(
    ("outputs", "activation"), [(10, None), (10, "softmax"), (1, "sigmoid"), (1, None)]
)
def test_logits_softmax_and_sigmoid_are_read_alike(seen, unseen, outputs, activation):
    def named(labels):
        return labels if outputs > 1 else (labels > 4).astype(int)

    scaling = layers.Rescaling(1 / 255)
    model = trained(seen[0], named(seen[1]), scaling, outputs=outputs, activation=activation)
    own = adapted(model, unseen[0], named(unseen[1]), NAMES[: max(outputs, 2)])
    ours = np.exp(own(to_inputs(unseen[0][:300, ..., None])))
    theirs = model(unseen[0][:300])
    if activation is None:
        theirs = keras.ops.softmax(theirs) if outputs > 1 else keras.ops.sigmoid(theirs)
    np.testing.assert_allclose(ours[:, -outputs:], theirs, atol=1e-4)


def test_another_pixel_scale_and_class_order_are_said_and_put_right(seen, unseen, caplog):
    model = trained(seen[0] / 127.5 - 1, (seen[1] + 3) % 10)
    own = adapted(model, *unseen)
    assert (own.pixel_range, own.order) == ("-1 to 1", [3, 4, 5, 6, 7, 8, 9, 0, 1, 2])
    assert "pixel scale is not 0 to 255" in caplog.text
    assert "class order is not the one given, but ['7', '8', '9', '0'" in caplog.text


@pytest.mark.parametrize("inside", [False, True], ids=["outside", "as a Lambda"])
def test_resnets_preprocessing(seen, unseen, tmp_path, inside):
    def preprocessed(images):
        return resnet50.preprocess_input(coloured(images).astype(np.float32))

    model = trained(preprocessed(seen[0]), seen[1], layers.Rescaling(1 / 64))
    first = [layers.Lambda(resnet50.preprocess_input)] if inside else []
    keras.Sequential([keras.Input((28, 28, 3)), *first, model]).save(tmp_path / "mine.keras")
    own = adapted(tmp_path / "mine.keras", coloured(unseen[0]), unseen[1])
    expected = keras.ops.softmax(model(preprocessed(unseen[0][:50])))
    np.testing.assert_allclose(
        np.exp(own(to_inputs(coloured(unseen[0][:50])))), expected, atol=1e-4
    )


def test_what_is_stated_is_used(seen, unseen, tmp_path, caplog):
    trained(seen[0] / 255, 9 - seen[1]).save(path := tmp_path / "mine.keras")
    (tmp_path / "labels.txt").write_text("".join(f"{n} {9 - n}\n" for n in range(10)))
    own = adapted(path, *unseen)
    assert (own.pixel_range, own.order) == ("0 to 1", list(range(9, -1, -1)))
    assert "not the one given" not in caplog.text

    own = adapted(path, *unseen, preprocessing="0-255", class_order="8,9,7,6,5,4,3,2,1,0")
    assert (own.pixel_range, own.order) == ("0 to 255", [9, 8, 7, 6, 5, 4, 3, 2, 0, 1])
    with pytest.raises(tfgalve.BadInput, match="must name each of the data's classes once"):
        adapted(path, *unseen, class_order=["0", "1"])
    with pytest.raises(tfgalve.BadInput, match="takes grey images"):
        adapted(path, *unseen, preprocessing="caffe")


def test_a_model_without_gradients_is_used_through_its_features(seen, unseen):
    model = trained(seen[0] / 255, seen[1])
    own = adapted(lambda x: model(tf.image.resize(x, (28, 28), "area")[..., 0]), *unseen)
    assert isinstance(own, OwnTrunk)


def test_numpys_scalars_are_settings_like_any_other():
    settings = Settings(seed=np.int64(3), steps=np.int32(5), max_error=np.float32(0.25))
    assert json.dumps(vars(settings)) == json.dumps(vars(Settings(0.25, seed=3, steps=5)))
    with pytest.raises(tfgalve.BadInput, match="whole number"):
        Settings(seed=1.5)


def test_what_cant_be_used_is_refused(tmp_path):
    data = noise(130, 12, 12), np.arange(130) % 10

    def refusal(model, **settings):
        with pytest.raises(tfgalve.BadInput) as caught:
            tfgalve.fit(data, tmp_path / "run", classifier=model, max_error=0.3, **settings)
        assert not (tmp_path / "run").exists()
        return str(caught.value)

    def untrained(*stack):
        return keras.Sequential([keras.Input((12, 12)), layers.Flatten(), *stack])

    untrained(layers.Lambda(lambda x: x), layers.Dense(10)).save(tmp_path / "code.keras")
    assert "safe mode" in refusal(tmp_path / "code.keras", held_out="all")
    assert "--held-out all" in refusal(untrained(layers.Dense(10)))
    assert "val images" in refusal(untrained(layers.Dense(10)), held_out="val")
    assert "has 3 outputs" in refusal(untrained(layers.Dense(3)), held_out="all")
    guessing = untrained(layers.Dense(10, kernel_initializer="zeros"))
    assert "gets only" in refusal(guessing, held_out="all")


def by_brightness(count, seed):
    """Noise, in which no two images are related, and classes that overlap a little."""
    labels = np.arange(count) % 2
    levels = np.random.default_rng(seed).normal(40 + 45 * labels, 12).clip(0, 127)
    return noise(count, 12, 12, seed=seed) // 2 + levels.astype(np.uint8)[:, None, None], labels


def brightness_model(side):
    first = [layers.Conv2D(4, 1), layers.Conv2D(4, 3, groups=2), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((side, side, 1)), *first, layers.Dense(2, "softmax")])
    means = [np.ones((1, 1, 1, 4)), np.zeros(4), np.full((3, 3, 2, 4), 1 / 18), np.zeros(4)]
    model.set_weights([*means, np.tile([0, 0.05], (4, 1)), np.array([0, -0.2 * 126])])
    return model


@pytest.fixture
def with_repeats(tmp_path):
    """Of 330 val images, 20 are in the train split too, and 10 are brighter copies from it."""
    (x_train, y_train), (x_val, y_val) = by_brightness(100, 1), by_brightness(300, 2)
    x_val = np.concatenate([x_train[:20], np.minimum(x_train[20:30], 252) + 3, x_val])
    y_val = np.concatenate([y_train[:30], y_val])
    np.savez(tmp_path / "data.npz", x_train=x_train, y_train=y_train, x_val=x_val, y_val=y_val)
    return tmp_path / "data.npz"


def test_held_out_images_that_repeat_its_training_images_are_set_aside(with_repeats, tmp_path):
    options = {"classifier": brightness_model(12), "held_out": "val", "max_error": 0.2}
    tfgalve.inspect(with_repeats, splits=tmp_path / "splits.csv", **options)
    with (tmp_path / "splits.csv").open() as file:
        splits = [row["split"] for row in csv.DictReader(file)]
    assert splits[:130] == ["train"] * 100 + ["unused"] * 30
    assert Counter(splits[130:]) == {"tune": 75, "certify": 225}


@pytest.mark.slow
@pytest.mark.parametrize("side", [12, 66], ids=["on pixels", "on features"])
def test_it_stays_frozen_and_gains_the_rest(with_repeats, tmp_path, side):
    (model := brightness_model(side)).save(tmp_path / "mine.keras")
    options = {"held_out": "val", "max_error": 0.2, "gate": True, "relabel": True}
    options |= {"classifier": tmp_path / "mine.keras", "steps": 4, "expansion": 4}
    tfgalve.fit(with_repeats, tmp_path / "run", **options)

    ours, images = tfgalve.load(tmp_path / "run"), by_brightness(40, 3)[0][..., None]
    images = np.asarray(keras.ops.image.resize(images, (side, side))).astype(np.uint8)
    assert isinstance(ours.run.networks.trunk, OwnTrunk) == (side > 64)
    assert ours.run.record.splits == {"train": 100, "tune": 75, "certify": 225}
    (reply,) = cpp_loader.call(
        tmp_path / "run/saved_model/1", [("explain", [*map(encoded, images)])]
    )
    assert set(reply["first_label"]) == {0, 1}
    np.testing.assert_array_equal(reply["first_label"], np.argmax(model(images), 1))
    np.testing.assert_allclose(reply["first_certainty"], np.max(model(images), 1), atol=1e-4)
    np.testing.assert_array_equal(reply["label"], ours.predict(images).label)
    assert any(reply["transformed_bytes"]) == (side <= 64)
