"""The classifier of photos: a cheap first look, and a larger second one at doubted images."""
