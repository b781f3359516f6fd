"""Predictions, and the sources that they come from: columns, arrays and models."""
