"""Which file a sheet means: people leave out folders and extensions, and change the case."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path

from tfgalve.data.sources.split_names import is_split, split_in
from tfgalve.text import as_typed

# Label Studio stores an uploaded file under its project's number and a random prefix.
UPLOAD_PATH = re.compile(r"/data/upload/\d+/(?P<stored>[0-9a-f]{8}-(?P<original>[^/]+))")


class Finder:
    """Among the images under `root`, which are listed only if a path as written leads nowhere."""

    def __init__(self, root: Path, images: Callable[[], list[Path]]) -> None:
        self.root, self._images = root, cache(images)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        named = defaultdict(list)
        for path in self._images():
            for name in {as_typed(path.name), as_typed(path.stem)}:
                named[name].append(path)
        return named

    def candidates(self, text: str, folder: Path) -> list[Path]:
        """The files that `text` may mean, in a sheet that lies in `folder`."""
        if not text:
            return []
        if os.path.isfile(as_written := written(text, folder)):  # noqa: PTH113 - it never raises.
            return [as_written]
        if upload := UPLOAD_PATH.fullmatch(text):
            stored = self.candidates(upload["stored"], folder)
            return stored or self.candidates(upload["original"], folder)
        *folders, name = re.split(r"[\\/]+", text)
        wanted = [as_typed(part) for part in folders if part.strip(".")]
        found = [x for x in self._by_name.get(as_typed(name), ()) if self._lies_in(x, wanted)]
        found = [x for x in found if name in (x.name, x.stem)] or found
        return [x for x in found if len(found) > 1 and x.is_relative_to(folder)] or found

    def names_file(self, text: str, folder: Path) -> bool:
        return bool(self.candidates(text, folder))

    def split_of(self, path: Path) -> str | None:
        """That of the outermost split folder in which the file lies."""
        return next(
            (split_in(part) for part in self._folders(path) if is_split(part, self._names)), None
        )

    @cached_property
    def _names(self) -> set[str]:
        folders = {path.parent for path in self._images()}
        return {
            part
            for folder in folders
            for part in folder.parts[len(self.root.parts) :]
            if split_in(part)
        }

    def _folders(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) : -1] if path.is_relative_to(self.root) else ()

    def _lies_in(self, path: Path, wanted: list[str]) -> bool:
        """The sheet may give the last folders alone, or more, from another computer."""
        if not wanted:
            return True
        own = [as_typed(part) for part in self._folders(path) or self.root.absolute().parts[-1:]]
        return all(a == b for a, b in zip(own[::-1], wanted[::-1], strict=False))


def written(text: str, folder: Path) -> Path:
    return folder / text.replace("\\", "/")
