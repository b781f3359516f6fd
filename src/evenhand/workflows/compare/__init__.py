"""Methods side by side, over several splits."""
