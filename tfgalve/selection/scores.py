"""The scores that can rank images, each a function of the networks' signals.

Signals, one value an image:

    first_label, first_certainty     the classifier's answer, and its median over the draws
    confidence, entropy              of the mean prediction
    margin                           log-odds of `confidence`; unlike it, never rounded into ties
    prominence                       the label's logit above the mean of all logits
    closeness                        on a pretrained trunk: to the nearest class, standardised
    reliability, realness            GALVE's R(x), and its logit
    second_label, second_certainty   the classifier's answer on GWIN's x'
    belief, belief_margin            the probability that `second_label` is right, and its log-odds
    belief_prominence                `prominence`, of that belief

Only operators are used, so that the same code runs on NumPy arrays and in the exported graph.
"""

from collections.abc import Callable, Mapping
from typing import Any

type Signals = Mapping[str, Any]

SCORES: dict[str, Callable[[Signals], Any]] = {
    "margin": lambda signals: signals["margin"],
    "prominence": lambda signals: signals["margin"] + 2 * signals["prominence"],
    "closeness": lambda signals: SCORES["prominence"](signals) + 1.5 * signals["closeness"],
    "confidence": lambda signals: signals["confidence"],
    "certainty": lambda signals: signals["first_certainty"],
    "entropy": lambda signals: -signals["entropy"],
    "galve": lambda signals: signals["reliability"] * signals["confidence"],
}
# GALVE's "GAN" baseline: the same product, with an R that is the critic, not fine-tuned.
SCORES["critic"] = SCORES["galve"]
SCORES_WITH_RELIABILITY = ("galve", "critic")


def second_score(score: str, signals: Signals) -> Any:
    """What ranks relabels where `score` ranks the first answers."""
    if score != "prominence":
        return signals["belief_margin"]
    return SCORES[score]({name: signals[f"belief_{name}"] for name in ("margin", "prominence")})


def familiarity(signals: Signals) -> Any:
    """What the gate goes by. On photos, R and `closeness` each stop what the other lets pass."""
    return signals["realness"] + 2.5 * signals.get("closeness", 0)
