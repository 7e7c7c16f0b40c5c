"""The looks at photos, with a tiny DINOv2 of random weights in place of a download."""

import cpp_loader
import keras
import numpy as np
import pytest
import tensorflow as tf
from gallery_checks import assert_galleries_match_model
from pictures import noise, write
from synthetic_photos import write_photos

import tfgalve
from tfgalve.classifiers.photos import dinov2
from tfgalve.classifiers.photos.heads import Head
from tfgalve.classifiers.photos.look import Look
from tfgalve.classifiers.photos.student import Student
from tfgalve.data.images.loading import resize_pixels
from tfgalve.data.labelled import Labelled, hashes, rows_evenly_by_class
from tfgalve.data.preprocessing import IMAGENET_OFFSET, IMAGENET_SCALE
from tfgalve.data.sources.reading import open_source, read_dataset, usual_shape
from tfgalve.selection.binomial import Budget
from tfgalve.selection.search import Options, plain_policies
from tfgalve.stages.classifier_sources import choose_classifier
from tfgalve.stages.embedding import Embedder
from tfgalve.stages.photos import ridge
from tfgalve.stages.photos.closeness import fit_closeness
from tfgalve.stages.photos.doubt import Opinion, evidence_of, joined, worthwhile_share
from tfgalve.stages.photos.fine_tuning import symmetries_kept
from tfgalve.stages.photos.looks import LookTraining
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Features


@pytest.fixture(scope="module")
def backbone():
    keras_hub = pytest.importorskip("keras_hub")
    sizes = {"num_layers": 2, "hidden_dim": 16, "num_heads": 2, "intermediate_dim": 32}
    built = keras_hub.models.DINOV2Backbone(
        14, **sizes, image_shape=(56, 56, 3), position_embedding_shape=(56, 56, 3)
    )
    rng = np.random.default_rng(0)
    for weight in built.weights:
        usual = "gamma" in weight.name or "lambda" in weight.name
        weight.assign(usual + rng.normal(0, 0.02 if len(weight.shape) == 4 else 0.2, weight.shape))
    built.embeddings.interpolated_position_embeddings.assign(built.embeddings.position_embeddings)
    return built


def labelled(values, labels, blocks=None):
    rows = np.arange(len(labels))
    return Labelled(values, rows, np.asarray(labels, np.int32), rows.astype(str), rows, blocks)


def look_at(backbone, side):
    trunk, head = dinov2.converted(backbone, (side, side)), Head(features=144, classes=3)
    head.kernel.assign(np.random.default_rng(side).normal(0, 0.2, (144, 3)))
    return Look(trunk, head)


def test_the_transformer_gives_the_backbones_tokens(backbone):
    pixels = noise(3, 56, 56, 3)
    expected = backbone({"images": np.float32(pixels * np.array(IMAGENET_SCALE) + IMAGENET_OFFSET)})
    scale, offset = backbone.layernorm.get_weights()
    last, *_ = dinov2.converted(backbone, (4, 4)).tokens(tf.constant(pixels))
    np.testing.assert_allclose(last * scale + offset, expected, atol=1e-4)


def test_only_doubted_images_get_the_second_look_whatever_their_batch(backbone):
    first, second, pixels = look_at(backbone, 2), look_at(backbone, 4), noise(20, 56, 56, 3)
    labels = np.arange(20) % 3
    opinions = (Opinion(look, look(pixels).numpy(), None) for look in (first, second))
    cascade, logits = joined(*opinions, labels, share=0.25)
    read = cascade.classifier()
    served = read(cascade(pixels))
    np.testing.assert_allclose(served, tf.nn.log_softmax(logits), atol=1e-4)
    alone = read(cascade.first_alone()(pixels))
    assert np.sum(np.abs(served - alone).max(1) > 1e-4) == 5
    one_by_one = np.concatenate([read(cascade(image[None])) for image in pixels[:8]])
    np.testing.assert_allclose(one_by_one, served[:8], atol=1e-4)


def test_more_images_get_the_second_look_only_where_that_saves_hand_offs_or_errors():
    rng = np.random.default_rng(0)
    labels, look = rng.integers(2, size=2000), Look(None, None)

    def share(of_first, of_second, max_error):
        first, second = (
            Opinion(look, sharp * (sharp * np.eye(2)[labels] + rng.normal(size=(2000, 2))), None)
            for sharp in (of_first, of_second)
        )
        return worthwhile_share(first, second, labels, Budget(max_error), 1000)

    assert share(1.5, 1.5, max_error=0.2) <= 0.4 < share(1.5, 4, max_error=0.2)
    assert share(1.5, 1.5, max_error=0.01) > 0.4
    assert share(1.5, 0.3, max_error=0.05) == 0.1


