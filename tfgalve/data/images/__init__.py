"""Image files, their decoding, and where their pixels are kept."""
