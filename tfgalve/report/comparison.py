"""Several runs side by side."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from tfgalve.text import percent

SHARED = {
    "test": "On the same {:,} test images",
    "certify": "On the same {:,} held-out images",
    "data": "On the same {:,} images, which are new to all",
}

type Row = tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    """Printing it gives what the command prints.

    runs: each one's facts and promise, with its counts on its `own` held-out images and on the
        `shared` ones. Without a certificate it gives no answers, and the counts are None.
    shared_split: where those are from: "test", "certify", "data", or None if there are none.
    """

    runs: list[dict[str, Any]]
    shared_split: str | None = None
    shared_images: int = 0

    def __getitem__(self, field: str) -> Any:
        return self.as_json()[field]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"notes": self.notes}

    @property
    def notes(self) -> list[str]:
        """What keeps the figures from being comparable."""
        promises = {_budget(run) for run in self.runs if run["promise"]}
        other_classes = len({frozenset(run["class_names"]) for run in self.runs}) > 1
        notes = {
            "These runs have no held-out images that are known to be the same, so their figures "
            "come from different images and can't rank them. Add --data with labelled images "
            "that are new to all.": not self.shared_split,
            "The shared images also certified, which flatters each run a little.": (
                self.shared_split == "certify"
            ),
            "The promises differ, and a wider one lets a model answer more.": len(promises) > 1,
            "The classes differ. An answer on an image of a class that a run lacks is wrong.": (
                other_classes and self.shared_split == "data"
            ),
            "The classes differ. The shared images are of those that all the runs have.": (
                other_classes and self.shared_split in ("test", "certify")
            ),
        }
        return [note for note, applies in notes.items() if applies]

    def __str__(self) -> str:
        rows = self._facts()
        if self.shared_split:
            rows += [(), (SHARED[self.shared_split].format(self.shared_images) + ":",)]
            rows += self._counts("shared")
        if not self.shared_split or any(run["own"] != run["shared"] for run in self.runs):
            rows += [(), ("Each on its own held-out images, which may differ:",)]
            rows += [self._row("  images", _own_images), *self._counts("own")]
        title, *widths = (max(map(len, x)) for x in zip(*filter(_has_cells, rows), strict=True))
        lines = [
            "  ".join([row[0].ljust(title), *map(str.rjust, row[1:], widths)])
            if _has_cells(row)
            else "".join(row)
            for row in rows
        ]
        return "\n".join([*lines, *[""] * bool(self.notes), *self.notes])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _row(self, title: str, cell: Callable[[dict[str, Any]], str]) -> Row:
        return (title, *map(cell, self.runs))

    def _facts(self) -> list[Row]:
        return [
            self._row("", lambda run: run["run"]),
            self._row("fitted", lambda run: run["fitted"] or "-"),
            self._row("classifier", lambda run: run["classifier"]),
            self._row("classes", lambda run: f"{len(run['class_names']):,}"),
            self._row("images trained on", lambda run: f"{run['train_images']:,}"),
            self._row("seconds of training", lambda run: f"{run['training_seconds']:,.0f}"),
            self._row("certified budget", _budget),
        ]

    def _counts(self, images: str) -> list[Row]:
        def row(title: str, text: Callable[[dict[str, float]], str]) -> Row:
            return self._row(title, lambda run: text(run[images]) if run[images] else "-")

        return [
            row("  answered", lambda seen: f"{seen['coverage']:.1%}"),
            row("  go to a person", lambda seen: f"{1 - seen['coverage']:.1%}"),
            row("  wrong answers", lambda seen: f"{seen['errors']:,} ({seen['error_rate']:.2%})"),
        ]


def _has_cells(row: Row) -> bool:
    return len(row) > 1


def _budget(run: dict[str, Any]) -> str:
    if not run["promise"]:
        return "no certificate"
    terms = [
        f"{percent(run['max_error'])} at {percent(run['confidence_level'])}",
        *["each class"] * run["per_class"],
        *(f"{percent(rate)} of {classes} missed" for classes, rate in run["max_missed"].items()),
    ]
    return ", ".join(terms)


def _own_images(run: dict[str, Any]) -> str:
    return f"{run['own']['images']:,} {run['split']}" if run["own"] else "-"
