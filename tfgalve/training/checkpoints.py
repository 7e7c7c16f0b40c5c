"""What lets the same command go on after an interruption."""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import keras
import numpy as np
import tensorflow as tf

from tfgalve.atomic import as_json, refuse_to_overwrite, replacing, write_text
from tfgalve.errors import BadInput, NotCertified

FOLDER = "unfinished-fit"
LOGS = "logs"

log = logging.getLogger(__name__)


class Diverged(BadInput):
    """A loss or a weight is no longer a finite number."""


class Position(NamedTuple):
    """How far a stage has come."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0


def save_stage(path: Path, variables: Sequence[keras.Variable], position: Position) -> None:
    with replacing(path) as draft:
        np.savez(draft, *(variable.numpy() for variable in variables), position=position)


def restore_stage(path: Path, variables: Sequence[keras.Variable]) -> Position:
    if not path.exists():
        return Position()
    with np.load(path) as saved:
        for number, variable in enumerate(variables):
            variable.assign(saved[f"arr_{number}"])
        step, progress, seconds = saved["position"].tolist()
    return Position(int(step), progress, seconds)


def refuse_unless_resumable(out: Path) -> None:
    if not (out / FOLDER).is_dir():
        refuse_to_overwrite(out)


@contextmanager
def unfinished_run(out: Path, identity: dict[str, Any]) -> Iterator[Path]:
    """Hold `out` for one `fit`, and give its folder of checkpoints, which goes when it has ended.

    `identity` is all that must be the same for a run to be resumed. One that has diverged
    would only do so again, so any command may start afresh in its place.
    """
    folder = out / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise BadInput(
            f"Another fit is running in {out}. Wait, or choose another --out."
        ) from error
    with lock:
        if (folder / "diverged").exists():
            _start_afresh(folder)
        elif not (folder / "identity.json").exists() and any(p != folder for p in out.iterdir()):
            _discard(folder)  # Another fit has begun and ended here while the data was read.
            refuse_to_overwrite(out)
        _check_identity(folder / "identity.json", json.loads(as_json(identity)))
        (folder / "diverged").unlink(missing_ok=True)
        try:
            yield folder
        except Diverged as error:
            (folder / "diverged").touch()
            raise Diverged(
                f"{error} Run the command again with another --seed. Until then, {out / LOGS} "
                "keeps the losses, for TensorBoard."
            ) from None
        except NotCertified:
            _discard(folder)
            raise
        except tf.errors.ResourceExhaustedError as error:  # TensorFlow's word for a full disk.
            raise OSError(error.message) from error
        _discard(folder)


def _check_identity(path: Path, identity: dict[str, Any]) -> None:
    if not path.exists():
        write_text(path, as_json(identity))
        return
    before, out = json.loads(path.read_bytes()), path.parents[1]
    if changed := [name for name, value in identity.items() if before.get(name) != value]:
        raise BadInput(
            f"{out} holds an unfinished run that differs in: {', '.join(changed)}. "
            "Repeat its command to resume it, or choose another --out."
        )
    log.info("Resuming the run in %s.", out)


def _start_afresh(folder: Path) -> None:
    shutil.rmtree(folder.with_name(LOGS), ignore_errors=True)
    for path in folder.iterdir():
        if path.name not in ("lock", "diverged"):
            path.unlink()


def _discard(folder: Path) -> None:
    """Renamed first, so that no interruption leaves half of the checkpoints to resume from."""
    shutil.rmtree(folder.rename(folder.with_name(f".spent-{FOLDER}")))
