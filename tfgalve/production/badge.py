"""BADGE (Ash et al., ICLR 2020): images whose labels would teach much, and different things.

An image's label would move the last layer by the gradient (p - e) x, where x is its features, p the
model's probabilities and e marks the likeliest class. The seeding of k-means++ draws gradients that
are large, and far from those drawn before.
"""

import numpy as np

# Gradients that differ by no more than this are one image's.
ROUNDING = 1e-5
# k-means++ has 1. The many images that the model is fairly sure of then outweigh the doubtful few.
GREED = 4


def badge_order(
    features: np.ndarray, probabilities: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` rows. Each start of this order is a good batch too. Copies are left out."""
    # At one length, so that an odd image is not picked for its oddness alone.
    directions = features - features.mean(0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    errors = probabilities.astype(float)
    likeliest = np.arange(len(errors)), errors.argmax(1)
    errors[likeliest] = 0
    errors[likeliest] = -errors.sum(1)  # p - 1, which would round to 0 for a sure model.
    sizes = np.square(errors).sum(1) + 1e-30

    order: list[int] = []
    nearest, row = sizes, sizes.argmax()  # As if a gradient of 0 had been drawn already.
    while len(order) < count:
        order.append(int(row))
        # The gradients are outer products, so their distances need no more memory than these.
        distances = sizes + sizes[row] - 2 * (errors @ errors[row]) * (directions @ directions[row])
        same = distances <= ROUNDING * (sizes + sizes[row])
        same[row] = True
        nearest = np.where(same, 0, np.minimum(nearest, distances))
        if not nearest.any():
            break
        chances = (nearest / nearest.max()) ** GREED
        row = rng.choice(len(nearest), p=chances / chances.sum())
    return np.array(order, int)
