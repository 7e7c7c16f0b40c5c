"""Why an image is invalid, in the words of an answer's `reason`."""

MOST_PIXELS = 120_000_000

EMPTY = "empty or unreadable file"
UNKNOWN_FORMAT = "unknown format: save one picture as PNG or JPEG"
TOO_LARGE = f"over {MOST_PIXELS // 10**6} megapixels"
DAMAGED = "damaged image"
NEEDS_HEIC = "HEIC: save as PNG or JPEG, or pip install 'tfgalve[heic]'"
NEEDS_DICOM = "DICOM: save as PNG, or pip install 'tfgalve[dicom]'"
OTHER_DEPTH = "16-bit values outside the range that the model was trained on"


class Unreadable(ValueError):
    """Its text is one of the reasons above."""


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise Unreadable(TOO_LARGE)
