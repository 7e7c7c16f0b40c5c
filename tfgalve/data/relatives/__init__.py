"""Images that are not independent of each other: copies, frames, views of one patient."""
