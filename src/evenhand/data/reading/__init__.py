"""One reader for every command: files as people save them, and named datasets."""

from evenhand.data.reading.formats import read_table
from evenhand.data.reading.text import read_lines

__all__ = ["read_lines", "read_table"]
