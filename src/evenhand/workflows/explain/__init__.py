"""Which words a decision used, and which of them are sensitive."""

from evenhand.workflows.explain.explanation import Explanation, Token, explain

__all__ = ["Explanation", "Token", "explain"]
