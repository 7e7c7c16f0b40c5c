"""The review app's server, and what its labels do to the sheet and to the audit."""

import csv
import io
import json
import shutil
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import encoded, folder_of, noise, tiff, write
from PIL import Image
from review_folders import BAG, COAT, SHIRT, answers_for, released_run, review_folder, write_review
from review_sheets import filled, rows_in
from scipy import stats

from tfgalve.data.sources.reviews import read_reviews
from tfgalve.data.sources.seals import Seal
from tfgalve.production.audit import audit, collect_samples
from tfgalve.production.review_app import pictures
from tfgalve.production.review_app.keys import keys_for
from tfgalve.production.review_app.opening import open_desk
from tfgalve.production.review_app.order import mixed
from tfgalve.production.review_app.server import create_app
from tfgalve.run.folder import Run
from tfgalve.selection.binomial import Budget
from tfgalve.selection.sequential import Reviewed, verdict
from tfgalve.selection.units import Units


class Tab:
    """It asks what the page would. Each has a server of its own."""

    def __init__(self, folder, **options):
        self.client = create_app(open_desk(folder, **options)).test_client()
        self.image = None
        self.go("blank")

    def post(self, path, **values):
        self.view = self.client.post(path, json=values).json
        self.image = self.view.get("image", self.image)
        return self.view

    def go(self, move):
        return self.post("/show", image=self.image and self.image["id"], move=move)

    def label(self, label, move="blank"):
        """Give the name of the image that was labelled."""
        image = self.image
        self.post("/label", image=image["id"], label=label, was=image["label"], move=move)
        return image["name"]

    def label_all(self, label_of):
        return [self.label(label_of(image["name"])) for image in iter(lambda: self.image, None)]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return released_run(tmp_path_factory.mktemp("released"))


@pytest.fixture
def folder(released, tmp_path):
    return review_folder(released, tmp_path / "review", rejects=6, answers=6)


def labels_in(folder, run):
    reviews = read_reviews([folder / "review.csv"], run.class_names)
    return {each.path.name: each.truth for each in reviews if each.is_marked}


def audited(run, *folders):
    return audit(run.folder, [folder / "review.csv" for folder in folders])


def test_each_label_is_in_the_sheet_at_once(folder):
    tab, words = Tab(folder), {COAT: "Coat", -1: "none", "?": "?"}
    for label, word in words.items():
        name = tab.label(label)
        assert [x["true_class"] for x in rows_in(folder) if x["path"].endswith(name)] == [word]
    assert (tab.view["blank"], tab.view["undecided"], tab.view["total"]) == (9, 1, 12)
    assert Tab(folder).image == tab.image


def test_nothing_that_the_page_gets_tells_the_sample_from_the_rejects(folder):
    tab, seen = Tab(folder), set()
    while tab.image:
        picture = tab.client.get(f"/images/{tab.image['id']}/screen")
        headers = [each for each in picture.headers if each[0] != "Content-Length"]
        own = tab.image | {"id": len(tab.image["id"]), "number": 0, "name": ""}
        assert tab.client.get(f"/images/{tab.image['id']}/heat-map").status_code == 404
        seen.add(json.dumps([own, headers]))
        tab.label(0)
    assert len(seen) == 1


def test_the_order_is_a_uniform_shuffle_that_keeps_the_samples_order():
    def order(sheet):
        seals = {str(place): Seal(f"sheet{sheet}", 2, place, 0) for place in range(4)}
        return "".join(mixed({key: SimpleNamespace(seal=seal) for key, seal in seals.items()}))

    orders, counts = np.unique([order(sheet) for sheet in range(1200)], return_counts=True)
    assert all(each.index("0") < each.index("1") for each in orders)
    assert len(orders) == 12
    assert stats.chisquare(counts).pvalue > 0.01


