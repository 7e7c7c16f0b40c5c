import io

import numpy as np
import pytest
from pictures import encoded, noise
from PIL import Image, ImageEnhance, ImageFilter
from scipy import ndimage

import tfgalve
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.copies import Copies
from tfgalve.data.relatives.known import Known
from tfgalve.data.relatives.outlines import compute_phase_descriptors
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.relatives.sketches import sketch_of
from tfgalve.data.sources.reading import read_dataset
from tfgalve.data.splits import split
from tfgalve.selection.binomial import Budget


def moved(images, rng):
    """Each shifted by up to 2 pixels, and rescaled by up to 8%."""
    zooms, shifts = rng.uniform(0.92, 1.08, len(images)), rng.uniform(-2, 2, (len(images), 2))
    return np.stack(
        [
            ndimage.affine_transform(image, [zoom] * 2, 13.5 * (1 - zoom) + shift, order=1)
            for image, zoom, shift in zip(images.reshape(-1, 28, 28), zooms, shifts, strict=True)
        ]
    )


def pictures_in(images):
    sketches, rows = sketch_of(images.reshape(*images.shape[:3], -1)), np.arange(len(images))
    return Copies(sketches, rows, 0 * rows).pictures()


def test_resaved_and_resized_copies_are_found(clothes):
    images = clothes["x_train"][:2000].reshape(-1, 28, 28)
    larger = (
        Image.fromarray(image).resize((50, 50), Image.Resampling.BICUBIC) for image in images[:200]
    )
    again = [
        Image.open(io.BytesIO(encoded(x, "JPEG"))).resize((28, 28), Image.Resampling.LANCZOS)
        for x in larger
    ]
    found = pictures_in(np.concatenate([images, np.stack(again)]))
    assert np.mean(found[:200] == found[2000:]) > 0.95
    assert len(set(found)) > 1985


@pytest.mark.parametrize(("pictures", "copies"), [(200, 3), (20, 30)])
def test_mirrored_turned_cropped_and_re_exposed_copies_are_found(clothes, pictures, copies):
    rng = np.random.default_rng(0)

    def changed(image):
        image = Image.fromarray(image.squeeze()).transpose(rng.integers(7))
        image = image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR)
        image = image.resize((28, 28), box=(*rng.uniform(0, 2, 2), *rng.uniform(26, 28, 2)))
        return (np.asarray(image) * rng.uniform(0.6, 1)).astype(np.uint8)

    originals = clothes["x_train"][:pictures].repeat(copies, 0)
    found = pictures_in(np.stack([*map(changed, originals)])).reshape(pictures, copies)
    assert np.mean(found == found[:, :1]) >= 0.97
    assert len(np.unique(found)) >= 0.85 * pictures


def test_parts_under_a_fixed_camera_are_not_copies():
    part = ndimage.gaussian_filter(noise(32, 32).astype(float), 2)
    part = (part - part.min()) / np.ptp(part) * 220
    images = (part + noise(1000, 32, 32, seed=1) / 60).astype(np.uint8)
    assert len(set(pictures_in(images))) == 1000


def add_noise(images, sigma):
    return np.random.default_rng(0).normal(images, sigma).round().clip(0, 255).astype(np.uint8)


def sharpen_image(image):
    return np.asarray(Image.fromarray(image).filter(ImageFilter.UnsharpMask(1, 300, 0)))


def enlarge_and_save(image):
    enlarged = Image.fromarray(image).resize((112, 112), Image.Resampling.BILINEAR)
    saved = Image.open(io.BytesIO(encoded(enlarged, "JPEG")))
    return np.asarray(saved.resize((28, 28), Image.Resampling.BILINEAR))


def find_known_images(known_images, new_images):
    """Return which of `new_images` a parent run that was trained on `known_images` recognizes."""
    known = Known(known_images, np.arange(len(known_images)))
    zeros = np.zeros(len(new_images), int)
    clues = Clues(new_images, len(known_images) + np.arange(len(new_images)), zeros, zeros)
    return known.related(clues, find_relatives(clues))


@pytest.mark.parametrize(
    "change",
    [sharpen_image, enlarge_and_save, lambda image: add_noise(image, 8)],
    ids=["sharpened", "enlarged", "noisy"],
)
def test_parent_run_recognizes_filtered_copies(clothes, change):
    images = clothes["x_train"][:400].reshape(-1, 28, 28)
    is_known = find_known_images(images[:300], np.stack([*map(change, images[200:])]))
    assert is_known[:100].mean() >= 0.97
    assert is_known[100:].mean() <= 0.03


