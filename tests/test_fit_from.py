"""`fit --from`, `compare` and `suspects`, from the command to the new run."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from by_brightness import dark_and_bright
from pictures import noise, write
from review_folders import write_review_for_training
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.run.folder import Run


def splits_in(run):
    with (run / "splits.csv").open(encoding="utf-8") as file:
        return {row["path"]: row["split"] for row in csv.DictReader(file)}


def more_of(clothes, path, train=4400):
    sizes = {"x_train": train, "y_train": train, "x_test": 600, "y_test": 600}
    np.savez(path, **{name: x[: sizes.get(name)] for name, x in clothes.items()})
    return path


IMAGES, LABELS = dark_and_bright(500)
NAMES = np.array(["dark", "light"])[LABELS]
# One in ten of the first run's labels is wrong.
GIVEN = np.where(np.arange(300) % 20 < 2, NAMES[::-1][:300], NAMES[:300])
SMALL = {"classifier": "lenet", "gate": False, "relabel": False, "steps": 30}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "tfgalve.pipeline.model.publish", lambda _, base, *__: (base / "1").mkdir(parents=True)
        )
        out = tmp_path_factory.mktemp("fitted") / "first"
        return tfgalve.fit((IMAGES[:300], GIVEN), out, max_error=0.3, seed=7, **SMALL).run.folder


@pytest.fixture
def first(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "first")


def rows_of(run, split):
    return np.array([int(path[6:-1]) for path, name in splits_in(run).items() if name == split])


@pytest.mark.slow
def test_a_new_class_and_corrected_labels_are_learnt(cli, first, tmp_path, no_export):
    """The new class sorts first, and has a bright left half."""
    tfgalve.recertify(first, max_error=0.35)
    halves = noise(150, 8, 8, 1, seed=1) // 3
    halves[:, :, :4] += 155
    tfgalve.suspects(tfgalve.load(first), (IMAGES[:300], GIVEN), out=tmp_path / "check")
    sheet, rows = tmp_path / "check/review.csv", rows_in(tmp_path / "check")
    filled(sheet, rows, lambda row: NAMES[int(Path(row["path"]).stem[6:-1])])
    data = np.concatenate([IMAGES[:300], halves]), [*GIVEN, *["both"] * 150]

    found = tfgalve.inspect(data, start_from=first, reviewed=sheet)
    assert (found.corrected, found.changes.new_classes) == (len(rows), ["both"])
    model = tfgalve.fit(data, tmp_path / "new", start_from=first, reviewed=sheet, steps=60)
    assert model.class_names == ["dark", "light", "both"]
    assert (model.certificate.max_error, model.certificate.try_number) == (0.35, 3)
    assert model.run.record.settings["seed"] == 7
    assert np.mean(model.predict(halves).suggestion_name == "both") > 0.9

    both = json.loads(cli("compare", first, tmp_path / "new", "--json")[1])
    assert (both["shared_split"], both["shared_images"]) == (
        "certify",
        len(rows_of(first, "certify")),
    )
    assert both["runs"][1]["own"]["images"] > both["shared_images"]
    assert any("classes differ" in note for note in both["notes"])

    learnt = np.append(rows_of(first, "train"), rows_of(first, "tune"))
    result = tfgalve.evaluate(model, (IMAGES[:400], NAMES[:400]))
    assert {f"train[{row}]" for row in learnt} <= {*result["set_aside"]}
    fresh = np.concatenate([IMAGES[:400], halves]), [*NAMES[:400], *["both"] * 150]
    both = tfgalve.compare(first, model, data=fresh)
    assert (
        both.shared_images
        <= 550 - model.run.record.splits["train"] - model.run.record.splits["tune"]
    )
    old, new = (run["shared"] for run in both.runs)
    assert old["images"] == new["images"]
    assert new["answered"] - new["errors"] > old["answered"] - old["errors"] + 20


@pytest.mark.slow
def test_a_refused_try_counts_for_the_next_fit_from_the_same_run(first, tmp_path):
    data = IMAGES, [*GIVEN, *NAMES[:200][::-1]]
    with pytest.raises(tfgalve.NotCertified):
        tfgalve.fit(data, tmp_path / "new", start_from=first, max_error=0.1)
    assert "no certificate" in str(tfgalve.compare(first, tmp_path / "new"))
    shutil.rmtree(tmp_path / "new")
    assert tfgalve.inspect(data, start_from=first, seed=1).changes.try_number == 3
    assert tfgalve.load(first).certificate.try_number == 1


def test_the_suspects_are_the_wrong_labels_of_the_train_split(cli, first, tmp_path):
    np.savez(tmp_path / "data.npz", x_train=IMAGES[:300], y_train=GIVEN)
    out = cli("suspects", first, tmp_path / "data.npz", "--out", tmp_path / "check", "--json")[1]
    wrong = {f"train[{row}]" for row in rows_of(first, "train") if GIVEN[row] != NAMES[row]}
    assert {each["path"] for each in json.loads(out)["suspects"]} == wrong
    assert len(rows_in(tmp_path / "check")) == len(wrong) > 5


def test_data_without_the_earlier_models_mistakes_is_refused(first):
    def problem(rows):
        return tfgalve.inspect((IMAGES[rows], GIVEN[rows]), start_from=first).problem

    assert problem(np.arange(30, 300)) is None
    assert "would be flattered" in problem(np.flatnonzero(NAMES[:300] == GIVEN))


def sheet_of(model, rows, folder):
    paths = [folder / f"{row}.png" for row in rows]
    for path, image in zip(paths, IMAGES[rows], strict=True):
        write(path, image)
    write_review_for_training(model.run, model.predict(paths), folder / "review")
    filled(
        sheet := folder / "review/review.csv",
        rows_in(folder / "review"),
        lambda row: NAMES[int(Path(row["path"]).stem)],
    )
    return sheet


def test_nor_can_those_mistakes_come_back_by_way_of_a_sheet(first, tmp_path):
    right = NAMES[:300] == GIVEN
    sheet = sheet_of(tfgalve.load(first), np.flatnonzero(~right), tmp_path)
    found = tfgalve.inspect((IMAGES[:300][right], GIVEN[right]), start_from=first, reviewed=sheet)
    assert "would be flattered" in found.problem


@pytest.mark.slow
def test_a_batch_whose_reviewed_images_were_learnt_does_not_certify(first, tmp_path, no_export):
    sheet = sheet_of(tfgalve.load(first), np.arange(300, 320), tmp_path)
    tfgalve.fit((IMAGES[:300], GIVEN), tmp_path / "new", start_from=first, reviewed=sheet)
    with pytest.raises(tfgalve.BadInput, match="learnt 20 of these images from review sheets"):
        tfgalve.recertify(tmp_path / "new", (IMAGES[300:400], NAMES[300:400]))
    assert tfgalve.recertify(tmp_path / "new", (IMAGES[400:], NAMES[400:])).certificate.images > 90


@pytest.mark.parametrize(
    ("record", "names", "message"),
    [
        (
            {},
            np.char.replace(GIVEN, "light", "bright"),
            r"classes that the data lacks: \['light'\]",
        ),
        ({"grouping": {"groups": True}}, GIVEN, "was given groups="),
        ({"grouping": {"group": "patient"}}, GIVEN, "the column 'patient', which the data lacks"),
        ({"settings": {"classifier": "mine.keras", "held_out": "all"}}, GIVEN, "Pass it again"),
    ],
    ids=["a class", "groups", "a column", "the user's model"],
)
def test_what_the_earlier_run_had_and_this_one_lacks_is_asked_for(first, record, names, message):
    saved = json.loads((first / "run.json").read_bytes())
    (first / "run.json").write_text(
        json.dumps(saved | {k: saved[k] | x for k, x in record.items()})
    )
    with pytest.raises(tfgalve.BadInput, match=message):
        tfgalve.fit((IMAGES[:300], names), first.with_name("new"), start_from=first)
    assert not first.with_name("new").exists()


def test_a_released_run_can_be_compared_but_not_started_from(cli, first, tmp_path):
    with tarfile.open(Path(__file__).parent / "released/format-1.tar.xz") as file:
        file.extractall(tmp_path, filter="data")
    old = tmp_path / "format-1"
    status, _, err = cli("fit", tfgalve.SAMPLE, "--from", old, "--out", tmp_path / "new")
    assert (status, "Fit once without --from" in err) == (2, True)
    status, out, _ = cli("compare", old, first)
    assert (status, "come from different images" in out, "On the same" in out) == (0, True, False)


def test_the_report_follows_certify(first, no_export):
    tfgalve.recertify(first, (IMAGES[300:], NAMES[300:]), max_error=0.125, score="entropy")
    page = (first / "report.html").read_text(encoding="utf-8")
    facts = page[page.index('id="terms"') :]
    assert "<h1>first is certified</h1>" in page
    assert all(fact in facts for fact in ("12.5%, with 95%", "200 fresh images", "entropy"))
    assert "max_error" not in facts


@pytest.mark.slow
def test_a_few_steps_from_an_earlier_run_are_as_good_as_it(
    cli, model, run, clothes, tmp_path, no_export
):
    data, new = more_of(clothes, tmp_path / "more.npz"), tmp_path / "new"
    status, out, _ = cli("fit", data, "--from", run, "--out", new, "--json")
    summary, record = json.loads(out), Run.open(new).record
    assert (status, summary["certificate"]["max_error"]) == (0, 0.1)
    assert summary["certificate"]["try_number"] == 2
    assert summary["comparison"]["shared_images"] == 600
    assert Run.open(run).tries.next_number == 3

    before, after = splits_in(run), splits_in(new)
    moved = [after[path] for path in before if after[path] != before[path]]
    assert set(moved) <= {"unused"}
    assert len(moved) < 10

    assert record.training.keys() == {"reliability", "classifier", "gwin", "encoder"}
    assert max(effort["steps"] for effort in record.training.values()) < 35
    assert record.full_length == model.run.record.full_length
    old, now = (tfgalve.load(each).run.held_out.test for each in (run, new))
    for look in ("first_label", "second_label"):
        assert (
            np.mean(now.signals[look] == now.labels)
            > np.mean(old.signals[look] == old.labels) - 0.03
        )
    assert np.corrcoef(old.signals["realness"], now.signals["realness"])[0, 1] > 0.7
