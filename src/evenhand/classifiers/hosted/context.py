"""Noticing that a chat server has cut a prompt to fit its context, and said nothing.

Ollama drops the start of such a prompt, which is the policy. The only sign is `prompt_tokens`.
"""

import re
from collections.abc import Callable
from typing import Any

from evenhand.classifiers.hosted.client import FailedError, RejectedError, field_of

_SMALLEST_CONTEXT = 250
_WORDS_TO_SPARE = 32
"""A few tokenizers have tokens that span two words."""
_ROUND, _NEAR = 512, 4


class ContextWatch:
    """Learns from the counts of prompt tokens how much one server reads."""

    def __init__(self) -> None:
        self._most_read = 0
        self._is_limit: dict[int, bool] = {}

    def require_whole(self, prompt: str, reply: Any, ask_with: Callable[[str], Any]) -> None:
        """`ask_with` sends the same request with more words after its text."""
        if not (read := _tokens_read(reply)):
            return
        words = len(re.findall(r"\w\S*", prompt))
        if read + _WORDS_TO_SPARE < words or self._stops_at(read, ask_with):
            raise RejectedError(
                f"The prompt is too long for the server's context: it read only {read:,} tokens, "
                "so the model did not see all of the policy and the text. Shorten the policy, or "
                "raise the context, which for Ollama is OLLAMA_CONTEXT_LENGTH."
            )

    def _stops_at(self, read: int, ask_with: Callable[[str], Any]) -> bool:
        """A count is the server's limit if a longer prompt has the same count."""
        # Some versions cut to about half of the context, so a higher count does not clear those.
        is_suspect = read >= self._most_read or (read + _NEAR) % _ROUND <= 2 * _NEAR
        if read >= _SMALLEST_CONTEXT and is_suspect and read not in self._is_limit:
            try:
                # So much longer that few later prompts need this request.
                longer = _tokens_read(ask_with(" and" * (read // 2)))
            except (RejectedError, FailedError):
                # A server that refuses a long prompt does not cut one.
                longer = read + read // 2
            self._is_limit[read] = longer == read
            self._most_read = max(self._most_read, read, longer)
        return self._is_limit.get(read, False)


def _tokens_read(reply: Any) -> int:
    """0 if the server does not say. Some gateways leave cached tokens out of the total."""
    places = (("prompt_tokens",), ("prompt_tokens_details", "cached_tokens"))
    counts = (field_of(reply, "usage", *place) for place in places)
    total, cached = (count if isinstance(count, int) else 0 for count in counts)
    return total + cached if cached > total else total
