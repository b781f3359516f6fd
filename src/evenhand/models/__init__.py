"""Models, the trainers that fit them, and saving and loading."""
