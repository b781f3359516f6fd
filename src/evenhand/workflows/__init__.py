"""Whole jobs, as plain functions that return results."""
