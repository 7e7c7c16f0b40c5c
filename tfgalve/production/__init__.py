"""What surrounds `predict` in production: monitoring, reviews, the audit, what to label next."""

# Unless `pick` is told how many. The help reads it here, without importing NumPy.
USUAL_COUNT = 200
