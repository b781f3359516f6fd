"""Classifiers behind an HTTP API. `model.py` opens one, and needs the hosted extra."""
