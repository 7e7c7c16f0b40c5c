"""Scores, policies, the certificate and its metrics, in NumPy and SciPy alone."""
