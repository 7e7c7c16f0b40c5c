"""Estimate from classifier outputs which labels are wrong, and which images are of no class."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from tfgalve.classifiers.pretrained import as_features
from tfgalve.data.labelled import Labelled
from tfgalve.stages.photos.closeness import fit_closeness
from tfgalve.stages.photos.ridge import fit_head

# Checking a label is cheap, so an image is reported from one chance in ten of an issue.
MIN_ISSUE_PROBABILITY = 0.1
# Where classes are well separated, a lower logit scale explains wrong labels as well as noise does.
# The lower bound keeps them listed there, up to a true rate of about 15%.
NOISE_RATE_BOUNDS = (0.02, 0.4)
INITIAL_NOISE_RATE = 0.05
LOGIT_SCALE_BOUNDS = (0.1, 5.0)
# In standard deviations of the log Mahalanobis distance.
MIN_OUTLIER_SCORE = 3.0


class LabelScores(NamedTuple):
    """The estimates for N images.

    class_probabilities: `[N, classes]`, of the true class, given the image alone.
    mislabel_probabilities: `[N]`, that the image is of another class than its label.
    outlier_probabilities: `[N]`, that the image is of no class.
    """

    class_probabilities: np.ndarray
    mislabel_probabilities: np.ndarray
    outlier_probabilities: np.ndarray

    def rank_issues(self) -> np.ndarray:
        """Return the indices of the images to check, in descending probability of an issue."""
        probabilities = np.maximum(self.mislabel_probabilities, self.outlier_probabilities)
        order = np.argsort(-probabilities, kind="stable")
        return order[probabilities[order] >= MIN_ISSUE_PROBABILITY]

    def estimate_found_count(self) -> float:
        """Return the expected number of wrong labels among `rank_issues()`."""
        return float(self.mislabel_probabilities[self.rank_issues()].sum())


def score_logits(logits: np.ndarray, labels: np.ndarray) -> LabelScores:
    """Score `labels` under symmetric label noise. `logits` is `[N, classes]`.

    A label is taken to be the true class, or with a fixed rate any other class. That rate and the
    scale of the logits are fitted by maximum likelihood, and Bayes' rule gives the rest.
    """
    logits = logits.astype(float)

    def compute_joint_probabilities(parameters: np.ndarray) -> np.ndarray:
        """Return `[2, N]`: the probability of each label and its being right, and being wrong."""
        scale, noise_rate = parameters
        of_label = special.softmax(scale * logits, axis=1)[np.arange(len(labels)), labels]
        of_other_class = (1 - of_label) / (logits.shape[1] - 1)
        return np.stack([(1 - noise_rate) * of_label, noise_rate * of_other_class])

    def compute_loss(parameters: np.ndarray) -> float:
        return -np.log(compute_joint_probabilities(parameters).sum(0)).sum()

    bounds = LOGIT_SCALE_BOUNDS, NOISE_RATE_BOUNDS
    parameters = optimize.minimize(compute_loss, (1.0, INITIAL_NOISE_RATE), bounds=bounds).x
    right, wrong = compute_joint_probabilities(parameters)
    class_probabilities = special.softmax(parameters[0] * logits, axis=1)
    return LabelScores(class_probabilities, wrong / (right + wrong), np.zeros(len(labels)))


def score_features(features: Labelled, class_count: int, embedding_width: int = 0) -> LabelScores:
    """Score each label by models fitted without the image's group.

    Args:
        features: a feature vector for each image, in random order.
        class_count: the number of the run's classes.
        embedding_width: how many leading features to detect outliers in; 0 detects none.
    """
    labels = features.labels
    scores = score_logits(fit_head(features, class_count).out_of_fold, labels)
    if embedding_width:
        embeddings = features.holding(as_features(features.images[:, :embedding_width]).numpy())
        scores = scores._replace(outlier_probabilities=_estimate_outlier_probabilities(embeddings))
    # A class with one group has no examples once that group is left out.
    classes_of_groups = np.unique([labels, features.group_numbers], axis=1)[0]
    can_be_scored = np.bincount(classes_of_groups)[labels] > 1
    return scores._replace(
        mislabel_probabilities=can_be_scored * scores.mislabel_probabilities,
        outlier_probabilities=can_be_scored * scores.outlier_probabilities,
    )


def _estimate_outlier_probabilities(embeddings: Labelled) -> np.ndarray:
    """Compare a normal density of the out-of-fold log distances with a flat one for outliers.

    The prior odds are set so that `MIN_OUTLIER_SCORE` gives `MIN_ISSUE_PROBABILITY`.
    """
    distances = -fit_closeness(embeddings, len(embeddings))[1]
    deviation = stats.median_abs_deviation(distances, scale="normal") or 1.0
    z_scores = np.maximum(distances - np.median(distances), 0) / deviation
    log_odds = special.logit(MIN_ISSUE_PROBABILITY) + (z_scores**2 - MIN_OUTLIER_SCORE**2) / 2
    return special.expit(log_odds)
