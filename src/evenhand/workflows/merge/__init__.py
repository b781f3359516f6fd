"""Putting the labels on reviewers' sheets back into their sample."""
