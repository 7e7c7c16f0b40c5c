"""What both reproductions start from, and how they write their results."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from tfgalve.atomic import as_json, refuse_to_overwrite, write_text
from tfgalve.data.labelled import Labelled
from tfgalve.data.sources.reading import read_dataset
from tfgalve.data.splits import Splits, split
from tfgalve.stages.context import StageContext
from tfgalve.stages.recipes import Recipe, recipe_for
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Pixels
from tfgalve.training.checkpoints import LOGS
from tfgalve.training.cluster import this_machine
from tfgalve.training.loop import Trainer
from tfgalve.training.time_budget import TimeBudget


@dataclass(frozen=True)
class Experiment:
    splits: Splits
    class_names: list[str]
    settings: Settings
    out: Path

    @classmethod
    def start(cls, data: Any, out: Path, settings: Settings) -> Self:
        """The splits are those that `fit` makes."""
        refuse_to_overwrite(out)
        dataset = read_dataset(data)
        splits = split(dataset, settings.budget(dataset.class_names), settings.seed)
        out.mkdir(parents=True, exist_ok=True)
        return cls(splits, dataset.class_names, settings, out)

    @property
    def test(self) -> Labelled:
        return self.splits.test or self.splits.certify

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.settings)

    def context(
        self, name: str, architecture: str = "bnn", recipe: Recipe | None = None, **changes: Any
    ) -> StageContext:
        """`name` is its folder of TensorBoard logs, and `changes` are to the settings."""
        settings, recipe = replace(self.settings, **changes), recipe or self.recipe
        time_budget = TimeBudget(None, settings.steps, 0, {})
        trainer = Trainer(time_budget, settings.seed, this_machine(), self.out / LOGS / name)
        train, tune = self.splits.train, self.splits.tune
        space = Pixels.of(tune, recipe, architecture, minutes=None)
        return StageContext(train, tune, len(self.class_names), space, settings, recipe, trainer)

    def write(self, name: str, results: dict[str, Any], sections: Iterable[str]) -> dict[str, Any]:
        """Save NAME.json and NAME.md, and return what the first holds."""
        heading = (
            f"# {name.upper()}, reproduced\n\n{self.recipe.title} sizes and schedules, seed "
            f"{self.settings.seed}: trained on {len(self.splits.train):,} images, and measured on "
            f"{len(self.test):,} others."
        )
        results = {"settings": asdict(self.settings), "splits": self.splits.sizes, **results}
        write_text(self.out / f"{name}.json", as_json(results))
        write_text(self.out / f"{name}.md", "\n\n".join([heading, *sections]) + "\n")
        return results


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Markdown, with numbers to two places."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    cells = ([f"{x:.2f}" if isinstance(x, float) else str(x) for x in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
