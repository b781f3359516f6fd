"""Debiasing methods and their controls, and the registry that finds them by name."""
