"""Views of generation runs. They need the neural extra."""
