"""A model's class order is changed only on overwhelming evidence."""

import numpy as np
import pytest

from tfgalve.stages.class_order import believed_order, listed_classes, order_from


def answers_of(order, images, accuracy, seed=0):
    """Each class is mistaken for its neighbour, as similar classes are."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(order), size=images)
    return labels, order[np.where(rng.random(images) < accuracy, labels, labels ^ 1)]


@pytest.mark.parametrize(
    ("classes", "images", "accuracy"), [(1000, 300, 0.8), (1000, 5000, 0.6), (2, 30, 0.55)]
)
def test_a_right_order_stays(classes, images, accuracy):
    right = np.arange(classes)
    for seed in range(10):
        found = believed_order(*answers_of(right, images, accuracy, seed), right)
        np.testing.assert_array_equal(found, right)


@pytest.mark.parametrize(("classes", "images"), [(2, 60), (10, 300), (100, 2000), (1000, 20_000)])
def test_a_shuffled_order_is_found(classes, images):
    true = np.random.default_rng(3).permutation(classes)
    assert (true != np.arange(classes)).any()
    found = believed_order(*answers_of(true, images, 0.9), np.arange(classes))
    np.testing.assert_array_equal(found, true)


def test_two_exchanged_classes_are_put_right_and_nothing_else_moves():
    true = np.array([4, 1, 2, 3, 0, *range(5, 50)])
    np.testing.assert_array_equal(believed_order(*answers_of(true, 1000, 0.7), np.arange(50)), true)


def test_a_model_that_always_gives_the_rare_class_is_not_turned_round():
    labels = np.repeat([0, 1], [280, 20])
    assert believed_order(labels, np.ones(300, int), np.arange(2)).tolist() == [0, 1]


@pytest.mark.parametrize(
    "text", ["0 Nhện đỏ\n1 2 cats \n2 Dog\n", "\ufeffNhện đỏ\r\n2 cats\r\ndog\r\n\r\n"]
)
def test_labels_files(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    listed = listed_classes(tmp_path / "labels.txt")
    assert order_from(listed, ["2 cats", "dog", "nhện đỏ"]).tolist() == [1, 2, 0]
    assert order_from(listed, ["2 cats", "dog", "bird"]) is None
    assert order_from(listed, ["2 cats", "dog"]) is None


def test_a_name_that_was_cut_short_must_fit_one_class():
    assert order_from(["good", "Scratched on the l..."], ["scratched on the left", "good"])[0] == 1
    assert order_from(["scratched on...", "scratched on..."], ["scratched on top", "x"]) is None
    assert order_from(["scratched on...", "good"], ["scratched on top", "scratched on it"]) is None


def test_lists():
    assert listed_classes('dog, "cat, wild"') == ["dog", "cat, wild"]
    assert listed_classes(np.array([1, 0])) == ["1", "0"]
