"""What a user can say about DATA, in every command that reads it."""

from dataclasses import dataclass, fields
from typing import Any, Self

from tfgalve.errors import BadInput

LABEL_SPELLINGS = ("distinct", "merge")


@dataclass(frozen=True)
class DataOptions:
    """Each settles something that tfgalve otherwise finds by itself.

    group: the sheet's column that names each image's group, or "none".
    group_pattern: a regular expression that finds the group in an image's path.
    groups: one id for each image, in the order of the data.
    path_column, label_column: the sheet's columns; for 0/1 columns, all of them, with commas.
    encoding: of the sheet, and of the names in a .zip.
    label_spellings: "distinct" reads every spelling as its own class; "merge" reads ambiguous
        spellings, such as Co and CO, as one. Sibling directories are never merged.
    class_depth: the directories this many levels below DATA are the classes, whatever their names.
    """

    group: str | None = None
    group_pattern: str | None = None
    groups: Any = None
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    label_spellings: str | None = None
    class_depth: int | None = None

    def __post_init__(self) -> None:
        if self.label_spellings not in (None, *LABEL_SPELLINGS):
            raise BadInput(
                f"label_spellings={self.label_spellings!r} is not one of {list(LABEL_SPELLINGS)}."
            )
        if self.class_depth is not None:
            if not isinstance(self.class_depth, int) or self.class_depth < 1:
                raise BadInput(
                    f"--class-depth must be a positive integer, but is {self.class_depth!r}. "
                    "For DATA/CLASS/IMAGE it is 1."
                )
            if self.label_column:
                raise BadInput("--class-depth and --label-column both select the labels. Pass one.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise BadInput(
                f"There is no encoding {self.encoding!r}. Try cp1251, cp1252, gbk or cp932."
            ) from error

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> Self:
        """Remove these options from a call's keywords."""
        names = (field.name for field in fields(cls))
        return cls(**{name: keywords.pop(name) for name in names if name in keywords})
