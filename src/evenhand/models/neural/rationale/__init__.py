"""Rationale models: an extractor gates the tokens, and a classifier reads what is left.

`hardkuma`, `extractor`, `sparsity` and `constraint` work on embedded tokens and a mask, and know
nothing of the network that reads the gated tokens.
"""
