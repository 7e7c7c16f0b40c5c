"""When a photo was taken."""

import os
from datetime import UTC, datetime

from PIL import ExifTags, Image


def capture_time(path: str | os.PathLike) -> float | None:
    """Seconds since 1970 by the camera's own clock, from the file's header; None without one."""
    try:
        with Image.open(os.fspath(path)) as image:
            # A PNG's own `getexif` decodes the whole picture, to look for a block behind it.
            tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        taken = tags[ExifTags.Base.DateTimeOriginal].strip("\0 ")
        seconds = datetime.strptime(taken, "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except Exception:  # Pillow's readers share no base class among their errors.
        return None
    digits = str(tags.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")
    return seconds + (float(f"0.{digits}") if digits.isdecimal() else 0)
