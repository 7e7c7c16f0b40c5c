import io
import sys

import numpy as np
import pytest
from pictures import claiming, encoded, noise, tiff, write
from PIL import Image, ImageOps

from tfgalve.data.images import files, pillow
from tfgalve.data.images import problems as why
from tfgalve.data.images.depth import settle_bit_depth
from tfgalve.data.images.loading import load_images, resize_pixels
from tfgalve.png import as_png

SHAPE = (16, 24, 3)


def load(tmp_path, *contents, shape=SHAPE, bit_depth=16):
    paths = [tmp_path / str(number) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return load_images([paths], shape, bit_depth)


def smooth(height, width):
    return Image.fromarray(noise(3, 4, 3)).resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM", "WEBP", "JPEG2000"])
def test_lossless_formats_give_the_same_pixels(kind, tmp_path):
    pixels, problems = load(tmp_path, encoded(noise(*SHAPE), kind, lossless=True))
    assert problems.tolist() == [""]
    np.testing.assert_array_equal(pixels[0], noise(*SHAPE))


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("CMYK", False)])
def test_kinds_of_jpeg(mode, progressive, tmp_path):
    image = smooth(16, 24)
    content = encoded(
        image.convert(mode), "JPEG", quality=98, subsampling=0, progressive=progressive
    )
    assert np.abs(load(tmp_path, content)[0][0] - np.asarray(image, int)).mean() < 3


