import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from pictures import noise

from tfgalve import BadInput
from tfgalve.data.batches import Epochs, longest_shift
from tfgalve.data.labelled import Dataset, Labelled
from tfgalve.data.split_sizes import SplitSizes
from tfgalve.data.splits import plan_splits, split
from tfgalve.selection.binomial import Budget, MissLimit


def labelled(images, seed=0, groups=None):
    rows = np.arange(images)
    columns = {} if groups is None else {"patient": np.array(groups, str)}
    return Labelled(noise(images, 12, 12, 1, seed=seed), rows, rows % 2, rows, columns=columns)


def splits_of(max_error=0.05, seed=0, **parts):
    return split(Dataset(parts, ["a", "b"], []), Budget(max_error), seed)


def test_repeats_stay_in_one_split_and_are_trained_on_once():
    train, test = labelled(1000), labelled(100, seed=1)
    splits = splits_of(train=Labelled.joined([train, train, test]), test=test)
    parts = [splits.train, *splits.held_out.values()]
    for one, other in itertools.combinations(parts, 2):
        assert not set(one.fingerprints) & set(other.fingerprints)
    assert sum(len(set(part.fingerprints)) for part in parts) == 1100
    assert [len(part) / len(set(part.fingerprints)) for part in parts] == [1, 1, 2, 1]


@pytest.mark.parametrize("seed", range(2))
def test_a_recurring_frame_is_as_frequent_in_the_certify_split_as_in_the_data(seed):
    images = labelled(571)[np.append(np.arange(571), np.zeros(29, int))]
    splits = splits_of(train=images, seed=seed)
    is_frame = splits.images.fingerprints == images.fingerprints[0]
    assert set(splits.names[is_frame]) == {"certify", "unused"}
    assert np.mean(is_frame[splits.names == "certify"]) == pytest.approx(0.05, abs=0.004)
    later = plan_splits(
        Dataset({"train": images}, ["a", "b"], []), Budget(0.05), 9, history=splits.history
    )
    assert later.names.tolist() == splits.names.tolist()


def test_a_recurring_frame_keeps_the_share_of_each_of_its_labels():
    images = labelled(600)[np.append(np.arange(600), np.zeros(79, int))]
    splits = splits_of(train=replace(images, labels=np.append(images.labels[:639], [1] * 40)))
    labels = splits.certify.labels[splits.certify.rows == 0]
    assert np.sum(labels == 0) == np.sum(labels == 1) > 10


def test_a_recurring_frame_that_is_most_of_its_class_is_split_like_any_group():
    images = labelled(600)[np.append(np.arange(600), np.zeros(99, int))]
    images = replace(images, labels=np.where(images.rows < 10, 1, 0))
    assert "train" in {splits_of(train=images, seed=seed).names[0] for seed in range(6)}


def test_a_group_stays_in_one_split_and_every_image_is_used():
    splits = splits_of(train=labelled(2000, groups=np.arange(2000) % 400))
    groups = [splits.train.groups, splits.tune.groups, splits.certify.groups]
    assert sum(len(set(each)) for each in groups) == 400
    assert [len(each) / len(set(each)) for each in groups] == [5, 5, 5]


