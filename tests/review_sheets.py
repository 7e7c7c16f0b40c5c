"""Read a review sheet, and fill it in as a reviewer would."""

import csv


def rows_in(folder):
    with (folder / "review.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def filled(path, rows, name_of, encoding="utf-8", delimiter=",", title=""):
    with path.open("w", encoding=encoding, newline="") as file:
        file.write(title)
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(row | {"true_class": name_of(row)} for row in rows)
    return path
