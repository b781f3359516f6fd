"""The rationale method for language models, and its baselines. It needs the neural extra."""
