"""`fit` and the Python API, on small real runs."""

import json
import logging

import numpy as np
import pytest
from pictures import noise, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfgalve
from tfgalve.stages.settings import Settings
from tfgalve.training.time_budget import Length, TimeBudget

PLAIN = {"classifier": "lenet", "gate": False, "relabel": False, "steps": 150}


def test_a_run_ends_with_everything_promised(model):
    folder = model.run.folder
    assert json.loads((folder / "run.json").read_bytes())["format"] == 4
    saved = json.loads((folder / "certificate.json").read_bytes())
    assert (saved["max_error"], saved["confidence_level"]) == (0.1, 0.95)
    assert model.certificate.budget.p_value(saved["errors"], saved["answered"]) <= 0.05
    assert saved["coverage"] > 0.6
    assert (folder / "saved_model/1/saved_model.pb").exists()
    assert not list(folder.glob("*unfinished*"))


@pytest.mark.parametrize(
    ("stage", "tags"),
    [
        ("classifier", {"loss", "kl", "tune_accuracy"}),
        ("gan", {"wasserstein_distance", "gradient_norm", "real and G(z)"}),
        ("reliability", {"loss", "G(cz)", "R of tune images"}),
        ("gwin", {"transformation_penalty", "before and after"}),
        ("encoder", {"loss", "tune_accuracy"}),
    ],
)
def test_each_stage_logs_to_tensorboard(model, stage, tags):
    events = EventAccumulator(str(model.run.folder / "logs" / stage)).Reload()
    assert tags | {"_hparams_/session_start_info"} <= set(events.Tags()["tensors"])


def test_predict_does_what_was_certified(model, clothes):
    """The staged graph, against the policy on every stage's signals."""
    answers, summary = model.predict(clothes["x_test"][:600]), model.summary()
    assert summary["images"] == 600
    wrong = (answers.label >= 0) & (answers.label != clothes["y_test"][:600])
    counted = [np.sum(answers.decision == name) for name in ("accept", "relabel", "reject")]
    assert counted == [summary["accepted"], summary["relabelled"], summary["rejected"]]
    assert wrong.sum() == summary["errors"]
    rejected = answers.decision == "reject"
    assert set(answers.label[rejected]) == {-1}
    assert set(answers.class_name[rejected]) == {""}
    assert answers.suggestion.min() >= 0
    for values in (answers.certainty, answers.reliability):
        assert ((values >= 0) & (values <= 1)).all()


def test_a_reloaded_run_gives_the_same_answers_for_files(model, clothes, tmp_path):
    images = clothes["x_test"][:40]
    paths = [write(tmp_path / f"{row:02}.png", image) for row, image in enumerate(images)]
    again, expected = tfgalve.load(model.run.folder), model.predict(images)
    assert again.certificate == model.certificate
    for given in (paths, tmp_path):
        np.testing.assert_array_equal(again.predict(given).label, expected.label)
        np.testing.assert_allclose(again.predict(given).certainty, expected.certainty, atol=1e-5)
    assert len(again.predict([])) == 0


def test_explain_adds_both_looks_to_the_same_answers(model, clothes):
    images = clothes["x_test"][:100]
    answers, explained = model.predict(images), model.explain(images)
    np.testing.assert_array_equal(explained.label, answers.label)
    for decision, look in (("accept", "first_label"), ("relabel", "second_label")):
        rows = answers.decision == decision
        np.testing.assert_array_equal(explained[look][rows], answers.label[rows])
    assert all(png.startswith(b"\x89PNG") for png in explained.transformed_bytes)
    assert len(model.explain([])) == 0


@pytest.mark.slow
def test_a_brief_run_leaves_gwin_out_and_gives_its_time_to_the_classifier(
    clothes, tmp_path, no_export
):
    data = clothes["x_train"][:1000, ::3, ::3], clothes["y_train"][:1000]
    model = tfgalve.fit(data, tmp_path, max_error=0.9, minutes=0.15, classifier="lenet")
    assert list(model.run.record.training) == ["gan", "reliability", "classifier"]
    assert "Relabelling is left out, since --minutes left no time" in str(model)


