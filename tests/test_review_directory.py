"""What `predict --review` writes, and how its table is read back."""

import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import encoded, folder_of, noise
from review_folders import (
    COAT,
    SHIRT,
    answers_for,
    released_run,
    review_folder,
    write_review,
    write_review_for_training,
)
from review_sheets import filled, rows_in
from scipy import stats

from tfgalve.data.sources.reviews import read_reviews
from tfgalve.errors import BadInput
from tfgalve.production.audit import audit
from tfgalve.production.predicting import predict_in_production
from tfgalve.production.review_app.opening import open_desk
from tfgalve.production.review_page import write_page
from tfgalve.production.review_sample import ReviewSampler

OUTPUTS = {"review.csv", "review.html", "review.json", "images"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return released_run(tmp_path_factory.mktemp("released"))


def read_table(run, table):
    return read_reviews([table], run.class_names)


def list_files(directory):
    return {path.name for path in directory.iterdir()} - {".review-lock"}


def accept_all(paths):
    """A `Stream` that answers every image as a coat."""
    count = len(paths)
    scores = {"certainty": np.ones(count), "reliability": np.ones(count)}
    yield replace(answers_for(paths, 0), **scores)


def start_predict(run, paths, directory, stream=accept_all, sample=1, logdir=None):
    return predict_in_production(stream, paths, run.folder, directory, sample, logdir)


def test_the_seal_records_the_traffic_that_was_sampled(run, tmp_path):
    directory = review_folder(run, tmp_path / "review", 3, 20, 0.25)
    reviews = read_table(run, directory / "review.csv")
    assert {(each.seal.sampled, each.seal.traffic) for each in reviews} == {(5, 20)}
    assert {each.seal.traffic for each in read_table(run, run.folder / "review.csv")} == {None}


@pytest.mark.parametrize("monitored", [False, True])
def test_the_directory_keeps_the_bytes_that_were_decided_on(run, tmp_path, monitored):
    paths = folder_of(noise(6, 9, 9), tmp_path / "camera")
    decided = []

    def stream(files):
        """The camera overwrites its files just before, and just after, the model reads them."""
        folder_of(noise(6, 9, 9, seed=1), tmp_path / "camera")
        decided.extend(file.read_bytes() for file in files)
        folder_of(noise(6, 9, 9, seed=2), tmp_path / "camera")
        return accept_all(files)

    logdir = tmp_path / "logs" if monitored else None
    (answers,) = start_predict(run, paths, tmp_path / "review", stream, logdir=logdir)
    assert answers.path.tolist() == [str(path) for path in paths]
    reviews = read_table(run, tmp_path / "review/review.csv")
    assert {x.path: x.file().read_bytes() for x in reviews} == dict(
        zip(paths, decided, strict=True)
    )
    rows = [row | {"staged_copy": Path(row["copy"])} for row in rows_in(tmp_path / "review")]
    write_page(tmp_path / "expected.html", [x | {"suggestion": ""} for x in rows], run.class_names)
    page = (tmp_path / "review/review.html").read_bytes()
    assert page == (tmp_path / "expected.html").read_bytes()


def test_a_file_that_disappears_is_not_replaced_by_a_later_one(run, tmp_path):
    path = tmp_path / "frame.png"
    write_review(run, answers_for([path], 1), tmp_path / "review", 1)
    path.write_bytes(encoded(noise(9, 9)))
    (review,) = read_table(run, tmp_path / "review/review.csv")
    assert review.file().read_bytes() == b""


def test_disk_use_stays_near_the_size_of_the_sample(run, tmp_path, monkeypatch):
    monkeypatch.setattr("tfgalve.production.predicting.MAX_PENDING_BYTES", 50 * 4)
    directory, file_counts = tmp_path / "review", []

    def generate_frames():
        for index in range(1000):
            (tmp_path / "frame.png").write_bytes(index.to_bytes(4))
            yield tmp_path / "frame.png"

    def stream(files):
        file_counts.append(len(list(directory.rglob("*.png"))))
        return accept_all(files)

    list(start_predict(run, generate_frames(), directory, stream, sample=0.02))
    assert max(file_counts) < 200  # 50 pending, 20 sampled, and about 55 as a margin.
    assert len(rows_in(directory)) == len(list(directory.rglob("*.png"))) == 20


def test_every_answer_is_equally_likely_at_every_index_of_the_sample(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(np.random, "default_rng", lambda: rng)
    draft = SimpleNamespace(keep_snapshot=lambda _: "", release_copy=lambda _: None)
    snapshot = SimpleNamespace(unlink=lambda: None)
    counts = np.zeros((4, 10))
    for _ in range(1000):
        sampler = ReviewSampler(draft, 0.02, sample_rejects=False)
        for index in range(200):
            sampler.add_answer({"label": 0, "decile": index // 20}, snapshot)
        counts[range(4), [row.answer["decile"] for row in sampler.select_rows().sample]] += 1
    assert stats.chisquare(counts.ravel()).pvalue > 0.01


def test_a_killed_command_leaves_no_table_and_can_be_repeated(run, tmp_path):
    directory = tmp_path / "review"
    script = """
import os, sys
from pathlib import Path
from review_folders import Run, review_folder
from tfgalve.production import review

def write_one_row(file, columns, rows, write_sheet=review.write_sheet):
    write_sheet(file, columns, rows[:1])
    file.flush()
    os._exit(9)

review.write_sheet = write_one_row
review_folder(Run.open(Path(sys.argv[1])), Path(sys.argv[2]), 3, 3)
"""
    command = [sys.executable, "-c", script, run.folder, directory]
    assert subprocess.run(command, cwd=Path(__file__).parent, check=False).returncode == 9
    with pytest.raises(BadInput, match=r"holds no review\.csv"):
        open_desk(directory)
    list(start_predict(run, folder_of(noise(2, 9, 9), tmp_path / "new"), directory))
    assert (list_files(directory), len(list_files(directory / "images"))) == (OUTPUTS, 2)


@pytest.mark.parametrize("step", ["write_text", "write_page", "write_sheet", "os.fsync"])
def test_a_full_disk_leaves_no_output(run, tmp_path, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(f"tfgalve.production.review.{step}", fail)
    with pytest.raises(OSError, match="No space"):
        review_folder(run, tmp_path / "review", 3, 3)
    assert not (tmp_path / "review").exists()


def test_a_second_command_on_one_directory_is_refused(run, tmp_path):
    paths, directory = folder_of(noise(5, 9, 9), tmp_path / "new"), tmp_path / "review"
    first = start_predict(run, paths, directory)
    next(first)
    with pytest.raises(BadInput, match="Another command is writing"):
        next(start_predict(run, paths[:2], directory))
    list(first)
    with pytest.raises(BadInput, match="never overwrites"):
        next(start_predict(run, paths[:2], directory))
    assert (list_files(directory), len(rows_in(directory))) == (OUTPUTS, 5)


def test_concurrent_commands_with_one_logdir_lose_no_counts(run, tmp_path):
    paths = folder_of(noise(5, 9, 9), tmp_path / "new")
    for _ in range(2):
        list(start_predict(run, paths, None, logdir=tmp_path / "sequential"))
    commands = [start_predict(run, paths, None, logdir=tmp_path / "concurrent") for _ in range(2)]
    list(zip(*commands, strict=True))
    sequential, concurrent = (
        json.loads((tmp_path / name / "drift.json").read_bytes())
        for name in ("sequential", "concurrent")
    )
    assert (concurrent, concurrent["images"]) == (sequential, 10)


def test_neither_the_table_nor_the_page_shows_which_rows_are_sampled(run, tmp_path):
    directory = review_folder(run, tmp_path / "review", 40, 40)
    rows = rows_in(directory)
    unique_columns = ("number", "path", "seal", "copy")
    assert len({str(row | dict.fromkeys(unique_columns)) for row in rows}) == 1
    is_sampled = np.array([int(Path(row["path"]).stem) >= 40 for row in rows])
    assert np.count_nonzero(np.diff(is_sampled)) > 15
    tokens = np.array([list(row["seal"]) for row in rows])
    for characters in tokens.T:
        assert len(set(characters[is_sampled])) > 5 or len(set(characters)) == 1
    gallery = (directory / "review.html").read_text("utf-8").partition("<figure>")[2]
    figures = re.sub(r'src="[^"]*"|\d+', "", gallery).split("<figure>")
    assert len({figure.strip() for figure in figures[:-1]}) == 1
    desk = open_desk(directory)
    assert [str(desk.review(image).path) for image in desk.order] == [x["path"] for x in rows]


def test_a_table_filled_from_the_top_gives_a_prefix_of_the_sample(run, tmp_path):
    rows = rows_in(review_folder(run, tmp_path / "review", 20, 20))
    table = filled(tmp_path / "a.csv", rows, lambda x: "Coat" if int(x["number"]) <= 19 else "")
    reviews = read_table(run, table)
    indices = [each.seal.place for each in reviews if each.is_marked and each.seal.is_sampled]
    assert indices == list(range(len(indices)))
    result = audit(run.folder, [table])
    assert (result["reviewed"], result["passed_over"]) == (len(indices), 1)


def test_a_table_without_a_sample_shows_its_suggestions(run, tmp_path):
    directory = review_folder(run, tmp_path / "review", 2, 2, share=0)
    assert [row["suggestion"] for row in rows_in(directory)] == ["Shirt"] * 2
    assert (directory / "review.html").read_text("utf-8").count("perhaps Shirt") == 2


def test_a_training_table_keeps_its_order_and_is_not_overwritten(run, tmp_path):
    paths = folder_of(noise(20, 9, 9), tmp_path / "originals")[::-1]
    write_review_for_training(run, answers_for(paths, 10), tmp_path / "review")
    assert [row["path"] for row in rows_in(tmp_path / "review")] == [*map(str, paths)]
    with pytest.raises(BadInput, match="never overwrites"):
        write_review_for_training(run, answers_for(paths, 10), tmp_path / "review")


@pytest.mark.parametrize("new_name", ["review/monday.csv", "review.csv"])
def test_a_renamed_or_moved_table_gets_its_history(run, tmp_path, new_name):
    directory = review_folder(run, tmp_path / "review", 2, 2)
    shutil.copy(directory / "review.csv", tmp_path / new_name)
    desk = open_desk(directory)
    desk.label(desk.order[0], SHIRT, None, "blank")
    reviews = read_table(run, tmp_path / new_name)
    assert [each.truth for each in reviews if each.is_marked] == [SHIRT]
    assert sum(each.was_shown for each in reviews) == 2


def test_any_file_name_gives_a_usable_table(run, tmp_path):
    names = ["a.png", "a.png ", "a.png\t", "a.png\xa0", "a.p\\ng", "a.pñg", 'a.png"', "=1+1.png"]
    names += ["a\r.png", "a" + "\n,,,,,,,," * 3 + ".png", os.fsdecode(b"a.pn\xe9"), "a.写真"]
    contents = [encoded(image) for image in noise(len(names), 9, 9)]
    for name, content in zip(names, contents, strict=True):
        (tmp_path / name).write_bytes(content)
    write_review(run, answers_for([tmp_path / x for x in names], 0), tmp_path / "review ", 1)
    table = tmp_path / "review /review.csv"
    desk = open_desk(table.parent)
    for image in desk.order:
        desk.label(image, COAT, None, "blank")
    # A spreadsheet saves it in a code page that lacks some of the characters.
    table.write_bytes(table.read_text("utf-8-sig").encode("ascii", "replace"))
    reviews = read_table(run, table)
    assert {each.file().read_bytes() for each in reviews} == set(contents)
    assert len({each.path for each in reviews}) == len(names)
    assert audit(run.folder, [table])["reviewed"] == len(names)


def test_a_released_table_with_a_trailing_space_in_a_file_name_opens(run, tmp_path):
    content = encoded(noise(9, 9))
    copy = tmp_path / "images" / f"{hashlib.sha256(content).hexdigest()[:20]}.png "
    copy.parent.mkdir()
    copy.write_bytes(content)
    mask = int(hashlib.sha256(f"sheet1 1 0 {copy.name}".encode()).hexdigest()[:8], 16)
    seal = f"sheet1.1.0.{(COAT + 1) ^ mask:08x}"
    row = {"path": "a.png ", "true_class": "", "decision": "accept", "seal": seal, "copy": copy}
    (review,) = read_table(run, filled(tmp_path / "review.csv", [row], lambda _: "Shirt"))
    assert (review.seal.label, review.truth, review.file()) == (COAT, SHIRT, copy)


def test_special_answers_stay_distinct_from_classes_with_their_names(run, tmp_path):
    names = ["None", "?", "stranger", "none of these", "[none]", "unknown", "skip", "??"]
    names += ["unsure", "unclear", "can't tell"]
    run = SimpleNamespace(folder=run.folder, certificate=run.certificate, class_names=names)
    directory = review_folder(run, tmp_path / "review", 0, len(names) + 2)
    page = (directory / "review.html").read_text("utf-8")
    texts = [*names, *re.findall(r"<code>([^<]*)</code> if", page)]
    table = filled(tmp_path / "a.csv", rows_in(directory), lambda x: texts[int(x["number"]) - 1])
    truth_by_text = {x.row.cells["true_class"]: x.truth for x in read_table(run, table)}
    assert [truth_by_text[text] for text in texts] == [*range(len(names)), -1, None]

    desk = open_desk(directory)
    for image, label in zip(desk.order, [*range(len(names)), -1, "?"], strict=True):
        desk.label(image, label, None, "blank")
    assert [row["true_class"] for row in rows_in(directory)] == texts


def test_a_class_of_a_later_run_captures_no_earlier_answer(run, tmp_path):
    directory = review_folder(run, tmp_path / "review", 0, 2)
    table = filled(directory / "review.csv", rows_in(directory), lambda _: "none")
    assert [x.truth for x in read_reviews([table], [*run.class_names, "none"])] == [-1, -1]
