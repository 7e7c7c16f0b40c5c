"""How many flipped labels `suspects` lists on photos, and how long its list is.

python benchmarks/label_issues.py DATA --cache DIRECTORY [--sizes 440,1700] [--seeds 5]

A size counts the images that may be listed: about 440 of 600 labels.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfgalve.classifiers.pretrained import DEFAULT_TRUNK
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.sources.reading import open_source, read_dataset, usual_shape
from tfgalve.production.label_issues import score_features
from tfgalve.stages.classifier_sources.pretrained import Pretrained
from tfgalve.stages.embedding import Embedder
from tfgalve.stages.settings import Settings

NOISE_RATE = 0.05


def extract_features(data: str, cache: Path) -> tuple[Labelled, int]:
    """Return the frozen backbone's features with the images' groups, and the backbone's width."""
    source = open_source(data)
    pretrained = Pretrained(DEFAULT_TRUNK, usual_shape(source), Settings())
    images = Labelled.joined(read_dataset(source, pretrained.shape).parts.values())
    images = replace(images, groups=find_relatives(Clues.of(images)).group)
    backbone = pretrained.load_backbones()[-1]
    return Embedder(backbone, cache)(images, "labelled"), backbone.width


def run_trial(
    features: Labelled, width: int, size: int, flipped_count: int, seed: int
) -> tuple[int, int]:
    """Return the number of flipped labels that are listed, and the length of the list."""
    rng, class_count = np.random.default_rng(seed), features.labels.max() + 1
    sample = features[rng.permutation(len(features))[:size]]
    labels = sample.labels.copy()
    labels[:flipped_count] += rng.integers(1, class_count, flipped_count, np.int32)
    scores = score_features(replace(sample, labels=labels % class_count), class_count, width)
    issues = scores.rank_issues()
    return int(np.sum(issues < flipped_count)), len(issues)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--cache", type=Path, required=True, help="for the backbone's features")
    parser.add_argument("--sizes", default="440,1700")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    features, width = extract_features(args.data, args.cache)
    print("| Images | Flipped | Of those listed | List length | Without flips |")
    for size in map(int, args.sizes.split(",")):
        flipped_count = round(NOISE_RATE * size)
        trials = [run_trial(features, width, size, flipped_count, x) for x in range(args.seeds)]
        found_counts, lengths = np.transpose(trials)
        recalls = found_counts / flipped_count
        _, clean_length = run_trial(features, width, size, 0, 0)
        print(
            f"| {size:,} | {flipped_count} | {recalls.mean():.0%} ({recalls.min():.0%} to "
            f"{recalls.max():.0%}) | {lengths.min()} to {lengths.max()} | {clean_length} |"
        )


if __name__ == "__main__":
    main()