def test_out_of_fold_scores_leave_out_a_whole_block():
    """Relatives with random labels: knowing one gives the others away, and nothing else helps."""
    rng = np.random.default_rng(0)
    blocks = np.repeat(np.arange(60), 4)
    features = np.float32(rng.normal(size=(60, 50))[blocks] + 0.1 * rng.normal(size=(240, 50)))
    labels = rng.integers(2, size=60)[blocks]
    for given, low, high in ((blocks, 0.3, 0.7), (None, 0.99, 1)):
        _, logits = ridge.fit_head(labelled(features, labels, given), 2)
        assert low <= np.mean(logits.argmax(1) == labels) <= high


@pytest.mark.parametrize("landmarks", [40, 300])
def test_out_of_fold_scores_foretell_the_heads_error_on_new_images(monkeypatch, landmarks):
    monkeypatch.setattr(ridge, "LANDMARKS", landmarks)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3300, 4)).astype(np.float32)
    labels = (np.hypot(*features.T[:2]) + rng.normal(0, 0.2, 3300) > 1.2).astype(int)  # A ring.
    head, logits = ridge.fit_head(labelled(features[:300], labels[:300]), 2)
    error = np.mean(np.argmax(head(features[300:]), 1) != labels[300:])
    assert error < 0.15
    assert np.mean(logits.argmax(1) != labels[:300]) == pytest.approx(error, abs=0.04)


def test_closeness_tells_a_stranger_from_new_images_and_is_not_flattered_by_learnt_ones():
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    features = np.float32(rng.normal(size=(600, 80)) + 6 * np.eye(80)[labels])
    closeness, out_of_fold = fit_closeness(labelled(features[:100], labels[:100]), 100)
    assert (out_of_fold.mean(), out_of_fold.std()) == pytest.approx((0, 1), abs=1e-3)
    assert abs(np.mean(closeness(features[100:]))) < 0.5 < np.mean(closeness(features[:100])) - 1
    assert np.mean(closeness(np.roll(features[100:], 5, axis=1))) < -2


def test_the_gate_on_photos_stops_what_only_r_or_only_closeness_knows_and_few_others():
    rng = np.random.default_rng(0)
    tune = evidence_of(rng.normal(size=(2000, 2)), np.zeros(2000, int))
    tune.signals.update(realness=3 * rng.normal(size=2000), closeness=rng.normal(size=2000))
    options = Options(gate=True, gate_passes=Features((), (), (), verdicts=1).gate_passes)
    policy = plain_policies(tune, "margin", options)[-1]
    assert policy.familiar(tune.signals).mean() == pytest.approx(0.995, abs=0.001)
    strangers = {"realness": np.array([0, -15]), "closeness": np.array([-6, 0])}
    assert not policy.familiar(strangers).any()


def test_a_student_learns_its_teachers_features_whatever_the_labels(backbone):
    pixels, look = noise(16, 56, 56, 3), look_at(backbone, 2)
    of_teacher = look_at(backbone, 4).trunk(pixels).numpy()
    before = np.square(look.trunk(pixels) - of_teacher)[:, :32].mean()
    student = Student(look.trunk, Head(features=144, classes=3))
    student.compile(keras.optimizers.Adam(0.01))
    student.fit(
        pixels, (np.zeros(16, np.int32), of_teacher, np.ones(16, np.float32)), epochs=20, verbose=0
    )
    assert np.square(look.trunk(pixels) - of_teacher)[:, :32].mean() < before / 2


def test_a_rare_class_keeps_its_images_where_only_some_are_taken():
    assert rows_evenly_by_class(np.array([0, 0, 0, 0, 1, 0, 1]), 5).tolist() == [0, 1, 2, 4, 6]


def test_the_heads_of_a_large_set_learn_its_mix_and_its_rare_class():
    labels = np.random.default_rng(0).choice(3, 20_000, p=(0.9, 0.098, 0.002))
    images, rare = labelled(np.zeros(20_000), labels), np.sum(labels == 2)

    def taught(**settings):
        chosen = Settings(minutes=10, **settings)
        training = LookTraining([None] * 2, images, images[:0], 3, 0, 0, chosen, None, None, None)
        return np.bincount(training.taught.labels)

    assert (taught().sum(), taught(fine_tune=False).sum()) == (2000, 6000)
    assert taught()[0] == pytest.approx(1800, rel=0.05)
    assert taught()[2] >= min(rare, 40)


def test_images_are_flipped_only_in_ways_that_keep_their_class():
    labels = np.arange(20) % 2
    pixels = np.zeros((20, 8, 8, 1), np.uint8)
    pixels[labels == 0, :, :4], pixels[labels == 1, :, 4:] = 9, 9

    def left_or_right(x):
        return tf.reduce_mean(tf.reshape(tf.cast(x, tf.float32), (-1, 8, 2, 4)), (1, 3))

    kept = symmetries_kept(left_or_right, labelled(pixels, labels))
    assert [*kept] == ["upside down"]


