"""Change a run's files and publish its export, together or not at all.

Everything is first written beside the run. The one step that commits is the export's move to where
the server looks. From then on the new files count, even if the process dies before they have moved.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from tfgalve.errors import BadInput


class Transaction:
    """Write the new files into `files`, and publish the export as the only version in `exports`."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.folder = run / ".pending"
        self.files, self.exports = self.folder / "files", self.folder / "exports"
        self._complete = self.folder / "complete"

    def current(self, name: str) -> Path:
        """Where to read one of the run's files."""
        pending = self.files / name
        return pending if pending.exists() and self._is_committed else self.run / name

    @contextmanager
    def open(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self.run / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise BadInput(f"{self.run} is being certified. Wait until that has ended.") from error
        with lock:
            self._settle()
            try:
                self.files.mkdir(parents=True)
                yield
            finally:
                self._settle()

    def commit(self, version: Path) -> None:
        """`version` is the folder that the export is to become."""
        (export,) = self.exports.iterdir()
        version.parent.mkdir(exist_ok=True)
        self._complete.touch()
        export.rename(version)
        self._settle()

    @property
    def _is_committed(self) -> bool:
        return self._complete.exists() and not any(self.exports.glob("*"))

    def _settle(self) -> None:
        """Finish what was committed, and discard what was not."""
        if self._is_committed:
            for path in sorted(self.files.iterdir()):
                path.replace(self.run / path.name)
        self._complete.unlink(missing_ok=True)  # First, or a half-discarded change looks committed.
        if self.folder.exists():
            shutil.rmtree(self.folder)
