"""tries.json: the certification attempts that share one delta. An attempt's number is its position.

An attempt is recorded in its own run and in that run's ancestors, and every run counts the attempts
that its ancestors hold. So parents, children and siblings count each other.
"""

import errno
import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from tfgalve.atomic import as_json, write_text
from tfgalve.errors import BadInput
from tfgalve.run.migrations import migrate_attempts
from tfgalve.run.schema import describe_error, validate_attempts
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence

# Under the keys of `schema.StoredAttempt`.
type Attempt = dict[str, Any]

LOCK_FILE = ".tries-lock"
READ_ONLY_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AttemptFile:
    """One run's tries.json. `owner` holds the fields that mark an attempt as that run's."""

    path: Path
    owner: dict[str, str] = field(default_factory=dict)

    def read_attempts(self) -> list[Attempt]:
        """A run without the file has had the attempt of its `fit`."""
        try:
            saved = json.loads(self.path.read_bytes())
            validate_attempts(saved)
            return migrate_attempts(saved, self.owner)
        except FileNotFoundError:
            return [self.owner]
        except ValueError as error:
            raise BadInput(
                f"{self.path} can't be read ({describe_error(error)}). Restore it, or fit again."
            ) from error

    def add_attempts(self, attempts: Iterable[Attempt]) -> None:
        """Append those that the file lacks. The caller holds the lock."""
        saved = self.read_attempts()
        if (merged := _merge_attempts(saved, attempts)) != saved:
            write_text(self.path, as_json(merged))

    def acquire_lock(self) -> filelock.AcquireReturnProxy:
        return filelock.FileLock(self.path.with_name(LOCK_FILE)).acquire()

    def check_writable(self) -> None:
        """Rewrite the file with its own attempts, which raises `OSError` if that is impossible."""
        with self.acquire_lock():
            write_text(self.path, as_json(self.read_attempts()))


@dataclass(frozen=True)
class Tries:
    """The attempts that count for the run of `file`. Every call reads the files again."""

    file: AttemptFile
    ancestor_files: Sequence[AttemptFile] = ()

    def list_attempts(self) -> list[Attempt]:
        shared = (attempt for file in self.ancestor_files for attempt in file.read_attempts())
        return _merge_attempts(self.file.read_attempts(), shared)

    @property
    def next_number(self) -> int:
        return len(self.list_attempts()) + 1

    def number(self, budget: Budget, held_out: HeldOutEvidence) -> int:
        """A repeated attempt has the same result, so it keeps its number."""
        attempt = self.file.owner | describe_attempt(budget, held_out)
        return _find_number(attempt, self.list_attempts())

    def record_attempt(self, terms: Attempt) -> int:
        """Record an attempt and return its number. Call it before the result is known.

        A read-only ancestor is only read. No run can start from it, nor can it be certified again.
        """
        attempt = self.file.owner | terms
        with ExitStack() as locks:
            writable_files = self._lock_files(locks)
            attempts = _merge_attempts(self.list_attempts(), [attempt])
            # The run's own file comes first, so that a retry after a failure keeps its number.
            for file in sorted(writable_files, key=lambda file: file is not self.file):
                file.add_attempts(attempts)
        return _find_number(attempt, attempts)

    def _lock_files(self, locks: ExitStack) -> list[AttemptFile]:
        """Lock the writable files in the order of their paths, which rules out a deadlock."""
        locked_files = []
        for file in sorted((self.file, *self.ancestor_files), key=lambda x: x.path.resolve()):
            try:
                locks.enter_context(file.acquire_lock())
                locked_files.append(file)
            except OSError as error:
                if file is self.file or error.errno not in READ_ONLY_ERRNOS:
                    raise
                log.warning("%s is read-only, so this try is not added to it.", file.path)
        return locked_files


def describe_attempt(budget: Budget, held_out: HeldOutEvidence) -> Attempt:
    """Return the terms that, on one run, determine the result of an attempt."""
    certify = held_out.certify
    arrays = (certify.labels, certify.groups, certify.signals["margin"])
    # Before format 4 correlated images had another test, which must not pass for the same attempt.
    units, structure = certify.units(1), {}
    if not units.all_alone:
        structure = {"blocks": 0 if units.blocks is None else int(units.blocks.max()) + 1}
    return structure | {
        "max_error": budget.max_error,
        "confidence_level": budget.confidence_level,
        "per_class": budget.per_class,
        "max_missed": [[[*labels], rate] for labels, rate in budget.max_missed],
        "scores": [*held_out.options.scores],
        "images": certify.images,
        "digest": hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest(),
    }


def _merge_attempts(attempts: list[Attempt], additions: Iterable[Attempt]) -> list[Attempt]:
    merged = [*attempts]
    for attempt in additions:
        if attempt not in merged:
            merged.append(attempt)
    return merged


def _find_number(attempt: Attempt, attempts: list[Attempt]) -> int:
    """Before format 4, a child with its parent's weights could list the same terms twice."""
    numbers = [number for number, each in enumerate(attempts, 1) if each == attempt]
    return max(numbers, default=len(attempts) + 1)