def test_labels_that_are_taken_back_count_as_passed_over(released, tmp_path):
    tab = Tab(folder := review_folder(released, tmp_path / "review", rejects=0, answers=60))
    for _ in range(50):
        tab.label(COAT)
    assert audited(released, folder)["verdict"] == "holds"
    for _ in range(8):
        tab.go("back")
        tab.label(None, "stay")
    result = audited(released, folder)
    assert (result["reviewed"], result["passed_over"], result["waiting"]) == (42, 9, 9)
    assert result["verdict"] == "undecided"


def test_undoing_with_hindsight_earns_no_false_holds():
    """Each sheet is labelled, and then undone back to where the model looked best."""

    def holds(wrong, records_what_it_shows):
        reviews = []
        for sheet, own in enumerate(wrong):
            kept = np.cumsum(0.1 - own).argmax() + 1
            reviews += [
                SimpleNamespace(
                    seal=Seal(str(sheet), len(own), place, 0),
                    is_marked=place < kept,
                    was_shown=records_what_it_shows,
                    is_wrong=is_wrong,
                    row=SimpleNamespace(place=""),
                )
                for place, is_wrong in enumerate(own)
            ]
        reached = [review for sample in collect_samples(reviews) for review in sample.reached]
        rows = np.array([(x.is_wrong, not x.is_marked) for x in reached])
        reviewed = Reviewed(rows[:, 0] & ~rows[:, 1], rows[:, 1], Units.of(np.arange(len(rows)), 1))
        return verdict(reviewed, Budget(0.1)) == "holds"

    trials = np.random.default_rng(0).random((20, 40, 100)) < 0.105
    assert sum(holds(wrong, False) for wrong in trials) > stats.binom.ppf(0.999, 20, 0.05)
    assert sum(holds(wrong, True) for wrong in trials) <= 1


@pytest.mark.parametrize(("hard", "counted"), [("?", "passed_over"), (-1, "errors")])
def test_neither_cant_tell_nor_none_of_these_helps_the_model(released, tmp_path, hard, counted):
    folder = review_folder(released, tmp_path / "review", rejects=0, answers=45)
    Tab(folder).label_all(lambda name: COAT if int(name[:4]) % 3 else hard)
    result = audited(released, folder)
    assert (result[counted], result["verdict"] != "holds") == (15, True)


def test_labels_are_final_once_the_verdict_was_shown(released, folder):
    tab = Tab(folder)
    tab.label_all(lambda name: "?" if name == "0011.png" else SHIRT)
    assert tab.post("/finish", final=True)["counts"] == "5 of 5 reviewed answers are wrong."
    tab = Tab(folder)
    for _ in range(12):
        tab.go("back")
        tab.label(COAT, "stay")
        assert tab.view["refused"] == ("" if tab.image["name"] == "0011.png" else "final")
    result = audited(released, folder)
    assert (result["reviewed"], result["errors"]) == (6, 5)


def test_earlier_sheets_count_in_the_verdict(released, folder, tmp_path):
    Tab(earlier := review_folder(released, tmp_path / "earlier", 0, 3)).label_all(lambda _: -1)
    result = Tab(folder, earlier=[earlier / "review.csv"]).post("/finish", final=True)
    assert result["counts"] == "3 of 3 reviewed answers are wrong."


@pytest.fixture
def limiting_misses(monkeypatch):
    """The run also promises to miss at most 20% of the coats, so the audit counts rejects."""
    real = Run.certificate
    limit = SimpleNamespace(labels=[COAT], max_missed=0.2, largest_group=None)
    monkeypatch.setattr(Run, "certificate", lambda run: replace(real(run), max_missed=[limit]))


