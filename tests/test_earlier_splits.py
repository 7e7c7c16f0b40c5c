"""The splits of a run that starts from another."""

from dataclasses import replace

import numpy as np
import pytest
from pictures import noise

from tfgalve.data.earlier_splits import follow_blocks
from tfgalve.data.history import NO_CLASS, History
from tfgalve.data.labelled import Dataset, Labelled
from tfgalve.data.splits import plan_splits
from tfgalve.selection.binomial import Budget


def labelled(pixels, labels=None, name="train", **columns):
    rows = np.arange(len(pixels))
    origins = np.array([f"{name}[{row}]" for row in rows], object)
    columns = {header: np.array(ids, str) for header, ids in columns.items()}
    return Labelled(pixels, rows, rows % 2 if labels is None else labels, origins, columns=columns)


def plan(train, earlier=None, seed=0, reviewed=None, **parts):
    dataset = Dataset({"train": train, **parts}, ["a", "b", "c"], [])
    history = earlier and History.from_arrays(earlier.history.as_arrays())
    again = {"history": history, "try_number": 2 if earlier else 1}
    return plan_splits(dataset, Budget(0.2), seed, reviewed=reviewed, **again)


OLD, NEW = noise(400, 12, 12, 1), noise(200, 12, 12, 1, seed=1)
BOTH = np.concatenate([OLD, NEW])


@pytest.fixture(scope="module")
def first():
    return plan(labelled(OLD))


def test_old_images_keep_their_splits_in_any_order_and_a_new_class_gets_the_same_shares(first):
    order = np.random.default_rng(0).permutation(600)
    labels = np.append(np.arange(400) % 2, np.full(200, 2))
    names = plan(labelled(BOTH[order], labels[order]), first, seed=5).names[np.argsort(order)]
    assert names[:400].tolist() == first.names.tolist()
    for split in ("train", "tune", "certify"):
        assert np.sum(names[400:] == split) == pytest.approx(
            np.sum(first.names == split) / 2, abs=1
        )


def test_mirror_images_follow_their_originals_whether_those_are_given_or_not(first):
    splits = plan(labelled(np.concatenate([OLD[:200], OLD[:, :, ::-1]])), first)
    assert splits.names.tolist() == [*first.names[:200], *first.names]


def test_what_an_ancestor_learnt_never_certifies(first):
    second = plan(labelled(NEW), first)
    third = plan(labelled(np.concatenate([NEW, OLD[:200], OLD[200:, ::-1]])), second, seed=1)
    assert third.names.tolist() == [*second.names, *first.names]
    learnt = second.history.known_in("train", "tune").fingerprints
    assert set(first.train.fingerprints) <= set(learnt)


def test_a_group_that_now_joins_train_and_certify_does_not_certify(first):
    trained, certified = (np.flatnonzero(first.names == x)[0] for x in ("train", "certify"))
    patients = np.arange(401)
    patients[[trained, certified]] = 400
    splits = plan(labelled(BOTH[:401], patient=patients), first)
    assert splits.names[[trained, certified, 400]].tolist() == ["train", "unused", "train"]
    assert np.sum(splits.names[:400] != first.names) == 1
    # Nor later, when nothing shows the link any more.
    assert plan(labelled(OLD), splits).names[certified] == "unused"


def test_new_images_of_a_patient_follow_the_old_ones_that_are_no_longer_given():
    before = plan(labelled(OLD, patient=np.arange(400) // 2))
    splits = plan(labelled(NEW, patient=np.arange(200)), before)
    assert splits.names.tolist() == before.names[::2].tolist()


def test_a_file_that_has_changed_beyond_recognition_keeps_its_split_by_its_path():
    paths = np.array(
        [f"{n:x}.png" for n in np.random.default_rng(0).permutation(400) * 7919], object
    )
    before = plan(replace(labelled(OLD), origins=paths))
    splits = plan(replace(labelled(NEW), origins=paths[:200]), before, seed=3)
    assert splits.names.tolist() == before.names[:200].tolist()


def test_a_new_test_split_loses_what_was_learnt_and_an_old_one_is_never_trained_on():
    before = plan(labelled(OLD), test=labelled(NEW[:50], name="test"))
    learnt = OLD[before.names[:400] == "train"][:20, ::-1]
    test = labelled(np.concatenate([learnt, NEW[50:100]]), name="test")
    splits = plan(labelled(BOTH[:450]), before, test=test)
    assert splits.names.tolist() == [*before.names, *["unused"] * 20, *["test"] * 50]


def test_only_a_new_class_changes_the_label_of_a_certify_image(first):
    flipped = 1 - np.arange(400) % 2
    flipped[:100] = 2
    labels = plan(labelled(OLD, flipped), first).images.labels
    kept = (first.names == "certify") & (flipped < 2)
    assert labels.tolist() == np.where(kept, 1 - flipped, flipped).tolist()


def test_a_review_corrects_train_and_tune_images_and_no_others(first):
    verdicts = np.where(np.arange(100) < 80, 2, NO_CLASS)
    splits = plan(labelled(OLD), first, reviewed=labelled(OLD[:100], verdicts, "review"))
    certifies = first.names[:100] == "certify"
    assert (
        splits.images.labels[:80].tolist()
        == np.where(certifies[:80], np.arange(80) % 2, 2).tolist()
    )
    assert splits.names[80:100].tolist() == np.where(certifies[80:], "certify", "unused").tolist()
    assert set(splits.names[400:]) == {"unused"}


def test_reviewed_relatives_of_absent_certify_images_are_not_trained_on(first):
    splits = plan(labelled(NEW), first, reviewed=labelled(OLD[:, ::-1], name="review"))
    assert (
        splits.names[200:].tolist() == np.where(first.names == "train", "train", "unused").tolist()
    )


def test_the_rest_of_a_batch_whose_rejects_were_learnt_never_certifies(first):
    second = plan(labelled(OLD), first, reviewed=labelled(NEW[:40], name="review"))
    assert "certify" not in plan(labelled(BOTH), second).names[400:]
    assert "certify" not in plan(labelled(BOTH), plan(labelled(BOTH[:440]), second)).names[400:]
    assert "certify" in plan(labelled(BOTH), first).names[400:]


def test_too_few_certify_images_for_a_later_try_are_refused_before_training(first):
    few = np.concatenate([OLD[first.names != "certify"], OLD[first.names == "certify"][:20]])
    assert "Only 20 unrelated images would certify" in plan(labelled(few), first).shortfall


def test_new_images_go_where_most_of_their_block_is():
    names = np.array(["certify", "certify", "train", "train", "train"])
    free = np.array([0, 0, 0, 1, 1], bool)
    moved = follow_blocks(names, np.array([0, 0, 0, 0, 1]), settled=~free, free=free)
    assert (names[3:].tolist(), moved[3:].tolist()) == (["certify", "train"], [True, False])
