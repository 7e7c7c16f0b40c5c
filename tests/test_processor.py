"""The choice of TensorFlow's kernels."""

import sys

import pytest

from tfgalve import processor


@pytest.mark.parametrize(
    ("flags", "only_batches", "given", "expected"),
    [
        ("avx2 avx512f", False, None, "1"),
        ("avx2", False, None, None),
        ("avx2", True, None, "1"),
        ("asimd", True, None, None),
        ("avx2 avx512f", True, "0", "0"),
    ],
)
def test_onednn_meets_lone_images_only_with_avx_512(
    monkeypatch, tmp_path, flags, only_batches, given, expected
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    environment = {processor.ONEDNN: given} if given else {}
    monkeypatch.setattr(processor, "CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(processor.os, "environ", environment)
    processor.choose_kernels(only_batches=only_batches)
    assert environment.get(processor.ONEDNN) == given  # Too late: TensorFlow is imported.
    monkeypatch.delitem(sys.modules, "tensorflow")
    processor.choose_kernels(only_batches=only_batches)
    assert environment.get(processor.ONEDNN) == expected