def test_blank_frames_and_noise_are_strangers(model):
    frames = np.stack([np.full((28, 28), level, np.uint8) for level in (0, 128, 255)])
    assert set(model.predict(np.concatenate([frames, noise(20, 28, 28)])).reason) == {"stranger"}


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("certificate.json", lambda saved: saved["policy"].update(accept_from=-5.0)),
        ("certificate.json", lambda saved: saved.update(max_error=0.01)),
        ("run.json", lambda saved: saved["class_names"].reverse()),
    ],
)
def test_an_edited_run_is_refused(run, file, edit):
    saved = json.loads((run / file).read_bytes())
    edit(saved)
    (run / file).write_text(json.dumps(saved))
    with pytest.raises(tfgalve.NotCertified, match="edited"):
        tfgalve.load(run)


def test_the_certificate_is_refused_beside_other_weights(run):
    classifier = tfgalve.load(run).run.networks.classifier
    classifier.weights[0].assign_add(np.full(classifier.weights[0].shape, 1e-3, "float32"))
    classifier.save(run / "networks/classifier.keras")
    with pytest.raises(tfgalve.NotCertified, match="weights"):
        tfgalve.load(run)


def test_a_later_format_asks_for_an_upgrade(run):
    (run / "run.json").write_text('{"format": 99}')
    with pytest.raises(tfgalve.BadInput, match="Upgrade"):
        tfgalve.load(run)


def test_fit_never_overwrites(clothes, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tfgalve.BadInput, match="never overwrites"):
        tfgalve.fit((clothes["x_train"], clothes["y_train"]), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_too_little_data_is_refused_before_anything_is_written(clothes, tmp_path):
    with pytest.raises(tfgalve.BadInput, match="at least 676"):
        tfgalve.fit((clothes["x_train"][:500], clothes["y_train"][:500]), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_refuted_run_is_kept_and_can_be_certified_on_the_new_source(clothes, tmp_path):
    """At the new source, trousers are called dresses."""
    images, labels, run = clothes["x_train"], clothes["y_train"], tmp_path / "run"
    shifted = np.where(labels == 1, 3, labels)
    arrays = {"x_train": images[:3000], "y_train": labels[:3000]}
    np.savez(tmp_path / "data.npz", **arrays, x_test=images[3000:4000], y_test=shifted[3000:4000])
    with pytest.raises(tfgalve.NotCertified, match="withdrawn"):
        tfgalve.fit(tmp_path / "data.npz", run, max_error=0.07, **PLAIN)
    assert not (run / "saved_model").exists()
    assert "withdrawn" in (run / "report.html").read_text()
    with pytest.raises(tfgalve.NotCertified, match="no certificate"):
        tfgalve.load(run)

    fresh = images[4000:6000], shifted[4000:6000]
    with pytest.raises(tfgalve.NotCertified, match="harder than the training images"):
        tfgalve.recertify(run, fresh, max_error=0.12)

    model = tfgalve.recertify(run, fresh, max_error=0.35)
    assert 1990 < model.certificate.images <= 2000
    answers = model.predict(images[6000:])
    assert np.mean((answers.label != shifted[6000:])[answers.label >= 0]) <= 0.35
    assert set(answers.reliability) == {1}
    assert "The gate is left out, as asked" in str(model)
    assert (run / "saved_model/1").exists()


@pytest.mark.slow
def test_the_papers_methods_step(tmp_path, no_export):
    labels = np.arange(400) % 2
    images = (noise(400, 8, 8) // 4 + 150 * labels[:, None, None]).astype(np.uint8)
    settings = {"paper": True, "classifier": "lenet", "steps": 30, "relabel": True}
    model = tfgalve.fit((images, labels), tmp_path, max_error=0.2, **settings)
    assert model.certificate.policy.score == "galve"
    assert model.run.networks.reliability.expansion == 1.1
    assert model.run.networks.relabeller.encoder is None


def test_time_that_one_stage_leaves_goes_to_the_later_ones(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    time_budget = TimeBudget(2, None, 0, {"a": 1, "b": 1, "c": 2})
    time_budget.reserve(20)
    assert time_budget.allot("a", 10) == Length(20, 25)
    now[0] = 10
    assert time_budget.allot("b", 10).deadline == 40
    last = time_budget.allot("c", 10)
    now[0] = 55
    assert (last, last.progress(500, since=10)) == (Length(deadline=100), 0.5)
    with caplog.at_level(logging.WARNING):
        time_budget.reserve(40)
    assert "may be overrun" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"minutes": 0},
        {"minutes": 1, "steps": 1},
        {"classifier": "vgg"},
        {"seed": -1},
        {"score": "x"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(tfgalve.BadInput):
        Settings(**settings)
