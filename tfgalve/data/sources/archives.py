"""DATA as a .zip or .tar, unpacked into a temporary folder."""

import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from tfgalve.errors import BadInput

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
GB = 10**9
# An archive may unpack to so many times its own size, but always to 1 GB and never to over 50.
MOST_GROWTH, ALWAYS_ALLOWED, MOST_UNPACKED = 100, GB, 50 * GB
# What even an empty file takes on a disk.
BLOCK_BYTES = 4096
UTF8_FLAG = 0x800
DAMAGED = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, UnicodeError),
)

type Member = tuple[str, int, IO[bytes]]


def unpacked(archive: Path, encoding: str | None) -> Path:
    """The archive as a folder. Paths under it read ARCHIVE/MEMBER, and open the unpacked files.

    Those are deleted once no such path is left.
    """
    folder = tempfile.TemporaryDirectory(prefix="tfgalve-")
    try:
        _unpack(archive, Path(folder.name), encoding)
    except BaseException:
        folder.cleanup()
        raise

    class InArchive(type(archive)):  # type: ignore[misc]
        def __fspath__(self) -> str:
            name = str(self)
            inside = f"{name}{os.sep}".startswith(f"{archive}{os.sep}")
            return folder.name + name.removeprefix(str(archive)) if inside else name

    return InArchive(archive)


def _unpack(archive: Path, folder: Path, encoding: str | None) -> None:
    """Only plain files are written, so no link can lead a later member out of the folder."""
    limit = min(max(MOST_GROWTH * archive.stat().st_size, ALWAYS_ALLOWED), MOST_UNPACKED)
    is_zip, total = archive.suffix.lower() == ".zip", 0
    try:
        for name, size, contents in _zipped(archive, encoding) if is_zip else _tarred(archive):
            place = PureWindowsPath(name)  # It takes both kinds of slash.
            if place.anchor or ".." in place.parts:
                raise _outside(archive, name)
            if (total := total + max(size, BLOCK_BYTES)) > limit:
                raise BadInput(
                    f"{archive} unpacks to more than its limit of {limit / GB:.3g} GB. "
                    "If you trust it, unpack it yourself, and pass the folder."
                )
            path = folder.joinpath(*place.parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            with contents, path.open("xb") as file:
                shutil.copyfileobj(contents, file)
    except DAMAGED as error:
        raise BadInput(
            f"{archive} can't be unpacked into {folder.parent} ({error}). "
            "Fetch it again, or unpack it yourself and pass the folder."
        ) from error


def _zipped(archive: Path, encoding: str | None) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as bundle:
        for member in bundle.infolist():
            name = member.filename
            if not member.flag_bits & UTF8_FLAG:  # Python then takes the name's bytes for cp437.
                name = _decoded(name.encode("cp437"), archive, encoding)
            if not name.endswith(("/", "\\")):
                yield name, member.file_size, bundle.open(member)


def _decoded(name: bytes, archive: Path, encoding: str | None) -> str:
    try:
        return name.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        raise BadInput(
            f"The names in {archive}, such as {name!r}, are not in {encoding or 'UTF-8'}. Name "
            "their encoding, such as --encoding cp850, cp866, gbk or cp932."
        ) from error


def _tarred(archive: Path) -> Iterator[Member]:
    """A link to another member becomes a copy of it."""
    with tarfile.open(archive) as bundle:
        for member in bundle:
            try:
                contents = bundle.extractfile(member)
            except KeyError as error:
                raise _outside(archive, member.name) from error
            if contents:
                size = member.size if member.isfile() else contents.seek(0, os.SEEK_END)
                contents.seek(0)
                yield member.name, size, contents
            elif not member.isdir():
                raise BadInput(f"{member.name!r} in {archive} is no file. Pack it without that.")


def _outside(archive: Path, name: str) -> BadInput:
    return BadInput(
        f"{name!r} in {archive} points outside the archive's folder. Pack it again with relative "
        "paths, and without such links."
    )
