import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from pictures import noise, write

import tfgalve


def test_fit_from_class_folders(cli, clothes, tmp_path, no_export):
    for row in np.flatnonzero(clothes["y_train"] < 2)[:400]:
        name = ("shirt", "trouser")[clothes["y_train"][row]]
        write(tmp_path / "photos" / name / f"{row}.png", clothes["x_train"][row])
    options = ("--max-error", 0.1, "--steps", 60, "--no-gate", "--no-relabel", "--json")
    status, out, err = cli("fit", tmp_path / "photos", "--out", tmp_path / "run", *options)
    assert status == 0
    assert json.loads(out)["coverage"] > 0.8
    assert "at most 10% of the answers" in err
    assert "tfgalve predict" in err


def test_predict_writes_csv_in_which_names_stay_text(cli, model, clothes, tmp_path):
    for row in np.flatnonzero(clothes["y_test"] == 1)[:5]:
        write(tmp_path / f'a, "{row}".png', clothes["x_test"][row])
    (tmp_path / "z.jpg").write_text("not an image")
    status, out, _ = cli("predict", model.run.folder, tmp_path)
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0
    assert out.startswith(
        "path,decision,reason,class_name,label,suggestion,certainty,reliability,suggestion_name\n"
    )
    assert [row["path"] for row in rows] == sorted(map(str, tmp_path.iterdir()))
    assert "'=1+1" in {row["class_name"] for row in rows}
    assert (rows[-1]["decision"], rows[-1]["label"]) == ("invalid", "-1")
    names = [model.class_names[int(row["suggestion"])] for row in rows[:-1]]
    assert [row["suggestion_name"].lstrip("'") for row in rows] == [*names, ""]


def test_evaluate_counts_and_refutes(cli, model, clothes, tmp_path):
    images, labels = clothes["x_test"][1000:1400], clothes["y_test"][1000:1400]
    np.savez(tmp_path / "new.npz", x_test=images, y_test=labels)
    np.savez(tmp_path / "shifted.npz", x_test=images, y_test=labels[::-1])
    np.savez(tmp_path / "noise.npz", x_test=noise(9, 28, 28), y_test=np.zeros(9))
    strangers = ("--strangers", tmp_path / "noise.npz")
    status, out, _ = cli("evaluate", model.run.folder, tmp_path / "new.npz", *strangers, "--json")
    assert status == 0
    uncounted = np.sum(model.predict(images).label >= 0) - json.loads(out)["answered"]
    assert 0 <= uncounted <= len(images) - json.loads(out)["images"] <= 3  # Near copies.
    assert json.loads(out)["known_strangers"] == {"images": 9, "answered": 0, "coverage": 0}
    status, _, err = cli("evaluate", model.run.folder, tmp_path / "shifted.npz")
    assert status == 3
    assert "shifted" in err


def test_certify_for_another_budget(cli, run, model):
    before = (run / "certificate.json").read_text()
    status, _, err = cli("certify", run, "--max-error", 0.001)
    assert (status, (run / "certificate.json").read_text()) == (3, before)
    assert "suggests a budget" in err

    status, out, _ = cli("certify", run, "--max-error", 0.15, "--json")
    assert status == 0
    assert json.loads(out)["certificate"]["coverage"] > model.certificate.coverage
    assert (
        json.loads((run / "saved_model/2/assets.extra/certificate.json").read_text())["max_error"]
        == 0.15
    )


def test_certify_per_class(cli, run, clothes, no_export):
    status, out, err = cli("certify", run, "--max-error", 0.15, "--per-class", "--json")
    assert status == 0
    assert "for each class that it answers with" in err
    given = [each["given"] for each in json.loads(out)["classes"]]
    labels = tfgalve.load(run).predict(clothes["x_test"][:600]).label
    assert abs(np.bincount(labels[labels >= 0], minlength=10) - given).sum() <= 2
    assert ("Never answered" in err) == (0 in given)


def test_export_takes_the_next_version(cli, model, tmp_path):
    for name in ("7", "notes"):
        (tmp_path / name).mkdir()
    status, out, _ = cli("export", model.run.folder, "--to", tmp_path, "--json")
    assert (status, json.loads(out)["version"]) == (0, 8)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["7", "8", "notes"]


def test_no_certificate_no_answers(cli, run, tmp_path):
    (run / "certificate.json").unlink()
    image = write(tmp_path / "image.png", noise(28, 28))
    assert cli("predict", run, image)[:2] == (3, "")
    assert cli("export", run, "--to", tmp_path / "base")[0] == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit nowhere --out run", "does not exist"),
        ("fit . --out run --max-error 5", "write 0.01"),
        ("evaluate . data.npz", "not a finished run"),
        ("predict . missing.png", "does not exist"),
    ],
)
def test_mistakes_exit_with_2_and_a_message(cli, words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*words.split())
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    "code",
    [
        "main(['--help'])",
        "main(['fit', 'x', '--out', 'y', '--max-error', '5'])",
        "main(['audit', 'run', 'review.csv'])",
        "tfgalve.certify(range(999), [True] * 999)",
    ],
)
def test_quick_things_do_without_tensorflow(code):
    start = (
        "import sys; sys.modules['tensorflow'] = None; import tfgalve; from tfgalve.cli import main"
    )
    subprocess.run([sys.executable, "-c", f"{start}; {code}"], check=True, capture_output=True)
