import pytest
from pictures import noise, write
from PIL import ExifTags, Image

from tfgalve.data.images.exif import capture_time


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("taken", "fraction", "seconds"),
    [
        ("1970:01:02 00:00:01", "025", 86401.025),
        ("1970:01:02 00:00:01", "  ", 86401),
        ("0000:00:00 00:00:00", "5", None),
    ],
)
def test_capture_time(kind, taken, fraction, seconds, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: taken,
        ExifTags.Base.SubsecTimeOriginal: fraction,
    }
    assert capture_time(write(tmp_path / "photo", noise(8, 8), kind, exif=exif)) == seconds


def test_a_file_without_a_time(tmp_path):
    paths = write(tmp_path / "a.png", noise(8, 8)), tmp_path / "gone.jpg", __file__
    assert [capture_time(path) for path in paths] == [None] * 3
