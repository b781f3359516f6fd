"""The public functions, each with its run, its result and its report."""