def test_a_suggestion_is_shown_only_for_what_the_audit_never_counts(
    released, tmp_path, limiting_misses
):
    images = noise(60, 9, 9)
    images[20:40] = images[:20]
    paths = folder_of(images, tmp_path / "new")
    write_review(released, answers_for(paths, 40), folder := tmp_path / "review", 0.25)
    reviews = read_reviews([folder / "review.csv"], released.class_names)
    counted = {int(x.path.stem) % 20 for x in reviews if x.seal.is_sampled and x.seal.label < 0}
    allowed = {f"{row:04}.png" for row in range(40) if row % 20 not in counted}
    assert {each.path.name for each in reviews if each.suggestion} == allowed
    tab = Tab(folder, rejects_only=True)
    assert tab.image["suggestion"] == "Shirt"
    assert "None of these images" in tab.client.post("/finish", json={"final": True}).text
    assert {*tab.label_all(lambda _: COAT)} == allowed


def test_a_heat_map_is_of_the_suggestion_that_it_is_shown_with(
    model, clothes, tmp_path, monkeypatch
):
    monkeypatch.setattr("tfgalve.load", lambda _: model)
    answers = model.predict(folder_of(clothes["x_test"][:40], tmp_path / "new"))
    write_review(model.run, answers, folder := tmp_path / "review", 1)
    blind, tab = Tab(folder), Tab(folder, rejects_only=True)
    address = f"/images/{tab.image['id']}/heat-map"
    expected = model.explain(tmp_path / "new" / tab.image["name"]).heat_map_bytes[0]
    assert tab.client.get(address).data == expected != b""
    while (tmp_path / "new" / blind.image["name"]).as_posix() in answers.path[answers.label < 0]:
        blind.label(0)
    for kind in ("heat-map", "screen"):
        assert tab.client.get(f"/images/{blind.image['id']}/{kind}").status_code == 404
    rows = [row | {"suggestion": "other"} for row in rows_in(folder)]
    filled(folder / "review.csv", rows, lambda _: "")
    tab.go("stay")
    assert "suggests another class" in tab.client.get(address).text


def test_an_image_that_another_sheet_suggests_a_class_for_is_passed_over(
    released, tmp_path, limiting_misses
):
    paths = folder_of(noise(40, 9, 9), tmp_path / "new")
    for name, share in (("sampled", 1), ("suggested", 0)):
        write_review(released, answers_for(paths, 40), tmp_path / name, share)
    filled(tmp_path / "sampled/review.csv", rows_in(tmp_path / "sampled"), lambda _: "Coat")
    alone = audited(released, tmp_path / "sampled")["promises"][1]
    assert (alone["verdict"], alone["reviewed"]) == ("holds", 40)
    both = audited(released, tmp_path / "sampled", tmp_path / "suggested")["promises"][1]
    assert (both["verdict"], both["reviewed"]) == ("undecided", 0)


@pytest.mark.parametrize(("hard", "expected"), [("reject", "holds"), ("accept", "undecided")])
def test_only_an_answer_that_is_passed_over_can_be_a_miss(
    released, tmp_path, limiting_misses, hard, expected
):
    rows = rows_in(review_folder(released, tmp_path / "review", rejects=40, answers=40))

    def get_label(row):
        decision = "reject" if int(Path(row["path"]).stem) < 40 else "accept"
        return "?" if decision == hard else "Coat"

    filled(tmp_path / "review/review.csv", rows, get_label)
    assert audited(released, tmp_path / "review")["promises"][1]["verdict"] == expected


def test_a_second_tab_replaces_no_label_that_it_has_not_seen(released, folder):
    first, second = Tab(folder), Tab(folder)
    name = first.label(COAT)
    second.label(SHIRT)
    assert (second.view["refused"], second.image["label"]) == ("changed", COAT)
    assert labels_in(folder, released) == {name: COAT}
    second.label(SHIRT)
    assert labels_in(folder, released) == {name: SHIRT}