def test_cached_features_are_those_of_the_same_trunk_and_image(backbone, tmp_path):
    trunk, pixels = dinov2.converted(backbone, (2, 2)), noise(4, 28, 28, 3)
    Embedder(trunk, tmp_path).pixels(pixels[:3])
    again = Embedder(trunk, tmp_path)
    again.batched = lambda new: np.zeros((len(new), 144), np.float32)
    np.testing.assert_allclose(again.pixels(pixels[::-1])[1:], trunk(pixels[2::-1]), atol=1e-4)
    trunk.positions.assign(-trunk.positions)
    np.testing.assert_allclose(Embedder(trunk, tmp_path).pixels(pixels), trunk(pixels), atol=1e-4)


@pytest.mark.parametrize(
    ("usual", "size", "expected"),
    [
        ((300, 300, 1), None, (168, 168, 1)),
        ((384, 512, 3), None, (140, 196, 3)),
        ((256, 1600, 3), None, (70, 406, 3)),
        ((4000, 250, 3), None, (672, 42, 3)),
        ((100, 120, 3), None, (100, 120, 3)),
        ((900, 900, 3), 280, (280, 280, 3)),
    ],
)
def test_photos_keep_their_proportions(usual, size, expected):
    settings = Settings(image_size=size)
    assert choose_classifier(settings, usual).shape == expected
    assert choose_classifier(settings, expected).shape == expected  # As `fit --from` asks.


def test_thin_photos_are_laid_one_way_and_keep_their_detail(tmp_path):
    lying = noise(6, 28, 280, 1)
    for row, image in enumerate(lying):
        write(tmp_path / "ab"[row // 3] / f"{row}.png", np.rot90(image, -(row % 2)))
    assert usual_shape(open_source(tmp_path)) == (28, 280, 1)
    np.testing.assert_array_equal(read_dataset(tmp_path, (28, 280, 1)).parts["train"].images, lying)
    np.testing.assert_array_equal(resize_pixels(np.rot90(lying, -1, (1, 2)), (28, 280, 1)), lying)


def test_options_for_a_trunk_are_refused_without_one():
    with pytest.raises(tfgalve.BadInput, match=r"--image-size.*for a pretrained trunk"):
        choose_classifier(Settings(image_size=112), (28, 28, 1))
    with pytest.raises(tfgalve.BadInput, match="between 56 and 518"):
        Settings(image_size=4000)


@pytest.mark.slow
def test_from_photos_to_an_export_that_explains_itself_and_on_to_the_next_run(backbone, tmp_path):
    backbone.save_to_preset(tmp_path / "preset")
    write_photos(tmp_path / "photos", range(160))
    options = {"max_error": 0.2, "steps": 30, "expansion": 4, "gate": True, "group": "none"}
    options |= {"classifier": tmp_path / "preset", "image_size": 84}
    tfgalve.fit(tmp_path / "photos", tmp_path / "run", fine_tune=True, relabel=True, **options)
    model, paths = tfgalve.load(tmp_path / "run"), sorted(tmp_path.glob("photos/*/1?.png"))
    first, second = (
        look.trunk.blocks[-1].kernels[0] for look in model.run.networks.trunk.layers[:2]
    )
    assert not np.allclose(first, second)
    assert model.certificate.coverage > 0.8
    galleries, history = assert_galleries_match_model(model), model.run.history
    assert galleries["split"] == "certify"
    assert all(card["heat_map"] is not None and card["file"] for card in galleries["accepted"])
    sample_fingerprints = hashes(image.tobytes() for image in model.run.samples.images)
    assert np.isin(sample_fingerprints, history.fingerprints_of("certify")).all()

    requests = [("explain", [path.read_bytes() for path in paths])]
    (reply,), explained = (
        cpp_loader.call(tmp_path / "run/saved_model/1", requests),
        model.explain(paths),
    )
    np.testing.assert_array_equal(reply["label"], model.predict(paths).label)
    assert [*explained.nearest_label[:, 0]] == [*explained.suggestion]
    assert all(path.endswith(".png") for path in explained.nearest.ravel())
    assert tfgalve.evaluate(model, tmp_path / "photos")["errors"] == 0

    write_photos(tmp_path / "photos", range(160, 176))
    later = tfgalve.fit(
        tmp_path / "photos", tmp_path / "later", start_from=tmp_path / "run", relabel=False
    )
    assert later.run.record.training["fine-tuning"]["steps"] < 30
    cached = [np.load(path)["keys"] for path in tmp_path.glob("later/features/*")]
    assert sum(map(len, cached)) <= 2 * 176
