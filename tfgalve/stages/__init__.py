"""What is trained, in which order, and by which recipe."""
