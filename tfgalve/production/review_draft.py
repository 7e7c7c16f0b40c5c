"""A review directory under construction: locked, staged, and published only when complete.

Files are staged inside the output directory and moved up one level. review.csv moves last, and no
command opens a directory without it. The directory itself is never renamed: it holds the open lock
file, which Windows would not allow, and it may be a mount point or the working directory.
"""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from tfgalve.data.sources.reviews import ABOUT, COPIES, SHEET, copy_name, get_safe_suffix
from tfgalve.errors import BadInput

LOCK_FILE = ".review-lock"
STAGING_DIRECTORY = ".unfinished-review"
PAGE = "review.html"
# In the order of publication.
OUTPUTS = (COPIES, ABOUT, PAGE, SHEET)
CHUNK_BYTES = 2**20


class ReviewDraft:
    """The staged files of `output_directory`. Get one from `open_review_draft`."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self.staging_directory = output_directory / STAGING_DIRECTORY
        self._snapshot_ids = count()
        self._reference_counts: Counter[str] = Counter()

    def take_snapshot(self, path: Path) -> Path:
        """Copy `path` to a staged file, whose bytes a camera cannot replace.

        An unreadable `path` gives an empty snapshot, which the model calls invalid. A write error,
        such as a full disk, is raised.
        """
        snapshot = self.staging_directory / f"{next(self._snapshot_ids)}{get_safe_suffix(path)}"
        with snapshot.open("wb") as file:
            for chunk in _read_chunks(path):
                if chunk is None:
                    file.truncate(0)
                else:
                    file.write(chunk)
        return snapshot

    def keep_snapshot(self, snapshot: Path) -> str:
        """Move `snapshot` to images/ and return its name there. Equal files are stored once."""
        name = copy_name(snapshot)
        snapshot.replace(self.get_staged_copy(name))
        self._reference_counts[name] += 1
        return name

    def release_copy(self, name: str) -> None:
        """Undo one `keep_snapshot` that returned `name`."""
        self._reference_counts[name] -= 1
        if not self._reference_counts[name]:
            del self._reference_counts[name]
            self.get_staged_copy(name).unlink()

    def get_staged_copy(self, name: str) -> Path:
        return self.staging_directory / COPIES / name

    def publish_outputs(self) -> None:
        for name in OUTPUTS:
            (self.staging_directory / name).rename(self.output_directory / name)


@contextmanager
def open_review_draft(output_directory: Path) -> Iterator[ReviewDraft]:
    """Lock `output_directory`, which must be new, empty, or left by an interrupted command.

    Whatever is unpublished on exit is deleted.
    """
    _check_output_directory(output_directory)  # Before a lock file is added.
    with _lock_directory(output_directory):
        _check_output_directory(output_directory)
        draft = ReviewDraft(output_directory.absolute())
        shutil.rmtree(draft.staging_directory, ignore_errors=True)  # Left by a killed command.
        try:
            (draft.staging_directory / COPIES).mkdir(parents=True)
            yield draft
        finally:
            shutil.rmtree(draft.staging_directory, ignore_errors=True)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. If it is new and stays empty, it is removed on exit."""
    is_new, lock_file = not directory.exists(), directory / LOCK_FILE
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout as error:
        raise BadInput(
            f"Another command is writing {directory}. Choose a new directory."
        ) from error
    try:
        with lock:
            try:
                yield
            finally:
                # Only while it is held, or it could be another command's. Windows refuses.
                with suppress(OSError):
                    lock_file.unlink()
    finally:
        if is_new:
            with suppress(OSError):  # It is not empty.
                directory.rmdir()


def _check_output_directory(directory: Path) -> None:
    if not directory.exists():
        return
    leftovers = (LOCK_FILE, STAGING_DIRECTORY)
    if directory.is_dir() and all(path.name in leftovers for path in directory.iterdir()):
        return
    raise BadInput(
        f"{directory} is not empty, and tfgalve never overwrites. Choose a new directory."
    )


def _read_chunks(path: Path) -> Iterator[bytes | None]:
    """Yield the contents of `path`, and then None if a read error cut them short."""
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except OSError:
        yield None
