"""Compare a report's galleries with what the model predicts and explains."""

import numpy as np
import tensorflow as tf

from tfgalve.report.galleries import galleries

OUTCOME_BY_GALLERY = {
    "accepted": {"accept"},
    "relabelled": {"relabel"},
    "uncertain": {"uncertain"},
    "strangers": {"stranger"},
    "mistakes": {"accept", "relabel"},
}


def assert_galleries_match_model(model):
    """Check each card's decision, label and heat map, and return the galleries."""
    run = model.run
    result = galleries(model.certificate.policy, run.held_out.tune, run.record, run.samples)
    cards = [(name, card) for name in OUTCOME_BY_GALLERY for card in result[name]]
    explained = model.explain(np.stack([card["image"] for _, card in cards]))
    for index, (name, card) in enumerate(cards):
        assert (explained.reason[index] or explained.decision[index]) in OUTCOME_BY_GALLERY[name]
        assert card["answer"] == explained.class_name[index]
        assert card["suggestion"] == explained.suggestion_name[index]
        if card["heat_map"] is not None:
            expected = tf.io.decode_png(explained.heat_map_bytes[index]).numpy()
            np.testing.assert_allclose(card["heat_map"].astype(int), expected, atol=2)
    return result
