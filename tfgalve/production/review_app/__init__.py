"""The review app: a local page on which a person labels a review folder's images."""
