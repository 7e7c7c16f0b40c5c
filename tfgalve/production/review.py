"""Write a review directory: a table for people to fill in, a page, and the images."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tfgalve.answers import Answers, Decision
from tfgalve.atomic import as_json, write_text
from tfgalve.data.sources import reviews
from tfgalve.data.sources.seals import FOR_TRAINING, Seal, new_sheet_name
from tfgalve.data.sources.sheets import write_sheet
from tfgalve.production.review_app.order import sort_for_display
from tfgalve.production.review_draft import PAGE, ReviewDraft
from tfgalve.production.review_page import write_page
from tfgalve.production.review_sample import ReviewRow, ReviewSampler, Selection
from tfgalve.run.folder import Run
from tfgalve.selection.certificate import PolicyCertificate

# What spreadsheets and CSV readers alter: control characters, line breaks and trailing white space.
UNSAFE_IN_CELL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]|\s+\Z")


def create_sampler(run: Run, draft: ReviewDraft, sample_fraction: float) -> ReviewSampler:
    """Misses are a fraction of all images of a class, so their audit samples rejects too."""
    return ReviewSampler(draft, sample_fraction, sample_rejects=bool(run.certificate().max_missed))


def publish_review(run: Run, draft: ReviewDraft, selection: Selection) -> tuple[int, int]:
    """Complete `draft`, and return the numbers of unanswered images and of sampled answers."""
    _publish_table(run, draft, selection, new_sheet_name())
    answer_count = sum(row.answer["label"] >= 0 for row in selection.sample)
    return len(selection.sample) + len(selection.other_rows) - answer_count, answer_count


def publish_review_for_training(
    run: Run, draft: ReviewDraft, answers: Answers, snapshots: Iterable[Path]
) -> None:
    """Complete `draft` with all `answers`, each with its snapshot. The audit refuses the table."""
    rows = [
        ReviewRow(answer, draft.keep_snapshot(snapshot))
        for answer, snapshot in zip(answers.rows(), snapshots, strict=True)
    ]
    _publish_table(run, draft, Selection([], rows, 0), new_sheet_name() + FOR_TRAINING)


def mark_of(certificate: PolicyCertificate) -> str:
    """The word in front keeps a spreadsheet from reading the digits as a number."""
    return f"certificate-{certificate.digest[:10]}"


def _publish_table(run: Run, draft: ReviewDraft, selection: Selection, table_name: str) -> None:
    rows = _build_rows(run, draft, selection, table_name)
    metadata = {"run": str(run.folder.absolute()), "class_names": run.class_names}
    write_text(draft.staging_directory / reviews.ABOUT, as_json(metadata))
    write_page(draft.staging_directory / PAGE, rows, run.class_names)
    columns = [name for name in reviews.COLUMNS if name != "suggestion" or not selection.sample]
    # Without the byte-order mark, Excel misreads accents. A file's name can be any bytes.
    with (draft.staging_directory / reviews.SHEET).open(
        "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
    ) as file:
        write_sheet(file, columns, rows)
        file.flush()
        os.fsync(file.fileno())
    draft.publish_outputs()


def _build_rows(
    run: Run, draft: ReviewDraft, selection: Selection, table_name: str
) -> list[dict[str, Any]]:
    """Return the rows in the app's order. No readable cell shows whether a row is sampled."""
    sample, other_rows, traffic = selection
    rows, mark = [*sample, *other_rows], mark_of(run.certificate())
    digests = [reviews.get_image_digest(row.copy_name) for row in rows]
    # Under --max-missed the audit counts rejects too, and a suggestion could bias their labels.
    sampled_digests = set(digests[: len(sample)])
    seals = []
    for index, (answer, _) in enumerate(rows):
        suggests = answer["decision"] == Decision.REJECT and digests[index] not in sampled_digests
        suggestion = answer["suggestion"] if suggests else -1
        seals.append(Seal(table_name, len(sample), index, answer["label"], traffic, suggestion))
    table_rows = []
    for number, seal in enumerate(sort_for_display(seals), 1):
        answer, copy_name = rows[seal.place]
        shows_suggestion = seal.suggestion >= 0 and not sample
        cells = {
            "number": number,
            "path": _escape_path(Path(answer["path"]).absolute()),
            "suggestion": run.class_names[seal.suggestion] if shows_suggestion else "",
            "certificate": mark,
            "seal": seal.encode_token(digests[seal.place]),
            "copy": _escape_path(draft.output_directory / reviews.COPIES / copy_name),
        }
        table_rows.append(cells | {"staged_copy": draft.get_staged_copy(copy_name)})
    return table_rows


def _escape_path(path: Path) -> str:
    """Percent-encode `UNSAFE_IN_CELL`. A row's image is identified by its digest, not by `path`."""
    return UNSAFE_IN_CELL.sub(lambda match: quote(match[0]), str(path))
