"""Our results beside the papers'."""
