"""Sources of labelled images, image decoding, and the four splits."""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample") / "fashion.npz"
