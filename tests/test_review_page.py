"""The review app in Chromium, with `tfgalve review` running as users start it."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pydicom
import pytest
from pictures import folder_of, write
from PIL import Image
from playwright.sync_api import expect
from review_folders import answers_for, released_run, review_folder, write_review
from review_sheets import rows_in
from test_browser import NARROW, TRAPS, WIDE, browser  # noqa: F401 - a fixture.

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return released_run(tmp_path_factory.mktemp("released"))


@pytest.fixture
def serve():
    """Start the command; give its process and its address."""
    started = []

    def start(folder, *options, port=0):
        words = [sys.executable, "-m", "tfgalve", "review", folder, "--port", str(port), *options]
        started.append(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
        return started[-1], re.search(r"http://127.0.0.1:\d+/", started[-1].stderr.readline())[0]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def visit(browser):  # noqa: F811
    pages, troubles = [], []

    def open_page(address, viewport=WIDE, **options):
        pages.append(page := browser.new_page(viewport=viewport, **options))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return settled(page)

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def name_on(page):
    return page.text_content("#name").partition(". ")[2]


def labels_in(folder):
    return {Path(x["path"]).name: x["true_class"] for x in rows_in(folder) if x["true_class"]}


def test_from_predict_through_the_page_to_the_audit(cli, model, clothes, tmp_path, serve, visit):
    """By keyboard alone."""
    paths = folder_of(clothes["x_test"][1000:1020], tmp_path / "new")
    paths[0] = paths[0].rename(tmp_path / "new" / '"><img src=x onerror=alert(1)>.png')
    truth = {path.name: label for path, label in zip(paths, clothes["y_test"][1000:], strict=False)}
    options = ("--review", folder := tmp_path / "review", "--sample", 1, "--json")
    said = json.loads(cli("predict", model.run.folder, tmp_path / "new", *options)[1])
    wrong = [x["label"] != truth[Path(x["path"]).name] for x in said if x["label"] >= 0]
    server, address = serve(folder)
    page = visit(address)
    assert page.locator("#classes bdi").all_inner_texts() == model.class_names

    first = name_on(page)
    press(page, ".", "Backspace")
    assert (name_on(page), labels_in(folder)) == (first, {})
    press(page, "?")
    for _ in paths[1:]:
        press(page, str((truth[name_on(page)] + 1) % 10))
    assert page.inner_text("#standing") == "All 20 images are reviewed"
    assert "wrong" not in page.content()
    press(page, "Tab", "Tab", "Enter")
    assert name_on(page) == first
    press(page, str((truth[first] + 1) % 10), "Tab", "Tab", "Enter")
    assert page.inner_text("#counts") == f"{sum(wrong)} of {len(wrong)} reviewed answers are wrong."

    server.send_signal(signal.SIGINT)
    assert ("tfgalve audit" in server.stderr.read(), server.wait()) == (True, 0)
    result = json.loads(cli("audit", model.run.folder, folder / "review.csv", "--json")[1])
    assert (result["reviewed"], result["errors"]) == (len(wrong), sum(wrong))
    assert result["verdict"] == page.get_attribute("#verdict", "class")


def test_a_reload_a_second_tab_and_a_killed_server_lose_nothing(released, tmp_path, serve, visit):
    server, address = serve(folder := review_folder(released, tmp_path / "review", 5, 5))
    page, other = visit(address), visit(address)
    first = name_on(page)
    press(page, "3")
    press(other, "7")
    assert "meanwhile got “Coat”" in other.inner_text("#problem")
    second = name_on(page)
    press(page, "7")
    page.reload()
    press(settled(page), "Control+z")
    assert (name_on(page), labels_in(folder)) == (second, {first: "Coat"})

    server.kill()
    server.wait()
    page.keyboard.press("4")
    expect(page.locator("#problem")).to_contain_text("The server has stopped")
    page.keyboard.press("1")
    assert name_on(page) == second
    serve(folder, port=address.rstrip("/").rpartition(":")[2])
    assert settled(page).is_hidden("#problem")
    assert labels_in(folder) == {first: "Coat", second: "Dress"}

    page.keyboard.down("2")
    settled(page).keyboard.down("2")  # It is held down.
    settled(page).dblclick("#classes button", delay=60)
    assert settled(page).inner_text("#progress") == "4 of 10"


def click_button(page, selector, click_count=1):
    """Send one click, with the count that the operating system would report for it."""
    page.hover(selector)
    page.mouse.down(click_count=click_count)
    page.mouse.up(click_count=click_count)
    settled(page)


def test_only_a_deliberate_click_or_key_labels_an_image(released, tmp_path, serve, visit):
    directory = review_folder(released, tmp_path / "review", 12, 0)
    (directory / "review.json").write_text(
        json.dumps({"run": "gone", "class_names": released.class_names})
    )
    page = visit(serve(directory, "--rejects-only")[1])
    for label_count, selector in enumerate(("#suggestion", "[data-label='0']"), 1):
        click_button(page, selector)
        page.wait_for_timeout(600)
        click_button(page, selector, click_count=2)
        assert len(labels_in(directory)) == label_count
    click_button(page, "[data-label='0']")
    assert len(labels_in(directory)) == 3

    for label in "123":  # Different buttons need no pause.
        click_button(page, f"[data-label='{label}']")
    assert len(labels_in(directory)) == 6

    page.hover("[data-label='4']")
    page.mouse.down()  # Pressed on one image, and released on the next.
    press(page, "1")
    page.mouse.up()
    assert len(labels_in(directory)) == 7
    for _ in range(3):  # Auto-repeat.
        settled(page).keyboard.down("Enter")
    settled(page).keyboard.up("Enter")
    expected = labels_in(directory)
    assert len(expected) == 8

    press(page, "ArrowLeft")
    for selector in ("[data-label='5']", "[data-label='-1']"):
        page.focus(selector)
        press(page, "Enter", "Space")
        expect(page.locator("#zoom")).not_to_have_text("Fit")
        press(page, "Space")
    assert labels_in(directory) == expected


def test_a_stale_tab_saves_nothing_to_another_directory(released, tmp_path, serve, visit):
    first, second = (review_folder(released, tmp_path / day / "review", 2, 2) for day in "ab")
    names = ["None of these", *released.class_names[1:]]
    (second / "review.json").write_text(json.dumps({"run": "gone", "class_names": names}))
    server, address = serve(first)
    page = visit(address)
    press(page, "2", "Escape")
    server.kill()
    server.wait()
    serve(second, port=address.rstrip("/").rpartition(":")[2])
    press(page, "Escape", "1")
    assert "restarted on another directory" in page.inner_text("#problem")
    assert (len(labels_in(first)), labels_in(second)) == (1, {})

    page.reload()
    assert settled(page).is_disabled("#undo")
    press(page, ".")
    assert page.inner_text("#said") == "Saved: [None of these]"
    assert list(labels_in(second).values()) == ["none"]


def test_many_classes_on_a_phone(released, tmp_path, serve, visit):
    folder = review_folder(released, tmp_path / "review", 3, 3)
    names = [*TRAPS, *(f"Crème {number}" for number in range(300))]
    (folder / "review.json").write_text(json.dumps({"run": "gone", "class_names": names}))
    page = visit(serve(folder)[1], NARROW, is_mobile=True, has_touch=True)
    assert page.locator("#classes bdi").all_text_contents() == names
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]
    for control in ("#viewer", "#search", "#undo", "#stop", "text=Can't tell"):
        expect(page.locator(control)).to_be_in_viewport(ratio=1)
    assert page.locator("#viewer").bounding_box()["height"] > NARROW["height"] / 3

    expected = {}
    for typed, keys, name in (("creme 2", [], "Crème 2"), ("29", ["ArrowDown"], "Crème 129")):
        expected[name_on(page)] = name
        page.keyboard.type(typed)
        press(page, *keys, "Enter")
    expected[name_on(page)] = TRAPS[0]
    page.tap("#classes button")
    expect(page.locator("#progress")).to_have_text("3 of 6")
    assert labels_in(folder) == expected


def test_every_format_is_upright_and_zooms_to_its_own_pixels(released, tmp_path, serve, visit):
    """Each is dark on the left and bright on the right, once it is upright."""
    upright = np.tile(np.repeat(np.uint8([20, 230]), 30), (40, 1))
    large, turned, new = upright.repeat(50, 0).repeat(50, 1), Image.Exif(), tmp_path / "new"
    turned[0x0112] = 6
    write(new / "large.jpg", np.rot90(large), "JPEG", exif=turned)
    write(new / "large.tif", large, "TIFF")
    write(new / "turned.jpg", np.rot90(upright), "JPEG", exif=turned)
    write(new / "12-bit.png", upright.astype(np.uint16) << 4)
    pillow_heif.from_pillow(Image.fromarray(upright)).save(new / "phone.heic")
    scan = pydicom.Dataset()
    scan.set_pixel_data(upright.astype(np.uint16) << 4, "MONOCHROME2", 12)
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.save_as(new / "scan.dcm", enforce_file_format=True)
    (new / "empty.png").touch()
    write_review(released, answers_for([*new.iterdir()], 7), tmp_path / "review", 0)
    shutil.rmtree(new)

    page = visit(serve(tmp_path / "review")[1])
    image = page.locator("#viewer img")
    for _ in range(7):
        if name_on(page) == "empty.png":
            assert "empty or unreadable" in page.inner_text("#viewer")
        else:
            drawn = page.screenshot(clip=image.bounding_box(), type="jpeg")
            small = np.asarray(Image.open(io.BytesIO(drawn)).convert("L").resize((6, 4), Image.BOX))
            np.testing.assert_allclose(small, upright[::10, ::10], atol=8)
        if name_on(page).startswith("large"):
            press(page, "Space")
            expect(page.locator("#zoom")).to_have_text("100%")
            box = image.bounding_box()
            assert (box["width"], box["height"]) == (3000, 2000)
            press(page, "ArrowRight")
            assert image.bounding_box()["x"] < box["x"]
        press(page, "1")
    assert page.inner_text("#standing") == "All 7 images are reviewed"