@pytest.mark.parametrize(
    "saving",
    [
        {"delimiter": ";", "encoding": "cp1252", "title": "Monday's review;;\r\n;;\r\n"},
        {"delimiter": "\t", "encoding": "utf-16"},
    ],
)
def test_a_spreadsheet_that_was_open_meanwhile_loses_nothing(released, folder, saving):
    tab, sheet = Tab(folder), folder / "review.csv"
    corrected = tab.label(SHIRT)
    rows = [row | {"note": 'café; "big"\r\nor not'} for row in rows_in(folder)[::-1]]
    tab.go("back")
    expected = {tab.label(COAT): COAT, tab.label(-1): -1}
    typed = next(
        row for row in rows if Path(row["path"]).name not in [*expected, tab.image["name"]]
    )
    typed["true_class"], expected[Path(typed["path"]).name] = "bag", BAG
    filled(sheet, rows, lambda row: row["true_class"], **saving)
    assert labels_in(folder, released) == expected
    assert expected[corrected] == COAT

    expected[tab.label(0)] = 0
    (folder / "history.jsonl").unlink()
    assert labels_in(folder, released) == expected
    text = sheet.read_bytes().decode("utf-16" if saving["delimiter"] == "\t" else "utf-8-sig")
    title = saving.get("title", "")
    assert text.startswith(title)
    saved = csv.DictReader(io.StringIO(text.removeprefix(title)), delimiter=saving["delimiter"])
    assert [(x["path"], x["note"]) for x in saved] == [(x["path"], x["note"]) for x in rows]


def test_a_label_that_is_corrected_in_a_spreadsheet_stays_so(released, folder):
    tab = Tab(folder)
    first, second = tab.label(COAT), tab.label(COAT)
    typed = {first: "Shirt", second: ""}
    filled(folder / "review.csv", rows_in(folder), lambda x: typed.get(Path(x["path"]).name, ""))
    assert tab.go("stay")["blank"] == 11
    assert labels_in(folder, released) == {first: SHIRT}


def test_a_typing_error_in_the_sheet_stops_the_app_until_it_is_mended(folder):
    tab, rows = Tab(folder), rows_in(folder)
    broken = filled(folder / "review.csv", rows, lambda _: "Cot").read_bytes()
    tab.label(COAT)
    assert "line 2 has 'Cot'" in tab.view["problem"]
    assert (folder / "review.csv").read_bytes() == broken
    filled(folder / "review.csv", rows, lambda _: "")
    tab.label(COAT)
    assert tab.view["blank"] == 11


