"""What was understood of some data, as `inspect` and `fit` show it."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfgalve.atomic import replacing
from tfgalve.data.labelled import Dataset, LabelMerge
from tfgalve.data.relatives.linking import count_of, first_with, sizes_of
from tfgalve.data.relatives.search import Finding
from tfgalve.data.sources.folders import SPLITS_HEADER
from tfgalve.data.sources.sheets import write_sheet
from tfgalve.data.splits import SPLITS, Splits
from tfgalve.report.changes import Changes
from tfgalve.run.folder import Run
from tfgalve.text import percent

SHOWN_CLASSES, SHOWN_FILES, SHOWN_VALUES = 30, 3, 8


@dataclass(frozen=True)
class Inspection:
    """Printing it gives what the command prints. `result["classes"]` is `result.classes`.

    classes: each one's labelled images, before copies are set aside.
    merged_labels: each label that is read as a spelling of another class name.
    shape: what the images are brought to.
    bit_depth: how many bits of a 16-bit image are in use; 8 if there is none.
    skipped, unreadable: the files and rows that are no labelled image, by the reason.
    relatives: the evidence for them; `groups` and `largest_group` are the outcome.
    strata: a few large sets, such as sites. The certificate covers these values only.
    conflicts: copies of one picture under two labels.
    splits, split_groups: the images and the groups in each.
    tightest_budget: what these labels could prove of a model that is never wrong.
    problem: why `fit` would refuse the budget, or None.
    corrected: how many labels of train and tune images a review has changed.
    changes: from the run that is started from, if any.
    """

    classes: dict[str, int]
    merged_labels: list[LabelMerge]
    shape: list[int]
    bit_depth: int
    skipped: dict[str, list[str]]
    unreadable: list[str]
    relatives: list[Finding]
    groups: int
    largest_group: int
    strata: dict[str, list[str]]
    conflicts: list[str]
    splits: dict[str, int]
    split_groups: dict[str, int]
    tightest_budget: float
    problem: str | None
    corrected: int
    changes: Changes | None

    @classmethod
    def of(cls, dataset: Dataset, splits: Splits, earlier: Run | None = None) -> Self:
        names, images, relatives = dataset.class_names, splits.images, splits.relatives
        labels = np.concatenate([part.labels for part in dataset.parts.values()])
        conflicts = [
            " and ".join(f"{images.origins[row]} ({names[images.labels[row]]})" for row in pair)
            for pair in relatives.conflicts(images.labels)
        ]
        return cls(
            classes=dict(
                zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True)
            ),
            merged_labels=dataset.merged_labels,
            shape=list(images.shape),
            bit_depth=dataset.bit_depth,
            skipped=dataset.skipped,
            unreadable=dataset.unreadable,
            relatives=relatives.findings,
            groups=count_of(relatives.group),
            largest_group=int(sizes_of(relatives.group).max()),
            strata=relatives.strata,
            conflicts=conflicts,
            splits={name: int(np.sum(splits.names == name)) for name in SPLITS},
            split_groups={name: count_of(relatives.group[splits.names == name]) for name in SPLITS},
            tightest_budget=_rounded_up(splits.tightest_budget),
            problem=splits.shortfall,
            corrected=int(np.sum(splits.relabelled & np.isin(splits.names, ("train", "tune")))),
            changes=Changes.of(splits, names, earlier) if earlier else None,
        )

    def __getitem__(self, field: str) -> Any:
        return self.as_json()[field]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        changes = self.changes.lines() if self.changes else []
        sections = (self._classes(), self._skipped(), self._relatives(), changes, self._splits())
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _classes(self) -> list[str]:
        size, more = "×".join(map(str, self.shape)), len(self.classes) - SHOWN_CLASSES
        size += f" from {self.bit_depth} bits" * (self.bit_depth > 8)
        images, fewest = sum(self.classes.values()), min(self.classes.values())
        return [
            f"{images:,} labelled images in {len(self.classes):,} classes, read at {size}:",
            *(f"  {count:>7,}  {name}" for name, count in [*self.classes.items()][:SHOWN_CLASSES]),
            *[f"  and {more:,} more. The smallest class has {fewest:,}."] * (more > 0),
            *["Merged labels (--label-spellings distinct keeps them apart):"]
            * bool(self.merged_labels),
            *(f"  {merge}" for merge in self.merged_labels),
        ]

    def _skipped(self) -> list[str]:
        kinds = self.skipped | {"unreadable files": self.unreadable}
        lines = [f"  {len(x):>7,}  {why}, such as {x[0]}" for why, x in kinds.items() if x]
        return ["Skipped:", *lines] if lines else []

    def _relatives(self) -> list[str]:
        lines = ["Relatives: none found."]
        if self.relatives:
            lines = [
                f"Relatives: {self.groups:,} groups, of up to {self.largest_group:,} images. Each "
                "stays in one split, and is one unit of the test.",
                *(f"  {finding}" for finding in self.relatives),
            ]
        lines += [
            f"The certificate will cover {describe_strata({k: v})}." for k, v in self.strata.items()
        ]
        if self.conflicts:
            lines.append(f"Copies with different labels: {len(self.conflicts):,}, such as")
            lines += [f"  {pair}" for pair in self.conflicts[:SHOWN_FILES]]
        return lines

    def _splits(self) -> list[str]:
        notes = {
            name: f", in {count:,} groups"
            for name, count in self.split_groups.items()
            if count < self.splits[name]
        }
        notes["unused"] = ": exact repeats, and relatives of another split's images"
        tightest = percent(self.tightest_budget)
        return [
            "Splits:",
            *(f"  {n:>7,}  {name}{notes.get(name, '')}" for name, n in self.splits.items() if n),
            *[f"Labels that reviews have corrected: {self.corrected:,}."] * bool(self.corrected),
            f"The tightest budget these labels can prove is {tightest}, if no answer is wrong.",
        ]


def describe_strata(strata: dict[str, list[str]]) -> str:
    def listed(values: list[str]) -> str:
        more = len(values) - SHOWN_VALUES
        return ", ".join(values[:SHOWN_VALUES]) + f" and {more:,} more" * (more > 0)

    return "; ".join(f"only these values of {name}: {listed(x)}" for name, x in strata.items())


def write_splits(path: Path, splits: Splits, class_names: list[str]) -> None:
    images = splits.images
    groups = np.unique_inverse(first_with(splits.relatives.group)).inverse_indices + 1
    names = (class_names[label] for label in images.labels)
    cells = zip(
        map(str, images.origins), names, splits.names.tolist(), groups.tolist(), strict=True
    )
    rows = (dict(zip(SPLITS_HEADER, row, strict=True)) for row in cells)
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_sheet(file, SPLITS_HEADER, rows)


def _rounded_up(budget: float) -> float:
    """To two digits, such that `fit` takes it."""
    digits = 1 - math.floor(math.log10(budget))
    return min(math.ceil(budget * 10**digits) / 10**digits, 1.0)
