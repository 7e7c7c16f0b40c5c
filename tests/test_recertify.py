"""`certify` on a trained run: fresh labels, further tries, and failing at each step."""

import itertools
import json
import os
import re
import shutil

import numpy as np
import pytest
from pictures import write

import tfgalve
from tfgalve.run.folder import Run


@pytest.fixture
def quick_export(monkeypatch):
    """An export that holds nothing but its certificate."""

    def export(model, base):
        (base / "1").mkdir(parents=True)
        (base / "1/digest").write_text(model.certificate.digest)

    monkeypatch.setattr("tfgalve.pipeline.model.Model.export", export)


def trained_on(run):
    rows = (line.split(",") for line in (run / "splits.csv").read_text("utf-8").splitlines())
    return np.array([int(row[0][6:-1]) for row in rows if row[2] == "train"])


def add_to_sheet(folder, images, labels, names, stem, kind="PNG"):
    folder.mkdir(exist_ok=True)
    with (folder / "labels.csv").open("a", encoding="utf-8") as sheet:
        sheet.write("" if sheet.tell() else "path,label\n")
        for row, (image, label) in enumerate(zip(images, labels, strict=True)):
            sheet.write(
                f"{write(folder / f'{stem}{row}.{kind}', image, kind).name},{names[label]}\n"
            )
    return folder


def test_training_images_saved_again_are_set_aside(cli, run, clothes, tmp_path, quick_export):
    images, labels, names = clothes["x_train"], clothes["y_train"], clothes["class_names"]
    learnt, data = trained_on(run)[:300], tmp_path / "data"
    add_to_sheet(data, images[learnt, :, ::-1], labels[learnt], names, "again", "JPEG")
    add_to_sheet(data, images[5000:5700], labels[5000:5700], names, "new")
    evidence = (run / "evidence.npz").read_bytes()

    status, out, err = cli("certify", run, data, "--max-error", 0.15, "--json")
    assert (status, "again" in err) == (0, True)
    assert int(re.search(r"Set aside (\d+) images", err)[1]) > 290
    assert 0.9 * 700 <= json.loads(out)["certificate"]["images"] <= 710
    assert (run / "evidence.npz").read_bytes() == evidence
    assert tfgalve.load(run).summary()["images"] == 600


def test_one_duplicate_is_named_and_blocks_nothing(model, run, clothes, caplog):
    rows = np.append(np.arange(5000, 5400), trained_on(run)[0])
    result = tfgalve.evaluate(model, (clothes["x_train"][rows], clothes["y_train"][rows]))
    assert "train[400]" in result["set_aside"]
    assert result["images"] == 401 - len(result["set_aside"]) > 390


def test_nothing_but_training_images_is_refused(run, clothes):
    rows = trained_on(run)[:200]
    with pytest.raises(tfgalve.BadInput, match="trained or tuned on all of these"):
        tfgalve.recertify(run, (clothes["x_train"][rows], clothes["y_train"][rows]))


def test_each_new_try_is_stricter_and_a_repeated_one_is_free(run, quick_export):
    def tried(max_error):
        certificate = tfgalve.recertify(run, max_error=max_error).certificate
        assert certificate.confidence_level == 0.95
        level = certificate.as_tested.delta
        assert certificate.budget.p_value(certificate.errors, certificate.answered) <= level
        return certificate.try_number, pytest.approx(level)

    with pytest.raises(tfgalve.NotCertified, match="keeps its earlier certificate"):
        tried(0.01)
    assert [tried(0.12), tried(0.1), tried(0.12)] == [(3, 0.01 / 6), (1, 0.04), (3, 0.01 / 6)]


def test_the_certificate_records_the_mix_of_classes(model):
    labels = model.run.held_out.certify.labels
    assert [*model.certificate.class_mix] == model.class_names
    shares = np.bincount(labels) / len(labels)
    assert [*model.certificate.class_mix.values()] == pytest.approx(shares, abs=1e-4)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("dies", [False, True], ids=["full disk", "killed"])
def test_the_certificate_and_the_export_change_together(
    run, tmp_path, monkeypatch, quick_export, dies
):
    """Each change to the disk fails in turn. A killed process makes none after it."""
    monkeypatch.setattr("tfgalve.pipeline.certification.render_report", lambda *_: "report")
    opened = Run.open(run)
    monkeypatch.setattr(Run, "networks", opened.networks)
    monkeypatch.setattr(Run, "held_out", opened.held_out)
    shutil.rmtree(run / "saved_model")
    tfgalve.recertify(run, max_error=0.1)
    budgets = []

    for failing in itertools.count():
        copy = shutil.copytree(run, tmp_path / str(failing), ignore=lambda *_: ["logs", "networks"])
        steps = itertools.count()

        def unreliable(change, steps=steps, failing=failing):
            def changed(*arguments, **options):
                if (step := next(steps)) == failing or (dies and step > failing):
                    raise Killed if dies else OSError(28, "No space left on device")
                return change(*arguments, **options)

            return changed

        with monkeypatch.context() as patch:
            for name in ("mkdir", "rename", "replace", "rmdir", "utime", "fsync"):
                patch.setattr(os, name, unreliable(getattr(os, name)))
            try:
                tfgalve.recertify(copy, max_error=0.2)
                if next(steps) <= failing:
                    break
            except (Killed, OSError):
                pass
        certificate = Run.open(copy).certificate()
        newest = max((copy / "saved_model").iterdir())
        assert (newest / "digest").read_text() == certificate.digest, failing
        budgets.append(certificate.max_error)
        assert tfgalve.recertify(copy, max_error=0.2).certificate.max_error == 0.2
        assert not (copy / ".pending").exists()

    assert budgets.count(0.1) > 3 < budgets.count(0.2)


def test_another_score_is_another_try_and_stays(cli, run, quick_export):
    status, out, _ = cli("certify", run, "--score", "confidence", "--json")
    certificate = json.loads(out)["certificate"]
    assert (status, certificate["policy"]["score"], certificate["try_number"]) == (
        0,
        "confidence",
        2,
    )
    assert tfgalve.recertify(run, max_error=0.2).certificate.policy.score == "confidence"
    assert "no score 'critic'" in cli("certify", run, "--score", "critic")[2]
