"""Rerunning the papers' tables and figures."""
