"""Review tables that differ in their review rate, their certificate or their spelling."""

import pytest
from released_runs import extract_run
from review_folders import review_folder
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.data.sources.reviews import read_reviews
from tfgalve.production.audit import audit
from tfgalve.report.summary import describe_audit
from tfgalve.run.folder import Run


@pytest.fixture
def run(tmp_path):
    """A run with a budget of 20%."""
    return Run.open(extract_run("format-2", tmp_path))


def write_table(run, directory, *, error_period, reviewed_count=200, image_count=200, rate=1):
    """Review the first `reviewed_count` answers, of which every `error_period`th is wrong."""
    rows = rows_in(review_folder(run, directory, 0, image_count, rate))
    labels = {
        row["seal"]: "Bag" if number % error_period == 0 else "Coat"
        for number, row in enumerate(rows[:reviewed_count], 1)
    }
    return filled(directory / "review.csv", rows, lambda row: labels.get(row["seal"], ""))


@pytest.mark.parametrize("options", [{"reviewed_count": 10}, {"rate": 0.05}], ids=str)
def test_a_bad_day_with_few_reviews_withholds_the_verdict(run, tmp_path, options):
    bad_day = write_table(run, tmp_path / "monday", error_period=2, **options)
    good_day = write_table(run, tmp_path / "tuesday", error_period=50)
    assert audit(run.folder, [good_day])["verdict"] == "holds"
    result = audit(run.folder, [bad_day, good_day])
    assert (result["verdict"], result["errors"], result["reviewed"]) == ("undecided", 9, 210)
    is_named = f"Continue at {bad_day}" in describe_audit(result)
    assert is_named == ("reviewed_count" in options)


def test_tables_stay_auditable_after_certify(run, tmp_path, no_export):
    earlier = write_table(run, tmp_path / "monday", error_period=2, image_count=60)
    tfgalve.recertify(run.folder, max_error=0.3)
    result = audit(run.folder, [earlier])
    assert (result["verdict"], result["max_error"], result["is_current"]) == ("refuted", 0.2, False)

    later = write_table(run, tmp_path / "tuesday", error_period=50, image_count=60)
    result = audit(run.folder, [earlier, later])
    assert (result["verdict"], result["max_error"], result["reviewed"]) == ("holds", 0.3, 60)
    assert "(20%) count apart: refuted, 30 of 60 wrong" in describe_audit(result)


def test_ten_thousand_in_a_review_table_is_not_the_class_ten(run, tmp_path):
    rows = rows_in(review_folder(run, tmp_path / "review", 0, 2))
    class_names = [str(number) for number in range(1, 11)]
    table = filled(tmp_path / "filled.csv", rows, lambda _: "10.0")
    assert [review.truth for review in read_reviews([table], class_names)] == [9, 9]
    with pytest.raises(tfgalve.BadInput, match="'10,000' under true_class"):
        read_reviews([filled(table, rows, lambda _: "10,000")], class_names)
