"""DATA as arrays in files: .npz and IDX."""

import gzip
import re
import zipfile
from pathlib import Path

import numpy as np

from tfgalve.data.sources.source import Source, labelled_source
from tfgalve.data.sources.split_names import SPLIT_WORDS
from tfgalve.errors import BadInput
from tfgalve.text import as_text

IDX_IMAGES = re.compile(r".*(train|val|test|t10k).*images.*idx\d.ubyte(\.gz)?", re.IGNORECASE)


def read_npz(path: Path) -> Source:
    try:
        with np.load(path) as file:
            arrays = {name.lower(): file[name] for name in file}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise BadInput(
            f"{path} is not an .npz of plain arrays ({error}). Save it again with "
            "numpy.savez(path, x_train=images, y_train=labels), without object arrays."
        ) from error
    found = [name for name in SPLIT_WORDS if f"x_{name}" in arrays or f"y_{name}" in arrays]
    twice = len({SPLIT_WORDS[name] for name in found}) < len(found)
    if not found or twice or any(f"{x}_{name}" not in arrays for name in found for x in "xy"):
        raise BadInput(
            f"{path} holds {sorted(arrays)}, but needs x_train and y_train, and may have x_val "
            "with y_val, x_test with y_test, and class_names."
        )
    parts = {SPLIT_WORDS[name]: (arrays[f"x_{name}"], arrays[f"y_{name}"]) for name in found}
    names = arrays.get("class_names")
    return labelled_source(parts, None if names is None else as_text(names.ravel()).tolist())


def read_idx(files: list[Path]) -> Source | None:
    """The IDX files among these, if there are any."""
    found = {path: match[1] for path in files if (match := IDX_IMAGES.fullmatch(path.name))}
    splits = {SPLIT_WORDS.get(name.lower(), "test"): path for path, name in found.items()}
    return Source({name: _idx_pair(path) for name, path in splits.items()}) if found else None


def _idx_pair(images: Path) -> tuple[np.ndarray, np.ndarray]:
    labels = images.with_name(re.sub(r"images(.*idx)\d", r"labels\g<1>1", images.name))
    return _read_idx(images), _read_idx(labels)


def _read_idx(path: Path) -> np.ndarray:
    try:
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if raw[:3] != b"\0\0\x08":
            raise ValueError("it does not start as an IDX file of bytes does")
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * raw[3]).reshape(shape)
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(f"{path} can't be read ({error}). Fetch the IDX file again.") from error
