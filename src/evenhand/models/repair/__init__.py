"""A frozen model with a correction on top: what `repair` saves."""
