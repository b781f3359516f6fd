"""Labelled texts with their groups, their splits, and the named datasets."""