@pytest.mark.slow
def test_groups_go_to_splits_whatever_their_size():
    ids = np.repeat(np.arange(400), np.where(np.arange(400) < 100, 9, 1))
    images = labelled(len(ids), groups=ids)
    certified = [splits_of(train=images, seed=seed).certify for seed in range(5)]
    large = np.concatenate([np.unique(ids[each.rows]) < 100 for each in certified])
    assert large.mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_every_class_reaches_train(seed):
    images = labelled(600, groups=np.arange(600) // 2)
    images = replace(images, labels=np.minimum(np.arange(600) // 2, 20))
    dataset = Dataset({"train": images}, [*map(str, range(21))], [])
    assert len(set(split(dataset, Budget(0.1), seed).train.labels)) == 21


def test_copies_with_different_labels_are_reported():
    images = labelled(400)
    images.store[7] = images.store[4]
    assert splits_of(train=images).relatives.conflicts(images.labels).tolist() == [[4, 7]]


def test_a_val_split_certifies_if_it_is_large_enough():
    val = labelled(200, seed=1)
    certify = splits_of(train=labelled(1000), val=val).certify
    assert set(certify.fingerprints) == set(val.fingerprints)
    assert sum(splits_of(0.01, train=labelled(1000), val=val).sizes.values()) == 1200


def test_a_test_split_that_was_drawn_image_by_image_leaves_enough_to_train_on():
    train = labelled(2400, groups=np.arange(2400) % 300)
    splits = splits_of(0.1, train=train, test=labelled(600, 1, np.arange(600) % 300))
    patients = [set(each.columns["patient"]) for each in (splits.train, splits.test)]
    assert not patients[0] & patients[1]
    assert len(splits.train) > 500
    assert len(splits.test) > 60


def test_the_relatives_of_held_out_images_among_reviewed_ones_are_not_trained_on():
    dataset = Dataset({"train": labelled(1500, groups=np.arange(1500) % 500)}, ["a", "b"], [])
    reviewed = labelled(600, seed=1, groups=np.arange(600))
    splits = plan_splits(dataset, Budget(0.05), 0, reviewed=reviewed)
    held_out = {x for part in splits.held_out.values() for x in part.columns["patient"]}
    expected = ["unused" if str(patient) in held_out else "train" for patient in range(600)]
    assert splits.names[1500:].tolist() == expected
    assert 100 < expected.count("unused") < 400


def test_too_few_images_are_refused_with_a_number_that_will_do():
    with pytest.raises(BadInput, match=r"321 unrelated.*at least 676 labelled.*have 675"):
        splits_of(0.01, train=labelled(675))
    assert len(splits_of(0.01, train=labelled(676)).certify) > 321


def sizes_of(images, max_error, classes=5, *, pretrained=True):
    rows, budget = np.arange(images), Budget(max_error).for_try(1)
    return SplitSizes(budget, ["a"] * classes, rows, rows % classes, False, pretrained)


def test_a_tight_budget_certifies_most_labels_but_only_those_that_the_model_can_spare():
    assert sizes_of(1000, 0.01).certify == 700
    assert sizes_of(1000, 0.01, classes=100).certify == 500
    assert sizes_of(1000, 0.01, pretrained=False).certify == 500


def test_a_loose_budget_leaves_most_labels_to_train_on():
    sizes = sizes_of(2400, 0.15)
    assert sizes.tune >= 250
    assert sizes.tune + sizes.certify < 0.3 * 2400


def sizes_in_blocks(image_count, block_count, max_error):
    blocks = np.arange(image_count) * block_count // image_count
    return replace(sizes_of(image_count, max_error), blocks=blocks)


@pytest.mark.parametrize(("block_count", "fraction"), [(20, 0.6), (40, 0.5), (96, 0.25)])
def test_file_sequences_certify_in_24_blocks_or_half_and_at_least_12(block_count, fraction):
    assert sizes_in_blocks(2400, block_count, 0.15).certify == pytest.approx(fraction * 2400, abs=1)


def test_blocks_loosen_the_tightest_budget_to_one_that_passes_the_check():
    tightest = sizes_in_blocks(2400, 20, 0.15).tightest_budget(2400)
    assert tightest > 1.5 * sizes_of(2400, 0.15).tightest_budget(2400)
    assert sizes_in_blocks(1680, 14, tightest).check_block_counts() is None
    assert "lie in only 14 blocks" in sizes_in_blocks(1680, 14, 0.8 * tightest).check_block_counts()


def test_a_guarded_class_in_few_blocks_is_refused_before_training():
    sizes = sizes_in_blocks(1200, 24, 0.15)
    budget = replace(sizes.budget, max_missed=(MissLimit((1,), 0.1),))
    guarded = replace(sizes, budget=budget, class_names=["good", "crack"])
    assert replace(guarded, labels=np.arange(1200) % 2).check_block_counts() is None
    in_two_blocks = replace(guarded, labels=(sizes.blocks < 2).astype(int))
    assert "100 calibration images of crack lie in only 2" in in_two_blocks.check_block_counts()


@pytest.mark.parametrize("pretrained", [True, False])
@pytest.mark.parametrize("max_error", [0.3, 0.05, 0.02, 0.001])
def test_the_fewest_labels_that_are_taken_can_prove_the_budget_and_train(max_error, pretrained):
    refusal = sizes_of(30, max_error, pretrained=pretrained).too_few()
    needed = int(re.search(r"at least ([\d,]+)", refusal)[1].replace(",", ""))
    sizes = sizes_of(needed, max_error, pretrained=pretrained)
    assert sizes_of(needed - 1, max_error, pretrained=pretrained).too_few()
    assert not sizes.too_few()
    assert sizes.answers_needed < sizes.certify <= needed - sizes.tune - 50


def test_only_images_without_a_fixed_framing_are_shifted_far(clothes):
    assert longest_shift(clothes["x_test"].reshape(-1, 28, 28, 1)) == 1
    assert longest_shift(noise(200, 32, 32, 3)) == 4


def test_an_epoch_shows_each_row_once():
    epochs = Epochs(12, 4, seed=0)
    first, second = (np.concatenate([epochs.rows(s + i) for i in range(3)]) for s in (0, 3))
    assert sorted(first) == sorted(second) == list(range(12))
    assert first.tolist() != second.tolist()
