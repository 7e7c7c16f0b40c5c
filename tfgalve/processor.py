"""What the CPU can do, and so which kernels TensorFlow had best use. It imports no TensorFlow."""

import os
import sys
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


def cpu_has(flag: str) -> bool:
    return CPU_INFO.exists() and flag in CPU_INFO.read_text().split()


def choose_kernels(*, only_batches: bool = False) -> None:
    """Before TensorFlow is imported, which leaves oneDNN off on AMD's processors.

    It gains there too. But without AVX-512 it convolves a lone image a hundred times as slowly.
    """
    if "tensorflow" not in sys.modules and cpu_has("avx2" if only_batches else "avx512f"):
        os.environ.setdefault(ONEDNN, "1")
