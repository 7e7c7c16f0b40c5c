"""Find the images in a folder, and keep count of everything else."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfgalve.errors import BadInput

SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif", ".jp2", ".j2k", ".jpx", ".dcm"),
}
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")
DICOM_MARK, DICOM_MARK_AT = b"DICM", 128
HEAD_BYTES = DICOM_MARK_AT + len(DICOM_MARK)
IMAGE_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II[*+]\0|MM\0[*+]|P[1-6]\s+[#\d]"
    rb"|\0\0\0\x0cjP  |\xff\x4f\xff\x51|....(ftypavi[fs]|%b)|.{%d}%b"
    % (b"|".join(HEIC_BRANDS), DICOM_MARK_AT, DICOM_MARK),
    re.DOTALL,
)
# "~$" starts the lock file of an open workbook.
HIDDEN_STARTS = (".", "__MACOSX", "~$")
# A class directory such as ".22" or ".5 mm" is not hidden.
DECIMAL_NAME = re.compile(r"\.\d{1,3}(?!\d)( |[a-z]{0,3}$)")

# Why files are passed over. Each reads on from a count.
HIDDEN = "hidden files and folders"
NOT_IMAGES = "files that aren't images"
CLOSED = "folders that can't be opened, or that link back to their own parent"

type Skipped = dict[str, list[Path]]

log = logging.getLogger(__name__)


def image_files(folder: Path, skipped: Skipped, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """The images in a folder and below it, in order of name. The rest is added to `skipped`."""
    above = (*above, os.path.realpath(folder))
    # Unlike paths, these entries know whether they are folders without asking the disk.
    for name, is_folder in sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder)):
        path = folder / name
        if name.startswith(HIDDEN_STARTS) and not (is_folder and DECIMAL_NAME.match(name)):
            reason = HIDDEN
        elif not is_folder:
            if _is_image(path):
                yield path
                continue
            reason = NOT_IMAGES
        elif os.access(path, os.R_OK | os.X_OK) and os.path.realpath(path) not in above:
            yield from image_files(path, skipped, above)
            continue
        else:
            reason = CLOSED
        skipped.setdefault(reason, []).append(path)


def _is_image(path: Path) -> bool:
    """By its extension, or else by its first bytes, which a pipe might never give."""
    return path.suffix.lower() in SUFFIXES or bool(path.is_file() and IMAGE_START.match(head(path)))


def head(path: Path) -> bytes:
    """Enough of a file to tell its format; nothing if it can't be read."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b""


def named_files(path: str | os.PathLike) -> Iterator[Path]:
    """The file itself, or a folder's images."""
    path = existing(path)
    if not path.is_dir():
        yield path
        return
    skipped: Skipped = {}
    images = image_files(path, skipped)
    if (first := next(images, None)) is None:
        raise BadInput(f"{path} holds no images. Pass image files, or folders of them.")
    yield first
    yield from images
    log_skipped(skipped)


def existing(path: str | os.PathLike) -> Path:
    if not (found := Path(path).expanduser()).exists():
        raise BadInput(f"{path} does not exist. Pass image files, or folders of them.")
    return found


def log_skipped(skipped: Skipped | dict[str, list[str]]) -> None:
    for reason, files in skipped.items():
        if files:
            log.warning("Passed over %s %s, such as %s.", f"{len(files):,}", reason, files[0])
