"""Training, running and evaluating a debiased language model. It needs the neural extra."""
