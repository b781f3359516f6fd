"""Shrestha and Srinivasan, "Debiasing by obfuscating with 007-classifiers promotes fairness in
multi-community settings".
"""
