"""Training a baseline and a debiased model, and judging the two."""