@pytest.mark.parametrize("mode", ["1", "P"])
def test_a_scan_of_one_bit_a_pixel_is_opaque(mode, tmp_path):
    scan = Image.fromarray(noise(16, 24) > 127).convert("L").quantize(2).convert(mode)
    np.testing.assert_array_equal(load(tmp_path, encoded(scan))[0][0], scan.convert("RGB"))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bit_grey_is_not_turned_white(kind, tmp_path):
    grey = noise(16, 24)
    pixels, _ = load(tmp_path, encoded(grey.astype(np.uint16) * 257, kind), shape=(16, 24, 1))
    np.testing.assert_array_equal(pixels[0, ..., 0], grey)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_photo_is_read_as_pillow_shows_it(kind, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(smooth(40, 60), kind, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    expected = resize_pixels(upright[None], SHAPE).astype(int)
    assert np.abs(load(tmp_path, content)[0] - expected).max() <= 2


@pytest.mark.parametrize("side", [50, 100, 200, 900])
def test_a_large_jpeg_decoded_at_reduced_scale_is_the_same_picture(side, tmp_path):
    image = smooth(side, 3 * side // 2)
    expected = resize_pixels(np.asarray(image)[None], SHAPE).astype(int)
    assert np.abs(load(tmp_path, encoded(image, "JPEG", quality=95))[0] - expected).mean() < 1.5


def test_a_png_of_the_right_size_is_still_turned_and_put_on_white(tmp_path):
    image, exif = noise(*SHAPE), Image.Exif()
    exif[0x0112] = 3
    clear = tuple(image[0, 0].tolist())
    (turned, keyed), _ = load(
        tmp_path, encoded(image, exif=exif), encoded(image, transparency=clear)
    )
    np.testing.assert_array_equal(turned, image[::-1, ::-1])
    assert keyed[0, 0].tolist() == [255] * 3


def test_a_file_and_its_array_are_resized_alike(tmp_path):
    photo = noise(90, 70, 3)
    pixels, _ = load_images([[write(tmp_path / "photo.png", photo)]], (16, 16, 1))
    np.testing.assert_array_equal(pixels, resize_pixels(photo[None], (16, 16, 1)))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_costs_only_its_own_row(tmp_path):
    good, jpeg = encoded(noise(*SHAPE)), encoded(noise(200, 200, 3), "JPEG")
    bad = {
        b"": why.EMPTY,
        b"some text": why.UNKNOWN_FORMAT,
        good[:200]: why.DAMAGED,
        good[:10]: why.DAMAGED,
        jpeg[: len(jpeg) // 2]: why.DAMAGED,
        encoded(noise(99, 99), "GIF")[:900]: why.DAMAGED,
        encoded(noise(99, 99), "AVIF")[:900]: why.DAMAGED,
        encoded(noise(9, 9).astype("f4"), "TIFF"): why.UNKNOWN_FORMAT,
        tiff(noise(1, 1, 3), size=(11_000, 11_000)): why.TOO_LARGE,
        tiff(noise(1, 1, 3), size=(40_000, 40_000)): why.TOO_LARGE,
        claiming(good, 6_000, 6_000): why.DAMAGED,
        claiming(good, 40_000, 40_000): why.TOO_LARGE,
    }
    pixels, problems = load(tmp_path, *bad, good)
    assert problems.tolist() == [*bad.values(), ""]
    np.testing.assert_array_equal(pixels[-1], noise(*SHAPE))
    assert load(tmp_path, *bad)[1].tolist() == list(bad.values())


def test_pngsuite_reads_as_a_viewer_shows_it(public_data):
    # Pillow mishandles transparency at 16 bits and at 4, so it is no reference for those.
    odd = {"tbbn0g04", "tbbn2c16", "tbgn2c16", "tbwn0g16"}
    paths = sorted((public_data / "formats/pngsuite").glob("*.png"))
    pixels, problems = load_images([paths], (32, 32, 3))
    assert set(problems) == {""}
    for path, found in zip(paths, pixels, strict=True):
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if path.stem not in odd:
            expected = resize_pixels(np.asarray(image.convert("RGBA"))[None], (32, 32, 3))
            assert np.abs(found - expected[0].astype(int)).max() <= 1, path.name


def test_all_eight_orientations_of_a_camera_file_show_one_scene(public_data):
    pixels, _ = load_images([sorted((public_data / "formats/exif").glob("*.jpg"))], (32, 48, 3))
    assert len(pixels) == 8
    assert np.abs(pixels - pixels[0].astype(int)).mean(axis=(1, 2, 3)).max() < 3


def test_avif(tmp_path):
    image = smooth(16, 24)
    pixels, _ = load(tmp_path, encoded(image, "AVIF", quality=100, subsampling="4:4:4"))
    assert np.abs(pixels[0] - np.asarray(image, int)).mean() < 2


def test_heic(tmp_path):
    image, buffer = smooth(16, 24), io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(image).save(buffer, quality=-1, chroma=444)
    assert np.abs(load(tmp_path, buffer.getvalue())[0][0] - np.asarray(image, int)).mean() < 2


@pytest.mark.parametrize(
    ("kind", "tags", "expected"),
    [
        ("MONOCHROME2", {}, [0, 64, 128, 255]),
        ("MONOCHROME1", {}, [255, 191, 127, 0]),
        (
            "MONOCHROME2",
            {
                "WindowCenter": [24, 0],
                "WindowWidth": [2048, 9],
                "RescaleIntercept": -1000,
                "RescaleSlope": 1,
            },
            [0, 128, 255, 255],
        ),
    ],
)
def test_dicom(kind, tags, expected, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    scan, buffer = pydicom.Dataset(), io.BytesIO()
    scan.set_pixel_data(np.array([[0, 1024, 2048, 4095]], np.uint16), kind, 12)
    scan.update(tags | {"SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage})
    scan.save_as(buffer, enforce_file_format=True)
    pixels, _ = load(tmp_path, buffer.getvalue(), shape=(1, 4, 1), bit_depth=12)
    assert pixels.ravel().tolist() == expected


def test_a_format_that_needs_an_extra_names_it(tmp_path, monkeypatch):
    for library in ("pillow_heif", "pydicom"):
        monkeypatch.setitem(sys.modules, library, None)
    _, (heic, dicom) = load(tmp_path, b"\0\0\0\x18ftypheic" + bytes(99), bytes(128) + b"DICM..")
    assert ("tfgalve[heic]" in heic, "tfgalve[dicom]" in dicom) == (True, True)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
def test_the_bits_in_use_are_settled_for_all_images_at_once(bit_depth, tmp_path):
    colour, grey = noise(*SHAPE), noise(16, 24, 1) // 64
    deep, dark = (x.astype(np.uint16) << bit_depth - 8 for x in (colour, grey))
    contents = encoded(dark), encoded(dark, "TIFF"), tiff(deep), as_png(deep), encoded(colour)
    pixels, problems = load(tmp_path, *contents, bit_depth=bit_depth)
    assert set(problems) == {""}
    np.testing.assert_array_equal(pixels, [grey.repeat(3, 2)] * 2 + [colour] * 3)
    np.testing.assert_array_equal(load_images([[dark, deep]], SHAPE, bit_depth)[0], pixels[1:3])
    for brightest in (tmp_path / "2", tmp_path / "3", deep):
        assert settle_bit_depth([[tmp_path / "0", tmp_path / "4"], [brightest]]) == bit_depth


@pytest.mark.parametrize(
    ("bit_depth", "peak", "seen"), [(12, 4096, None), (8, 4095, None), (8, 65535, 255)]
)
def test_an_image_of_another_depth_is_never_turned_black_or_white(bit_depth, peak, seen, tmp_path):
    image = np.full((16, 24), peak, np.uint16)
    for pixels, problems in (
        load(tmp_path, encoded(image), bit_depth=bit_depth),
        load_images([image[None]], SHAPE, bit_depth),
    ):
        assert (problems[0] or pixels.min()) == (seen or why.OTHER_DEPTH)


def test_a_large_image_is_put_on_white_in_strips_after_the_small_ones(tmp_path):
    large = np.zeros((5600, 5600), np.uint8)
    large[2800:] = 100
    pixels, problems = load(
        tmp_path, encoded(large, transparency=0, compress_level=1), encoded(noise(9, 9))
    )
    assert problems.tolist() == ["", ""]
    assert (pixels[0, 0, 0, 0], pixels[0, -1, 0, 0]) == (255, 100)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_shrinking_in_strips_is_shrinking_whole(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(pillow, "STRIP_PIXELS", 200)
    image, exif = Image.fromarray(noise(50, 31, 4)).convert(mode), Image.Exif()
    exif[0x0112] = 6
    whole = image.convert("RGB" if mode == "RGB" else "RGBA").reduce(3)
    found = pillow.read_pixels(write(tmp_path / "a.png", image, exif=exif), most=200)
    np.testing.assert_array_equal(found, np.rot90(whole, -1))


def test_a_file_of_many_bytes_is_shrunk_before_the_graph_copies_it(tmp_path, monkeypatch):
    path = write(tmp_path / "large.png", np.asarray(smooth(400, 600)))
    whole, _ = load_images([[path]], SHAPE)
    monkeypatch.setattr(files, "LARGEST_FILE", 1000)
    monkeypatch.setattr(files, "MOST_CONVERTED_PIXELS", 200 * 300)
    assert Image.open(io.BytesIO(files.read_encoded(path))).size == (300, 200)
    assert np.abs(load_images([[path]], SHAPE)[0] - whole.astype(int)).max() <= 1
