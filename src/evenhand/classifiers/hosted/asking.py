"""Sending a batch of texts, and telling a failure of a text from a failure of the service."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from evenhand.classifiers.hosted import apis
from evenhand.classifiers.hosted.apis import Api
from evenhand.classifiers.hosted.cache import Answer
from evenhand.classifiers.hosted.client import RESUMES, Client, FailedError, RejectedError
from evenhand.errors import InputError

HARMLESS = "Hello."
"""Sent only to tell a fault of one text from a fault of every request."""

Deliver = Callable[[Mapping[str, Answer]], None]


class Asker:
    """It learns how many texts the server takes at once."""

    def __init__(self, name: str, api: Api, client: Client) -> None:
        self.name, self.api, self.client = name, api, client
        self._batch_size: int | None = getattr(client.options, "batch", None)

    @property
    def batch_size(self) -> int:
        return self._batch_size or self.api.batch_size

    def ask(self, texts: list[str], deliver: Deliver, is_last_try: bool = False) -> bool:
        """Halve a batch until the text at fault stands alone. True if every text was taken.

        The rule is that a failure is a text's only if a harmless text, sent after it, gets a
        reply. Neither the status nor the wording can tell: some servers give a 400 both for a
        text that is too long and for an account that has run dry. The service may have recovered
        just in time for the harmless text, so the failed one then gets a last try.
        """
        try:
            answers = dict(zip(texts, self.request(texts, is_brief=is_last_try), strict=True))
        except (RejectedError, FailedError) as error:
            if len(texts) > 1:
                return self._ask_in_halves(texts, deliver, error)
            if not is_last_try:
                self._require_service(error)
            if (named := apis.reason_for(str(error))) or is_last_try:
                unnamed = apis.REJECTED if isinstance(error, RejectedError) else apis.FAILED
                deliver({texts[0]: Answer(failure=named or unnamed)})
            else:
                self.ask(texts, deliver, is_last_try=True)
            return False
        blank = [text for text in texts if answers[text].failure in self.api.faults]
        if is_last_try or not blank:
            deliver(answers)
            return True
        deliver({text: each for text, each in answers.items() if text not in blank})
        self._require_service(FailedError(f"{self.name} gives only {answers[blank[0]].failure}s."))
        return self.ask(blank, deliver, is_last_try=True)

    def _ask_in_halves(self, texts: list[str], deliver: Deliver, error: InputError) -> bool:
        if isinstance(error, FailedError):
            self._require_service(error)
        half, done, all_taken = math.ceil(len(texts) / 2), 0, True
        while batch := texts[done : done + min(half, self.batch_size)]:
            all_taken &= self.ask(batch, deliver)
            done += len(batch)
        if all_taken and isinstance(error, RejectedError):
            self._batch_size = min(self.batch_size, half)
        return all_taken

    def request(self, texts: list[str], is_brief: bool) -> list[Answer]:
        """A brief request is retried only once."""
        send = partial(self.client.send, retries=1 if is_brief else None)
        return self.api.ask(send, [text.encode(errors="replace").decode() for text in texts])

    def _require_service(self, error: InputError) -> None:
        """Stop the run with the cause, unless the harmless text gets a reply."""
        try:
            (control,) = self.request([HARMLESS], is_brief=True)
        except (RejectedError, FailedError) as its_error:
            # The text may have a fault of its own too, which is not why the run stops.
            error = its_error if isinstance(its_error, RejectedError) else error
        else:
            if control.failure not in self.api.faults:
                return
        cause = str(error).removesuffix(RESUMES).rstrip()
        raise InputError(f'{cause} Even the text "{HARMLESS}" fails. {RESUMES}') from None
