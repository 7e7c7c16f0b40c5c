"""Unrelated images do not chain into one group, and correlated ones stay in one."""

import numpy as np
import pytest
from pictures import noise
from scipy import ndimage

from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.dendrogram import Dendrogram
from tfgalve.data.relatives.linking import count_of, sizes_of
from tfgalve.data.relatives.search import find_relatives


def find_groups(images, labels=None, **metadata):
    sketches = images.round().clip(0, 255).astype(np.uint8)
    fingerprints = np.unique(sketches, axis=0, return_inverse=True)[1].ravel()
    zeros = np.zeros(len(images), int)
    labels = zeros if labels is None else labels
    return find_relatives(Clues(sketches, fingerprints, labels, zeros, **metadata)).group


def make_textures(count, slice_sigma=0):
    """Return smooth 20x20 images. Neighbors are correlated over `slice_sigma` images."""
    values = np.random.default_rng(0).normal(size=(count, 20, 20))
    values = ndimage.gaussian_filter(values, (slice_sigma, 1.5, 1.5), mode="wrap")
    return 120 + 30 * values / values.std()


@pytest.mark.parametrize("noise_sigma", [0, 15], ids=["by copies", "by file sequence"])
def test_slowly_varying_slices_do_not_chain(noise_sigma):
    slices = np.random.default_rng(1).normal(make_textures(600, slice_sigma=6), noise_sigma)
    groups = find_groups(slices, paths=[f"slice{index}.png" for index in range(600)])
    assert sizes_of(groups).max() <= 60
    assert np.mean(groups[1:] == groups[:-1]) > 0.8


def test_long_videos_of_distinct_scenes_stay_whole():
    frames = np.random.default_rng(1).normal(make_textures(4).repeat(100, 0), 15)
    frames += make_textures(400, slice_sigma=8) / 2 - 60
    groups = find_groups(frames, paths=[f"frame{index}.png" for index in range(400)])
    assert count_of(groups) <= 8
    assert sizes_of(groups).max() == 100


def test_blank_slice_in_every_series_does_not_chain_patients():
    slices = noise(400, 8, 8)
    slices[::5] = 0
    groups = find_groups(slices, columns={"patient": (np.arange(400) // 5).astype(str)})
    assert sizes_of(groups).max() <= 32
    assert np.all(groups.reshape(80, 5) == groups[::5, None])


def test_many_copies_across_stated_groups_still_join_them():
    images = np.tile(noise(100, 8, 8), (4, 1, 1))
    batches = np.random.default_rng(0).integers(25, size=400).astype(str)
    assert count_of(find_groups(images, columns={"group": batches})) == 1


def test_tiny_unrelated_images_stay_apart(clothes):
    images = clothes["x_test"][:100].reshape(-1, 28, 28)[:, ::3, ::3]
    assert count_of(find_groups(images, clothes["y_test"][:100].astype(int))) >= 97


def test_classes_of_parts_under_a_fixed_camera_are_not_copies():
    labels = np.random.default_rng(0).permutation(600) % 6
    images = np.random.default_rng(1).normal(make_textures(6)[labels], 3)
    assert count_of(find_groups(images, labels)) >= 590


def test_dendrogram_lists_nested_clusters():
    pairs, distances = np.array([[0, 3], [1, 4], [3, 4], [0, 1]]), np.array([1.0, 2, 5, 7])
    tree = Dendrogram(5, pairs, distances)
    members = [sorted(tree.get_members(cluster)) for cluster in range(3)]
    assert members == [[0, 3], [1, 4], [0, 1, 3, 4]]
    assert tree.inner_distances.tolist() == [1, 2, 5]
    assert tree.outer_distances.tolist() == [5, 5, np.inf]
    assert tree.compute_sums(np.arange(5)).tolist() == [3, 5, 8]
