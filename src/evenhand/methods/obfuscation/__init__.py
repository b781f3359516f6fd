"""Debiasing by obfuscation (Shrestha and Srinivasan, 2025), and its controls."""
