"""Find which communities a text classifier treats worse, fix it, and show the evidence."""

from evenhand._version import __version__

__all__ = ["__version__"]
