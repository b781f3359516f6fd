"""Picking the rows of a log that are worth labelling."""