def test_sharpened_copies_of_faint_structure_in_a_shared_outline_are_found():
    rng, inside = np.random.default_rng(0), np.hypot(*np.mgrid[-56:56, -56:56]) < 54
    structure = ndimage.gaussian_filter(rng.normal(0, 40, (100, 112, 112)), (0, 2, 2))
    plain = inside * rng.normal(80 + structure, 2)
    sharpened = plain + 4 * (plain - ndimage.gaussian_filter(plain, (0, 4, 4)))
    set_ids = pictures_in(np.concatenate([plain, sharpened]).clip(0, 255).astype(np.uint8))
    assert np.mean(set_ids[:100] == set_ids[100:]) >= 0.97
    assert len(set(set_ids)) >= 97


def test_phase_descriptors_ignore_sharpening():
    rng, inside = np.random.default_rng(0), np.hypot(*np.mgrid[-32:32, -32:32]) < 30
    plain = inside * (80 + ndimage.gaussian_filter(rng.normal(0, 30, (100, 64, 64)), (0, 1, 1)))
    sharpened = (plain + 4 * (plain - ndimage.gaussian_filter(plain, (0, 2, 2)))).clip(0, 255)
    descriptors = compute_phase_descriptors(np.concatenate([plain, sharpened]).astype(np.uint8))
    similarities = descriptors[:100] @ descriptors.T - np.eye(100, 200)
    assert np.mean(similarities.argmax(1) == np.arange(100, 200)) >= 0.97


def test_many_noisy_copies_of_one_image_are_one_set(clothes):
    images = clothes["x_train"][:1501].reshape(-1, 28, 28)
    copies = add_noise(images[1500:].repeat(76, 0), 3)
    mixed = np.concatenate([copies[:75], images[:1500]])
    set_ids = pictures_in(mixed)
    assert np.flatnonzero(set_ids == set_ids[0]).tolist() == [*range(75)]
    assert find_known_images(mixed, copies[75:]).all()


def test_copies_with_several_changes_leak_at_most_three_percent(clothes):
    rng = np.random.default_rng(0)

    def change_image(pixels):
        image = Image.fromarray(pixels.squeeze()).transpose(rng.integers(7))
        image = image.rotate(rng.uniform(-20, 20) * rng.integers(2), Image.Resampling.BILINEAR)
        side = 28 * rng.uniform(0.78, 1)
        corner = rng.uniform(0, 28 - side, 2)
        image = image.resize((28, 28), box=(*corner, *(corner + side)))
        image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 1.3))
        return np.asarray(Image.open(io.BytesIO(encoded(image, "JPEG"))))

    copies = np.stack([*map(change_image, clothes["x_train"][:200].repeat(3, 0))])
    set_ids = pictures_in(copies).reshape(200, 3)
    assert np.mean([1 - 0.5 ** (len(set(row)) - 1) for row in set_ids]) <= 0.03
    assert len(np.unique(set_ids)) >= 190


@pytest.mark.slow
def test_twenty_copies_of_each_picture_earn_no_false_certificate(clothes, tmp_path, no_export):
    rng = np.random.default_rng(0)
    images, labels = (np.repeat(clothes[name][:600], 20, axis=0) for name in ("x_train", "y_train"))
    options = {"max_error": 0.15, "steps": 400, "gate": False, "relabel": False}
    model = tfgalve.fit((moved(images, rng), labels), tmp_path, **options)
    assert model.certificate.groups < 400
    answers = model.predict(moved(clothes["x_test"], rng))
    assert np.mean((answers.label != clothes["y_test"])[answers.label >= 0]) <= 0.15
    # With leaked copies it would answer every image, which this budget does not allow.
    assert np.mean(answers.suggestion != clothes["y_test"]) > 0.15


@pytest.mark.slow
def test_missed_copies_of_held_out_pictures_are_not_trained_on(clothes):
    images, labels = (
        np.repeat(clothes[name][-300:], 12, axis=0) for name in ("x_train", "y_train")
    )
    splits = split(read_dataset((moved(images, np.random.default_rng(1)), labels)), Budget(0.1), 0)
    assert np.isin(splits.certify.rows // 12, splits.train.rows // 12).mean() < 0.08
