"""GWIN (Cosentino and Zhu, 2019): transform a doubtful image, then classify it again."""

from tfgalve.gwin.generator import build_generator
from tfgalve.gwin.relabeller import Relabeller
from tfgalve.gwin.wgwin import WGWINGP, confident_rows

__all__ = ["WGWINGP", "Relabeller", "build_generator", "confident_rows"]
