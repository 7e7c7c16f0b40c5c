import re
from types import SimpleNamespace

import numpy as np
import pytest
from gallery_checks import assert_galleries_match_model
from released_runs import extract_run

import tfgalve
from tfgalve.decision.samples import Samples
from tfgalve.report.findings import figures
from tfgalve.report.galleries import galleries
from tfgalve.report.terminal import side_by_side
from tfgalve.selection.policy import Evidence, Policy


def figures_for(answers, labels, names):
    zeros = np.zeros(len(labels), int)
    signals = dict.fromkeys(("margin", "realness", "belief_margin", "second_label"), zeros)
    evidence = Evidence(signals | {"first_label": np.array(answers)}, np.array(labels), zeros)
    return figures(Policy("margin", 0), evidence, names)


def test_the_page_states_the_certificate_and_fetches_nothing(model):
    page = (model.run.folder / "report.html").read_text(encoding="utf-8")
    assert model.certificate.promise in page
    assert "image/svg+xml" in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}


def test_class_names_stay_text(model):
    page = (model.run.folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;é" in page


def test_a_failing_minority_shows_behind_a_good_total():
    found = figures_for([0] * 1000, [0] * 990 + [1] * 10, ["common", "rare"])
    assert found["error_rate"] == 0.01
    assert (found["worst_class"]["name"], found["worst_class"]["errors"]) == ("rare", 10)


def test_a_class_missing_from_the_labels_has_no_evidence():
    found = figures_for([0, 2], [0, 2], ["a", "b", "c"])
    assert [each["images"] for each in found["classes"]] == [1, 0, 1]


def test_galleries_show_the_models_decisions_and_heat_maps(model):
    result = assert_galleries_match_model(model)
    assert result["split"] == "tune"
    assert all(card["heat_map"] is not None for card in result["accepted"] + result["relabelled"])


def test_galleries_of_a_released_photo_run_show_the_models_decisions(tmp_path, no_export):
    run_directory = extract_run("format-3-photos", tmp_path)
    assert_galleries_match_model(tfgalve.recertify(run_directory, max_error=0.3))


def make_signals(first_labels, second_labels, margins):
    columns = [first_labels, second_labels, margins, [9, 9], [0, 0]]
    return np.rec.fromarrays(
        columns, names="first_label,second_label,margin,belief_margin,realness"
    )


def build_galleries(served, validation, **sample_fields):
    """Of two images labelled "a", whose heat maps are 10 and 11."""
    signals = {name: validation[name] for name in validation.dtype.names}
    tune = Evidence(signals, np.zeros(2, int), np.arange(2))
    record = SimpleNamespace(class_names=["a", "b"], sample_files=["0.png", "1.png"])
    samples = Samples(np.arange(2), np.arange(2), [], served, [10, 11], **sample_fields)
    return galleries(Policy("margin", 0, relabel_from=0), tune, record, samples)


def test_out_of_fold_decisions_and_their_heat_maps_are_not_shown():
    served = make_signals([0, 0], [0, 0], [5, 5])
    result = build_galleries(served, validation=make_signals([0, 1], [0, 1], [-5, 5]))
    assert [(x["answer"], x["heat_map"]) for x in result["accepted"]] == [("a", 10), ("a", None)]
    assert result["relabelled"] == result["mistakes"] == []


@pytest.mark.parametrize(("split", "expected_file"), [("test", "1.png"), ("certify", None)])
def test_a_mistake_has_its_predictions_heat_map_and_no_calibration_file(split, expected_file):
    signals = make_signals([0, 0], [1, 1], [5, -5])
    fields = {"split": np.array(split), "labels": np.zeros(2, int), "origins": ["0.png", "1.png"]}
    result = build_galleries(signals, signals, second_heat_maps=[20, 21], **fields)
    (accepted,), (mistake,) = result["accepted"], result["mistakes"]
    assert (accepted["answer"], accepted["heat_map"], accepted["file"]) == ("a", 10, "0.png")
    assert (mistake["answer"], mistake["heat_map"], mistake["file"]) == ("b", 21, expected_file)


def test_pictures_in_text():
    image = np.zeros((1, 28, 28, 1), np.uint8)
    image[:, :, :14] = 255
    assert side_by_side(image, [["left half"]]).splitlines()[-2:] == ["█" * 13, "left half"]


def test_the_table_of_budgets_shows_the_result_of_every_attempt(tmp_path, no_export):
    run_directory = extract_run("format-2", tmp_path)
    with pytest.raises(tfgalve.NotCertified):
        tfgalve.recertify(run_directory, max_error=0.02)
    coverages = {
        budget: tfgalve.recertify(run_directory, max_error=budget / 100).summary()["coverage"]
        for budget in (20, 15)
    }
    page = (run_directory / "report.html").read_text(encoding="utf-8")
    cells = dict(re.findall(r"<dt>([\d.]+)%</dt><dd>(.*?)</dd>", page))
    assert cells.pop("2") == "<b>refused</b>"
    for budget, coverage in coverages.items():
        assert cells.pop(str(budget)) == f"<b>{coverage:.0%}</b>"
    assert re.fullmatch(r"\d+% to \d+%", cells["30"])
    assert not any("<b>" in cell for cell in cells.values())
