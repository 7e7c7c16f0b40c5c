"""The review sheet and its audit, through the command line."""

import json
import os
import shutil
import statistics

import numpy as np
import pytest
from pictures import folder_of, write
from review_folders import write_review
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.data.reviewed import read_reviewed
from tfgalve.data.sources.reviews import read_reviews


def sheet_for(model, paths, folder):
    """The rows of a review of all these images, and each row's answer by its seal."""
    answers = model.predict(paths)
    write_review(model.run, answers, folder, 1)
    said = dict(zip(answers.path, answers.class_name, strict=True))
    return rows_in(folder), {row["seal"]: said[row["path"]] for row in rows_in(folder)}


@pytest.fixture(scope="module")
def review(model, clothes, tmp_path_factory):
    """A review of 300 images: its folder, its rows, the answers, and the true classes."""
    folder = tmp_path_factory.mktemp("production")
    paths = folder_of(clothes["x_test"][1000:1300], folder / "images")
    names = clothes["class_names"][clothes["y_test"][1000:1300]]
    truth = dict(zip(map(str, paths), names, strict=True))
    return folder / "review", *sheet_for(model, paths, folder / "review"), truth


@pytest.fixture
def audit(cli, model):
    return lambda *sheets, run=model.run.folder: json.loads(cli("audit", run, *sheets, "--json")[1])


def test_the_sheet_has_every_reject_and_a_sample_of_the_answers(cli, model, review, tmp_path):
    folder, every_row, said, _ = review
    arguments = ("predict", model.run.folder, folder.parent / "images", "--review", tmp_path)
    assert cli(*arguments)[0] == 0
    rows = rows_in(tmp_path)
    reviews = read_reviews([tmp_path / "review.csv"], model.class_names)
    rejects = [each for each in reviews if each.seal.label < 0]
    assert {str(x.path) for x in rejects} == {x["path"] for x in every_row if not said[x["seal"]]}
    assert all(each.suggestion for each in rejects)
    assert len(rows) - len(rejects) == np.ceil(0.1 * (300 - len(rejects)))
    page = (tmp_path / "review.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "<script" in page) == (len(rows), False)
    assert "never overwrites" in cli(*arguments)[2]


def test_the_sheet_doesnt_show_the_answers(model, review):
    sampled = [row for row in review[1] if review[2][row["seal"]]]
    assert not {cell for row in sampled for cell in row.values()} & {*model.class_names}
    assert len({row["seal"][-8:] for row in sampled}) == len(sampled)


@pytest.mark.parametrize(
    ("name_of", "status", "expected"),
    [
        (lambda answer: answer, 0, "holds"),
        (lambda answer: "none", 3, "refuted"),
        (lambda answer: "" if answer else "Coat", 0, "undecided"),
    ],
)
def test_the_three_verdicts(cli, model, review, tmp_path, name_of, status, expected):
    _, rows, said, _ = review
    sheet = filled(tmp_path / "filled.csv", rows, lambda row: name_of(said[row["seal"]]))
    found, out, _ = cli("audit", model.run.folder, sheet, "--json")
    assert (found, json.loads(out)["verdict"]) == (status, expected)


@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"delimiter": ";", "encoding": "cp1252", "title": "Monday's review;;\r\n;;\r\n"},
        {"delimiter": "\t", "encoding": "utf-16"},
    ],
)
def test_a_sheet_as_spreadsheets_save_it_counts_once(audit, review, tmp_path, saving):
    _, rows, said, truth = review
    by_path = sorted(rows, key=lambda row: row["path"])
    sheet = filled(tmp_path / "a.csv", by_path, lambda x: f" {truth[x['path']].lower()} ", **saving)
    result = audit(sheet, sheet)
    wrong = [said[row["seal"]] != truth[row["path"]] for row in rows if said[row["seal"]]]
    assert (result["reviewed"], result["errors"]) == (len(wrong), sum(wrong))


@pytest.mark.parametrize("skipped", ["", "?", "deleted"])
def test_skipping_every_hard_row_earns_no_holds(audit, review, tmp_path, skipped):
    _, rows, said, _ = review
    hard = {row["seal"] for row in rows[1::5] if said[row["seal"]]}
    kept = [row for row in rows if skipped != "deleted" or row["seal"] not in hard]
    name_of = said | dict.fromkeys(hard, skipped)
    result = audit(filled(tmp_path / "a.csv", kept, lambda row: name_of[row["seal"]]))
    assert (result["verdict"], result["passed_over"]) == ("undecided", len(hard))


