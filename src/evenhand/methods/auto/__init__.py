"""The search for the lowest worst FPR, or the smallest TPR gap, within the limits on harm."""
