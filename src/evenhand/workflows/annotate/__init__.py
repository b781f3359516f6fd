"""Giving a table back with new columns: a model's predictions, or each row's group."""
