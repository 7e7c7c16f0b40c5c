"""Locate the runs that a run descends from through `fit --from`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfgalve.errors import BadInput
from tfgalve.run.migrations import list_ancestors
from tfgalve.run.record import RunRecord
from tfgalve.run.schema import ATTEMPTS_FILE, RECORD_FILE, StoredAncestor
from tfgalve.run.tries import AttemptFile


def describe_ancestor(ancestor: Path, record: RunRecord, descendant: Path) -> StoredAncestor:
    """Return the entry of `RunRecord.ancestors` for the run in the directory `ancestor`.

    The relative path holds when both runs are moved, and the absolute one when `descendant` is.
    """
    paths = [str(ancestor.resolve())]
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        paths.insert(0, os.path.relpath(ancestor.resolve(), descendant.resolve()))
    return StoredAncestor(paths=paths, weights_digests=[record.weights_digest])


def find_ancestors(directory: Path, record: RunRecord) -> dict[Path, RunRecord]:
    """Return the ancestors that still exist, by their resolved directories."""
    found = {directory.resolve(): record}
    pending = [*found]
    while pending:
        descendant = pending.pop()
        for path, ancestor in _open_recorded_ancestors(descendant, found[descendant]):
            if path not in found:
                found[path] = ancestor
                pending.append(path)
    del found[directory.resolve()]
    return found


def _open_recorded_ancestors(
    directory: Path, record: RunRecord
) -> Iterator[tuple[Path, RunRecord]]:
    """Yield, for each entry, the first of its paths that holds a run with the recorded weights."""
    for entry in list_ancestors(record, AttemptFile(directory / ATTEMPTS_FILE).read_attempts):
        for path in entry["paths"]:
            candidate = (directory / path).resolve()
            with suppress(BadInput):
                ancestor = RunRecord.read(candidate / RECORD_FILE)
                if candidate != directory and ancestor.weights_digest in entry["weights_digests"]:
                    yield candidate, ancestor
                    break
