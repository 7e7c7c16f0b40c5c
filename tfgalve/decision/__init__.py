"""The networks' signals, and the one graph from pixels to decisions."""
