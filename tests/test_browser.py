"""The pages in Chromium. Made-up signals stand in for networks, so that many classes are quick."""

import shutil
from base64 import b64encode
from datetime import date

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tfgalve.decision.samples import Samples
from tfgalve.png import as_png
from tfgalve.report.findings import Findings
from tfgalve.report.page import Occasion, render_refusal, render_report
from tfgalve.run.record import RunRecord
from tfgalve.selection.binomial import Budget
from tfgalve.selection.certificate import PolicyCertificate
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.policy import Evidence, tally
from tfgalve.selection.search import Options

TRAPS = ["<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(1)>', "Long" * 30]
WIDE, NARROW = {"width": 1280, "height": 720}, {"width": 375, "height": 812}
BUDGET = Budget(0.05)
OCCASION = Occasion(TRAPS[0], date(2031, 4, 5), 1, 2, fresh_labels=False, try_numbers={})
pytestmark = pytest.mark.slow
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Open some HTML, which must fetch nothing, run nothing and fit the window."""

    def open_page(html, viewport=WIDE):
        page, events = browser.new_page(viewport=viewport), []
        page.route("**", lambda route: (events.append(route.request.url), route.abort()))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.set_content(html)
        assert events == []
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        return page

    return open_page


def made_up(classes, images=3000):
    rng = np.random.default_rng(0)

    def evidence():
        labels, margin = rng.integers(classes, size=images), rng.normal(3, 2.5, images)
        signals = {"margin": margin, "belief_margin": margin + rng.normal(1, 1.5, images)}
        for look, odds in (("first_label", margin), ("second_label", signals["belief_margin"])):
            right = rng.logistic(size=images) < odds
            signals[look] = np.where(
                right, labels, (labels + rng.choice((1, -3), images)) % classes
            )
        return Evidence(signals | {"realness": rng.normal(size=images)}, labels, np.arange(images))

    held_out = HeldOutEvidence(
        evidence(), evidence(), evidence(), Options(gate=True, relabel=True), True
    )
    policy = held_out.certified_policy(BUDGET)
    seen = tally(policy, held_out.certify)
    counts = seen.images, seen.answered, seen.errors, seen.coverage
    record = RunRecord(
        **{
            "class_names": [*TRAPS, *(f"class {number}" for number in range(classes))][:classes],
            "shape": (8, 8, 3),
            "splits": {"train": 9000},
            "set_aside": 3,
            **dict.fromkeys(("conflicts", "unreadable"), TRAPS),
            **{name: {"seed": 0} for name in ("settings", "chosen", "versions")},
            "training": {},
            "sample_files": [f"{TRAPS[row % 4]}/{row}.png" for row in range(500)],
            "relatives": TRAPS,
            "networks": ["classifier", "reliability", "relabeller"],
            "weights_digest": "",
            "options": held_out.options,
        }
    )
    images, transformed, heat_maps = rng.integers(256, size=(3, 500, 8, 8, 3), dtype=np.uint8)
    nearest = rng.integers(len(TRAPS), size=(500, 3))
    why = {"heat_maps": heat_maps, "nearest": nearest, "nearest_images": images[nearest]}
    why |= {"train_origins": np.array(TRAPS), "train_labels": np.arange(len(TRAPS)) % classes}
    findings = Findings(record, held_out, PolicyCertificate(0.05, 0.95, *counts, policy, "0" * 64))
    return findings, Samples(np.arange(500), images, transformed, **why)


@pytest.mark.parametrize("classes", [2, 100])
def test_the_report_wide_and_narrow(visit, classes):
    findings, samples = made_up(classes)
    html = render_report(findings, samples, OCCASION)
    for viewport in (WIDE, NARROW):
        page = visit(html, viewport)
        for first_screen in ("h1", "time", "#to-a-person", ".promise", ".bar", "ul"):
            box = page.locator(first_screen).bounding_box()
            assert box["y"] + box["height"] <= viewport["height"]
        names = page.locator("#classes td:first-child").all_inner_texts()
        assert len(names) == classes
        assert all(any(name.startswith(trap) for name in names) for trap in TRAPS[:classes])
        assert page.locator(".matrix, [alt^='The confusion matrix']").count() == 1
        assert page.locator("h3").count() == 5
        assert page.inner_text("h1").startswith(TRAPS[0])
        for headings in ("h1, h2, h3", "#classes th"):
            titles = page.locator(headings).all_inner_texts()
            assert len(set(titles)) == len(titles)

        card = page.locator(".card").first
        picture, file = card.locator("img").first, card.locator(".file")
        width = picture.bounding_box()["width"]
        assert not file.is_visible()
        picture.click()
        assert picture.bounding_box()["width"] > 2.5 * width
        row = findings.record.sample_files.index(file.inner_text())
        assert picture.get_attribute("src").endswith(
            b64encode(as_png(samples.images[row])).decode()
        )
        assert card.locator("[alt^='Where the evidence']").is_visible()
        assert card.locator(".near code").all_inner_texts() == [
            TRAPS[at] for at in samples.nearest[row]
        ]
        page.keyboard.press("Escape")
        assert not file.is_visible()
        assert not card.locator(".near").first.is_visible()

    page.emulate_media(media="print")
    assert (
        page.evaluate("(x => x.scrollHeight - x.clientHeight)(document.querySelector('.long'))") < 2
    )


def test_the_report_of_a_refusal(visit):
    findings, samples = made_up(4)
    page = visit(
        render_refusal(TRAPS[0], findings.record, findings.held_out, samples, BUDGET, OCCASION),
        NARROW,
    )
    assert page.locator(".refusal").inner_text() == TRAPS[0]
    assert page.locator("#classes td:nth-child(3)").all_inner_texts() == ["100.0%"] * 4
    assert page.locator(".matrix").count() == 1 <= page.locator(".gallery").count()


def test_what_a_notebook_shows(visit, model, clothes):
    bags = clothes["x_test"][clothes["y_test"] == 8][:30]
    for shown in (model, model.certificate):
        assert model.certificate.promise in visit(shown._repr_html_()).inner_text("body")
    for shown in (model.predict(bags), model.explain(bags)):
        assert "<script>é" in visit(shown._repr_html_()).inner_text("body")
