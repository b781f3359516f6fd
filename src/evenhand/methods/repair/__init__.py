"""Fitting and choosing a correction for a frozen model."""