def test_stopping_at_the_first_hard_row_of_each_sheet_earns_no_holds(
    audit, model, review, tmp_path
):
    sheets = []
    for day, paths in enumerate(np.array_split(sorted(review[0].parent.glob("images/*")), 15)):
        rows, said = sheet_for(model, [*paths], tmp_path / str(day))
        easy = dict([each for each in said.items() if each[1]][:5])
        sheets.append(filled(tmp_path / f"{day}.csv", rows, lambda x, y=easy: y.get(x["seal"], "")))
    result = audit(*sheets)
    assert (result["reviewed"], result["errors"], result["passed_over"]) == (75, 0, 15)
    assert (result["verdict"], result["waiting"] > 100) == ("undecided", True)


def test_one_class_can_refute_a_certificate_for_each_class(
    audit, run, clothes, tmp_path, no_export
):
    model = tfgalve.recertify(run, max_error=0.3, per_class=True)
    paths = folder_of(clothes["x_test"][1000:1600], tmp_path / "new")
    rows, said = sheet_for(model, paths, tmp_path / "review")
    spoilt = statistics.mode(filter(None, said.values()))
    name_of = {seal: "none" if name == spoilt else name for seal, name in said.items()}
    result = audit(filled(tmp_path / "a.csv", rows, lambda row: name_of[row["seal"]]), run=run)
    assert result["errors"] < 0.3 * result["reviewed"]
    refuted = [each["class_name"] for each in result["promises"] if each["verdict"] == "refuted"]
    assert (result["verdict"], refuted) == ("refuted", [spoilt])


def test_a_camera_may_reuse_its_file_names(audit, model, clothes, tmp_path):
    sheets, answered = [], 0
    for day in range(2):
        images = clothes["x_test"][1000 + 50 * day :][:50]
        rows, said = sheet_for(model, folder_of(images, tmp_path / "camera"), tmp_path / str(day))
        answered += sum(map(bool, said.values()))
        sheet = tmp_path / f"{day}/review.csv"
        sheets.append(filled(sheet, rows, lambda row, said=said: said[row["seal"]] or "Coat"))
    moved = shutil.move(tmp_path / "0", tmp_path / "archive") / "review.csv"
    result = audit(moved, sheets[1])
    assert (result["reviewed"], result["errors"]) == (answered, 0)
    reviewed = read_reviewed([moved, sheets[1]], (28, 28, 1), model.class_names, 8)
    assert {x.tobytes() for x in reviewed.images} == {
        x.tobytes() for x in clothes["x_test"][1000:1100]
    }


def test_many_frames_of_few_objects_prove_little(audit, model, clothes, tmp_path):
    flicker = np.random.default_rng(0).integers(3, size=(200, 28, 28), dtype=np.uint8)
    objects = clothes["x_test"][model.predict(clothes["x_test"][:40]).label.argsort()[-20:]]
    frames = objects.repeat(10, 0).reshape(flicker.shape).clip(0, 250) + flicker
    rows, said = sheet_for(model, folder_of(frames, tmp_path / "new"), tmp_path / "review")
    result = audit(filled(tmp_path / "a.csv", rows, lambda row: said[row["seal"]]))
    assert (result["verdict"], result["errors"]) == ("undecided", 0)
    assert result["groups"] <= 20 < 150 < result["reviewed"]


def test_a_file_name_that_is_no_utf8_can_be_reviewed(cli, audit, model, clothes, tmp_path):
    write(tmp_path / "new" / os.fsdecode(b"caf\xe9.png"), clothes["x_test"][2])
    options = ("--review", tmp_path / "review", "--sample", 1, "--json")
    assert cli("predict", model.run.folder, tmp_path / "new", *options)[0] == 0
    sheet = filled(tmp_path / "a.csv", rows_in(tmp_path / "review"), lambda _: "Coat")
    assert audit(sheet)["reviewed"] + audit(sheet)["reviewed_rejects"] == 1


def test_a_sheet_that_cant_be_trusted_is_refused(cli, model, review, tmp_path):
    def refusal(*sheets):
        status, _, err = cli("audit", model.run.folder, *sheets)
        assert status == 2
        return err

    rows = review[1]
    coat, shirt, typo = (
        filled(tmp_path / f"{x}.csv", rows, lambda _, x=x: x) for x in ("Coat", "Shirt", "Cot")
    )
    assert "line 2 has 'Cot'" in refusal(typo)
    assert "Settle which is right" in refusal(coat, shirt)
    foreign = [row | {"certificate": "certificate-0"} for row in rows]
    assert "Audit only the sheets" in refusal(filled(tmp_path / "b.csv", foreign, lambda _: ""))
    mixed = [row | {"seal": other["seal"]} for row, other in zip(rows, rows[::-1], strict=True)]
    assert "Restore the row" in refusal(filled(tmp_path / "c.csv", mixed, lambda _: ""))


def test_a_review_table_is_refused_as_training_data(review, tmp_path):
    table = filled(tmp_path / "filled.csv", review[1], lambda _: "Coat")
    with pytest.raises(tfgalve.BadInput, match="--reviewed"):
        tfgalve.fit(table, tmp_path / "run")