def test_labels_wait_while_the_sheet_is_locked(released, folder, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Access is denied")

    tab = Tab(folder)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", locked)
        name = tab.label(COAT)
    assert (tab.view["unsaved"], labels_in(folder, released)) == ("Access is denied", {name: COAT})
    with (folder / "history.jsonl").open("a") as file:
        file.write('\n{"row": "cut sho')
    tab.label(SHIRT)
    assert sorted(row["true_class"] for row in rows_in(folder))[-2:] == ["Coat", "Shirt"]
    assert tab.view["unsaved"] == ""


def test_a_label_that_cant_be_saved_is_not_counted(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    tab = Tab(folder)
    with monkeypatch.context() as patch:
        patch.setattr("tfgalve.production.review_app.sheet.append_changes", full)
        tab.label(COAT)
    assert "No space" in tab.view["problem"]
    assert tab.go("stay")["blank"] == 12


def test_classes_that_look_like_the_sheets_own_words(folder):
    names = ["None", "?", "=1+1", "007", "stranger", "-1", 'a,"b"']
    (folder / "review.json").write_text(json.dumps({"run": "gone", "class_names": names}))
    tab = Tab(folder)
    given = {tab.label(x): None if x == "?" else x for x in (*range(len(names)), -1, "?")}
    (folder / "history.jsonl").unlink()
    assert labels_in(folder, SimpleNamespace(class_names=names)) == given
    assert "'=1+1" in [row["true_class"] for row in rows_in(folder)]
    assert "gone" in tab.post("/finish", final=True)["problem"]
    assert not tab.go("back")["image"]["final"]


def test_a_released_sheet_opens(cli, released, tmp_path):
    folder = tmp_path / "old"
    folder_of(noise(1, 9, 9), folder / "new")
    shutil.copy(released.folder / "review.csv", folder)
    assert "Add --run RUN" in cli("review", folder)[2]
    tab, before = Tab(folder, run=released.folder), rows_in(folder)
    said = {Path(row["path"]).name: row["class_name"] or "Coat" for row in before}
    shutil.copy(folder / "new/0000.png", folder / "new" / tab.image["name"])
    assert tab.client.get(f"/images/{tab.image['id']}/screen").mimetype == "image/png"
    for _ in range(70):
        tab.label(released.class_names.index(said[tab.image["name"]]))
    assert tab.post("/finish", final=True)["verdict"] == "holds"
    assert audited(released, folder)["passed_over"] == 1
    blanked = dict.fromkeys(("true_class", "shown"), "")
    assert [row | blanked for row in rows_in(folder)] == [row | blanked for row in before]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8600"},
        {"Host": "localhost.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:8888"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_are_refused(released, folder, headers):
    tab = Tab(folder)
    label = {"image": tab.image["id"], "label": 0, "was": None, "move": "blank"}
    assert tab.client.post("/label", json=label, headers=headers).status_code in (400, 403)
    for path in ("/", f"/images/{tab.image['id']}/full"):
        assert tab.client.get(path, headers=headers).status_code in (400, 403)
    assert labels_in(folder, released) == {}


def test_it_takes_only_its_own_requests_and_serves_only_the_sheets_images(released, folder):
    tab = Tab(folder)
    label = {"image": tab.image["id"], "label": 0, "was": None, "move": "blank"}
    assert tab.client.post("/label", data=json.dumps(label)).status_code == 415
    for wrong in ({"label": 10}, {"label": True}, {"label": "Coat"}, {"move": 1}, {"image": []}):
        assert tab.client.post("/label", json=label | wrong).status_code in (400, 404)
    for path in ("/review.csv", "/images/review.csv/full", "/static/../desk.py"):
        assert tab.client.get(path).status_code == 404
    assert labels_in(folder, released) == {}


def test_what_cant_be_opened_names_its_remedy(cli, released, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, message in [
            ((tmp_path,), "holds no review.csv"),
            ((folder, "--earlier", tmp_path / "typo.csv"), "typo.csv can't be read"),
            ((folder, "--port", taken.getsockname()[1]), "another --port"),
            ((review_folder(released, tmp_path / "a", 0, 2), "--rejects-only"), "has no rejects"),
        ]:
            status, _, err = cli("review", *words)
            assert (status, message in err) == (2, True)


def test_keys():
    assert keys_for(["cat", "dog"]) == ["1", "2"]
    assert keys_for(["0", "1", "10", "B", "b"]) == ["0", "1", "2", "3", "4"]
    assert keys_for([*"ABC", "other"]) == ["a", "b", "c", "1"]
    assert {*keys_for([*map(str, range(37))])} == {""}


def decoded(picture):
    return np.asarray(Image.open(io.BytesIO(picture.contents)))


def test_formats_that_browsers_lack_are_converted_without_loss(tmp_path):
    pixels, turned = noise(20, 30, 3), Image.Exif()
    turned[0x0112] = 6
    files = {
        encoded(pixels, "TIFF"): pixels,
        encoded(pixels, exif=turned): np.rot90(pixels, -1),
        tiff(pixels.astype(np.uint16) << 8): pixels,
        encoded(pixels[..., 0].astype(np.uint16) << 4): pixels[..., 0],
    }
    for contents, expected in files.items():
        (tmp_path / "image").write_bytes(contents)
        for size in (pictures.for_the_screen, pictures.in_full):
            np.testing.assert_array_equal(decoded(size(tmp_path / "image")), expected)


def test_a_large_image_is_shrunk_only_for_the_screen(tmp_path):
    file = write(tmp_path / "scan.tif", pixels := noise(40, 4000), "TIFF")
    assert decoded(pictures.for_the_screen(file)).shape[:2] == (16, 1600)
    np.testing.assert_array_equal(decoded(pictures.in_full(file))[..., 0], pixels)
