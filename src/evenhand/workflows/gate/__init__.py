"""Whether a new classifier is worse than the one that it would replace."""
