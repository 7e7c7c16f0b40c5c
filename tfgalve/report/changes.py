"""How some data differs from that of the run which `fit` starts from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfgalve.data.splits import Splits
from tfgalve.run.folder import Run

WORDS = {
    "kept": "images keep their splits",
    "related": "new ones follow their relatives",
    "unrelated": "are new, and unrelated to those",
    "withdrawn": "held-out images are set aside, since they now have relatives in another split",
    "absent": "that it trained on are not given, and may be forgotten",
    "labels_kept": "certify and test images keep their earlier labels, as a fair test needs",
}


@dataclass(frozen=True)
class Changes:
    """`images` counts each kind that `WORDS` describes."""

    run: str
    images: dict[str, int]
    new_classes: list[str]
    try_number: int

    @classmethod
    def of(cls, splits: Splits, class_names: list[str], earlier: Run) -> Self:
        found, history, prints = splits.earlier, earlier.history, splits.clues.fingerprints
        assert found is not None
        same = found.was_used & (history.sides[found.rows] == found.sides)
        masks = {
            "kept": same & (splits.names != "unused"),
            "related": ~found.is_old & (found.sides != ""),
            "unrelated": found.sides == "",
            "withdrawn": found.was_used & ~same,
            "absent": ~np.isin(history.fingerprints_of("train"), prints),
            "labels_kept": splits.relabelled & np.isin(splits.names, ("certify", "test")),
        }
        counts = {kind: int(mask.sum()) for kind, mask in masks.items()}
        new_classes = class_names[len(earlier.class_names) :]
        return cls(str(earlier.folder), counts, new_classes, earlier.tries.next_number)

    def lines(self) -> list[str]:
        return [
            f"From {self.run}, with its settings unless others are given:",
            *(f"  {count:>7,}  {WORDS[kind]}" for kind, count in self.images.items() if count),
            *[f"New classes: {', '.join(self.new_classes)}."] * bool(self.new_classes),
            f"The certificate will be try {self.try_number} on these images.",
        ]
