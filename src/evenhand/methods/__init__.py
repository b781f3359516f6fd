"""Debiasing methods and their controls: a module each, and one registry."""
