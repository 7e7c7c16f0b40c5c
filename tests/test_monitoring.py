"""Monitoring without labels."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import folder_of, noise
from review_sheets import rows_in
from scipy import ndimage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tfgalve.production.predicting import predict_in_production


def test_rows_come_as_they_are_decided_and_the_review_has_them_all(
    cli, model, clothes, tmp_path, monkeypatch
):
    """Even if the reader, such as `head`, leaves after the first rows."""
    decided, printed_after = [], []

    def stream(paths):
        decided.extend(paths)
        return model.stream(paths)

    def close():
        printed_after.append(len(decided))
        raise BrokenPipeError

    monkeypatch.setattr("tfgalve.production.monitoring.WINDOW", 4)
    monkeypatch.setattr("tfgalve.load", lambda _: SimpleNamespace(stream=stream))
    monkeypatch.setattr("tfgalve.cli.predict._print_csv", lambda _: close())
    monkeypatch.setattr(sys, "stdout", sys.stdout)  # `main` drops it.
    folder_of(clothes["x_test"][:12], tmp_path / "new")
    options = ("--logdir", tmp_path / "logs", "--review", tmp_path / "review", "--sample", 1)
    assert cli("predict", model.run.folder, tmp_path / "new", *options)[0] == 0
    assert (printed_after, len(rows_in(tmp_path / "review"))) == ([4], 12)


def test_the_alarm_watches_the_mix_of_classes(cli, model, clothes, tmp_path):
    """Nine images in ten are of one class, and each outcome is as common as ever."""
    images = clothes["x_test"]
    answers = model.predict(images)
    weights = np.where(answers.suggestion == 0, 80.0, 1)
    for outcome in set(answers.outcome):
        weights[answers.outcome == outcome] /= weights[answers.outcome == outcome].mean()
    folder_of(
        np.random.default_rng(0).choice(images, 200, p=weights / weights.sum()), tmp_path / "new"
    )
    err = cli("predict", model.run.folder, tmp_path / "new", "--logdir", tmp_path / "logs")[2]
    assert f"class {model.class_names[0]} rose" in err
    alarms = json.loads((tmp_path / "logs/drift.json").read_bytes())["alarms"]
    assert all(alarm.startswith("class") for alarm in alarms)
    assert sum(model.certificate.class_mix.values()) == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    "turn",
    [
        lambda images: noise(*images.shape),
        lambda images: ndimage.gaussian_filter(images, 2, axes=(1, 2)),
        lambda images: images[:, ::-1],
    ],
    ids=["noise", "blur", "upside down"],
)
def test_the_alarm_is_silent_until_the_stream_turns(model, clothes, tmp_path, turn):
    def alarms(images, name):
        paths = folder_of(images, tmp_path / name)
        list(
            predict_in_production(model.stream, paths, model.run.folder, None, 0, tmp_path / "logs")
        )
        return json.loads((tmp_path / "logs/drift.json").read_bytes())["alarms"]

    by_class = np.argsort(clothes["y_test"][:1500])
    assert alarms(clothes["x_test"][by_class], "clean") == []
    assert alarms(turn(clothes["x_test"][1500:1800]), "turned")
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in events.Tensors("drift_alarm")] == [1500, 1800]
    expected = {"rate/accept", "rate/reject", "rate/stranger", "certainty", "milliseconds_an_image"}
    assert expected <= set(events.Tags()["tensors"])
