"""Counts, rates, intervals and the verdict."""
