"""Erasing the group from a model's features. Both erasers stop only linear probes."""
