"""The rationale paper's method for language models, and its baselines. It needs torch."""
