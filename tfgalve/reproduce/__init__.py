"""The papers' tables and figures, measured on the user's data beside the published ones."""
