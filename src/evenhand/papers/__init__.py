"""The two papers. Nothing imports this package: its parts are found by name on first use."""
