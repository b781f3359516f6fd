"""Reading and writing tables, and output that either finishes or changes nothing."""
