"""review.html: the pictures for whoever fills in the sheet in a spreadsheet."""

import base64
from pathlib import Path
from typing import Any

from tfgalve.atomic import replacing
from tfgalve.data.images.files import thumbnail
from tfgalve.data.sources.special_answers import get_special_answers
from tfgalve.png import as_png
from tfgalve.progress import image_bar
from tfgalve.templating import render

THUMBNAIL_SIDE = 160
# Where the template leaves room for each row's. Escaped text can't contain it.
PICTURE = "<img>"


def write_page(path: Path, rows: list[dict[str, Any]], class_names: list[str]) -> None:
    """One file with nothing to fetch, written a picture at a time."""
    named = [row | {"file": Path(row["path"]).name} for row in rows]
    special_answers = get_special_answers(class_names)
    html = render("review", rows=named, class_names=class_names, special_answers=special_answers)
    start, *pieces = html.split(PICTURE)
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(start)
        for row, piece in zip(image_bar("Drawing", len(rows), rows), pieces, strict=True):
            if (pixels := thumbnail(row["staged_copy"], THUMBNAIL_SIDE)) is not None:
                png = base64.b64encode(as_png(pixels)).decode()
                file.write(f'<img src="data:image/png;base64,{png}" alt="Image {row["number"]}">')
            file.write(piece)
