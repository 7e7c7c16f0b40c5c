"""GALVE (Gao, Yao and Shao, 2019): how far an image lies within what the classifier knows."""

from tfgalve.galve.reliability import Reliability

__all__ = ["Reliability"]
