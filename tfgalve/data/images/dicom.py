"""A DICOM file's one picture, as a viewer shows it, and the tags in its header."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfgalve.data.images.listing import DICOM_MARK, DICOM_MARK_AT, head
from tfgalve.data.images.problems import UNKNOWN_FORMAT, Unreadable, check_size

AIR_IN_HOUNSFIELD_UNITS = -1024


def open_dicom(path: Path) -> Image.Image:
    """8 bits through the file's window or palette. Without one, the values keep their depth."""
    from pydicom import dcmread, pixels

    # Not the path itself: pydicom would resolve it, and lose where an archive was unpacked.
    scan = dcmread(os.fspath(path), stop_before_pixels=True)
    if "Rows" not in scan or int(scan.get("NumberOfFrames") or 1) > 1:
        raise Unreadable(UNKNOWN_FORMAT)
    check_size(scan.Columns, scan.Rows)
    try:
        values = pixels.pixel_array(dcmread(os.fspath(path)))
    except RuntimeError as error:  # No installed decoder knows its compression.
        raise Unreadable(UNKNOWN_FORMAT) from error
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, scan)
    if values.ndim == 3:
        return Image.fromarray((values >> 8 * (values.itemsize - 1)).astype(np.uint8))

    white = 2**scan.BitsStored - 1
    if scan.get("WindowWidth") is not None and scan.get("WindowCenter") is not None:
        values, white = _windowed(pixels.apply_modality_lut(values, scan), scan), 255
    elif scan.get("Modality") == "CT":
        values = pixels.apply_modality_lut(values, scan) - AIR_IN_HOUNSFIELD_UNITS
    values = np.rint(values.clip(0, None).astype(np.float32)).clip(0, white)
    if scan.PhotometricInterpretation == "MONOCHROME1":  # In which 0 is white.
        values = white - values
    return Image.fromarray(values.astype(np.uint8 if white < 256 else np.uint16))


def read_dicom_tags(path: os.PathLike, keywords: Sequence[str]) -> dict[str, str]:
    """Return the text of each of `keywords`, or {} if `path` is not a readable DICOM file."""
    file = Path(os.fspath(path))
    if head(file)[DICOM_MARK_AT:] != DICOM_MARK:
        return {}
    try:
        from pydicom import dcmread

        header = dcmread(file, stop_before_pixels=True, specific_tags=[*keywords])
        return {keyword: str(header.get(keyword) or "") for keyword in keywords}
    except Exception:  # pydicom's errors share no base class. The image reader reports the file.
        return {}


def _windowed(values: np.ndarray, scan: Any) -> np.ndarray:
    """The first of the file's windows, spread over 0-255 by the standard's linear function."""
    centre, width = (float(np.ravel(x)[0]) for x in (scan.WindowCenter, scan.WindowWidth))
    return ((values - (centre - 0.5)) / max(width - 1, 1) + 0.5) * 255
