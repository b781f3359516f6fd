"""How much a model's reading of a text gives away about its group."""
