"""From a pretrained trunk to a cascade: heads, fine-tuning, and how the two looks are pooled."""
