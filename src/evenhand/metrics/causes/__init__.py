"""Why harmless texts are flagged."""
