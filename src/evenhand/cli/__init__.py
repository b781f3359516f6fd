"""The command line. Each command imports its work only when it runs, so that --help is quick."""

from evenhand.cli.app import main

__all__ = ["main"]
