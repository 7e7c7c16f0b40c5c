"""The run folder: its record, its formats and its transactions."""
