"""How a classifier treats each group."""
