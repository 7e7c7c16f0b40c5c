"""DATA, and the options that say how to read it."""

from argparse import Namespace
from typing import Any

from tfgalve.cli.arguments import Add, given
from tfgalve.data.sources.options import LABEL_SPELLINGS, DataOptions

DATA = (
    "a folder or archive of class folders, or of images and their sheet; "
    "a sheet (.csv, .xlsx); an .npz; IDX files; or tfds:NAME"
)


def add_data(add: Add, name: str = "data", **overrides: Any) -> None:
    add(name, **{"metavar": "DATA", "help": DATA} | overrides)
    add("--path-column", metavar="COLUMN", help="the sheet's column that names the images (found)")
    add("--label-column", metavar="COLUMN", help="the sheet's column of labels (found)")
    add("--label-spellings", choices=LABEL_SPELLINGS, help="for labels such as Co and CO (asked)")
    add("--class-depth", type=int, metavar="N", help="level of the class directories (found)")
    add("--encoding", metavar="NAME", help="of a sheet that isn't UTF-8, such as cp1251 or gbk")
    add("--group", metavar="COLUMN|none", help="the column that names each image's group (found)")
    add("--group-pattern", metavar="REGEX", help="what names the group in an image's path (found)")


def data_options(args: Namespace) -> DataOptions:
    return DataOptions(**given(args, DataOptions))
