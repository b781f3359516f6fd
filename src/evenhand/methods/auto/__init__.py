"""The search for the smallest gap that keeps the limits on harm."""
