"""Bayesian layers, and the classifiers made of them."""

from tfgalve.classifiers.architectures import build_classifier, build_critic_like
from tfgalve.classifiers.classifier import Classifier
from tfgalve.classifiers.flipout import FlipoutConv2D, FlipoutDense
from tfgalve.classifiers.muon import Muon
from tfgalve.classifiers.opinion import form_opinion

__all__ = [
    "Classifier",
    "FlipoutConv2D",
    "FlipoutDense",
    "Muon",
    "build_classifier",
    "build_critic_like",
    "form_opinion",
]
