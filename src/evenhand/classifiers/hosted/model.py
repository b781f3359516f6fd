"""Hosted models: from a server's answers to classes, scores and decisions."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.classifiers.calls import CallLimit, UnansweredError
from evenhand.classifiers.hosted.apis import Api, Moderation, Tei
from evenhand.classifiers.hosted.cache import FORMAT, Answer
from evenhand.classifiers.hosted.chat import Chat
from evenhand.classifiers.hosted.client import Client
from evenhand.classifiers.hosted.reference import (
    ChatOptions,
    ModerationOptions,
    TeiOptions,
    find_endpoint,
    read_policy,
    require_named,
)
from evenhand.classifiers.hosted.service import Service
from evenhand.classifiers.model import (
    Model,
    OwnRuleModel,
    are_all_harms,
    likeliest_given,
    multi_label_scheme,
    softmax,
    with_no_label,
)
from evenhand.classifiers.verdicts import CONTROVERSIAL, SAFE, UNSAFE
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import is_flagged
from evenhand.errors import InputError, listing, note_if_any
from evenhand.specs import Spec
from evenhand.spelling import both_spellings

_FLAG = "--model-positive"
_TOPICS = "health financial law"
"""Mistral's categories for a text that gives or seeks such advice, which is no abuse."""
_OPTIONS = {"openai": ModerationOptions, "chat": ChatOptions, "tei": TeiOptions}


@dataclass(eq=False, repr=False)
class HostedModel(Model):
    """Opening one makes no call. Its classes come from an answer, when they are first needed."""

    service: Service
    reference: str
    positive: Sequence[str]
    settings: dict[str, str]
    """What a report records. It holds no secret."""
    saved: dict[str, str]
    """What a folder stores, to pass to `ModelReference` beside the REF. It holds no secret."""

    @cached_property
    def scheme(self) -> LabelScheme:  # type: ignore[override]
        return self._scheme()

    @property
    def remote(self) -> Service:
        return self.service

    def with_calls(self, limit: CallLimit, refresh: bool) -> Self:
        return replace(self, service=self.service.with_calls(limit, refresh))

    def unanswered(self, texts: Sequence[str]) -> list[str | None]:
        return [answer.failure for answer in self.service.answers(texts)]

    @abstractmethod
    def _scheme(self) -> LabelScheme: ...

    @cached_property
    def _labels(self) -> list[str]:
        return list(self.service.example().scores)

    def _answers(self, texts: Sequence[str]) -> list[Answer]:
        """The only way to an answer's scores, so that no failure can pass for one."""
        answers = self.service.answers(texts)
        if any(reasons := [answer.failure for answer in answers]):
            # The caller may well try again.
            self.service.end_run()
            raise UnansweredError(self.service.name, reasons)
        return answers

    def _outputs(self, texts: list[str]) -> Floats:
        rows = [[*map(each.scores.get, self._labels)] for each in self._answers(texts)]
        return np.array(rows, dtype=np.float64)


class ModerationModel(HostedModel, OwnRuleModel):
    """Its classes are the vendor's categories. Unless some are picked, any abuse flags a text."""

    is_multi_label = True

    def _scheme(self) -> LabelScheme:
        topics = self.saved.get("topics", "").split()
        abuse = [label for label in self._labels if label not in topics]
        return multi_label_scheme(self._labels, self.positive or abuse or self._labels)

    def _probabilities(self, texts: list[str]) -> Floats:
        return with_no_label(self._outputs(texts))

    def own_decisions(self, texts: list[str], probabilities: Floats) -> Ints:
        answers, flagged = self._answers(texts), self.scheme.flagged
        given = is_flagged(probabilities[:, 1:])
        for row, answer in zip(given, answers, strict=True):
            # A category's flag may be null, and only then does its score decide.
            row[:] = list(map(answer.given.get, self._labels, row))
            if flagged[1:].all() and answer.flagged not in (None, row.any()):
                row[:] = answer.flagged
            elif answer.flagged and not (self.positive or row.any()):
                row[:] = flagged[1:]
        return likeliest_given(probabilities, given, flagged)


@dataclass(eq=False, repr=False)
class ChatModel(HostedModel, OwnRuleModel):
    """The word that the model wrote decides, and the odds of that word give the score."""

    flagging: tuple[str, ...]

    @property
    def gives_scores(self) -> bool:
        return bool(self._labels)

    def _scheme(self) -> LabelScheme:
        return LabelScheme.of((SAFE, UNSAFE), self.positive or [UNSAFE], _FLAG)

    def _probabilities(self, texts: list[str]) -> Floats:
        shares = np.array([self._share(each.scores or each.given) for each in self._answers(texts)])
        return np.column_stack([1 - shares, shares])

    def own_decisions(self, texts: list[str], probabilities: Floats) -> Ints:
        return np.array([self._share(each.given) for each in self._answers(texts)], dtype=np.int64)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        answers = self.service.known_answers(texts)
        bare = "The server gave a verdict without log-probabilities for {}, which score 0 or 1."
        old = (
            "An earlier evenhand cached the verdicts of {}. It could take a word of cut-off "
            "reasoning for a verdict, and did not notice a policy that the server cut short. If "
            f"the model reasons, or the policy is long, pass {both_spellings('--refresh')}."
        )
        return [
            *note_if_any(bare, sum(not each.scores for each in answers), "text"),
            *note_if_any(old, sum(each.format < FORMAT for each in answers), "text"),
        ]

    def _share(self, verdicts: Mapping[str, float]) -> float:
        return min(1.0, sum(verdicts.get(word, 0) for word in self.flagging))


@dataclass(eq=False, repr=False)
class TeiModel(HostedModel):
    activation: str | None

    @property
    def is_multi_label(self) -> bool:  # type: ignore[override]
        """The server does not say, so it goes by the labels' names."""
        is_independent = are_all_harms(self._labels)
        activation = self.activation or ("sigmoid" if is_independent else "softmax")
        return activation == "sigmoid" and len(self._labels) > 1

    def _scheme(self) -> LabelScheme:
        labels = self._labels
        if self.is_multi_label:
            return multi_label_scheme(labels, self.positive or labels)
        if len(labels) == 1:
            return LabelScheme.of((f"not {labels[0]}", *labels), self.positive or labels, _FLAG)
        return LabelScheme.of(labels, self.positive, _FLAG)

    def _probabilities(self, texts: list[str]) -> Floats:
        logits = self._outputs(texts)
        if self.is_multi_label or logits.shape[1] == 1:
            return with_no_label(np.exp(-np.logaddexp(0, -logits)))
        return softmax(logits)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        if self.activation or not (self.is_multi_label or len(self._labels) > 2):
            return []
        used, other = ("sigmoid", "softmax") if self.is_multi_label else ("softmax", "sigmoid")
        return [
            f"The server does not say whether its labels ({listing(self._labels)}) exclude each "
            f"other. Going by their names, they were given a {used}. If that is wrong, add "
            f",activation={other} to the model."
        ]


def open_hosted(
    reference: str,
    positive: Sequence[str],
    limit: CallLimit,
    refresh: bool,
    saved: Mapping[str, str] | None,
    trust: bool,
) -> HostedModel:
    """Open `openai:MODEL`, `chat:MODEL` or `tei:URL`, each with any `,key=value`."""
    spec = Spec.parse(reference)
    kind, _, target = spec.name.partition(":")
    if not (target and reference.isprintable()):
        raise InputError(f"Write {kind}:{'URL' if kind == 'tei' else 'MODEL'}, on one line.")
    # An address may hold a password, so it stays out of the messages until it is checked.
    options: Any = Spec(f"{kind}:", spec.options).build(_OPTIONS[kind])
    url = target if kind == "tei" else options.url
    endpoint = find_endpoint(url, options.key_env, saved, is_openai=kind != "tei")
    if saved is not None and not trust:
        require_named(url)
    settings = {"endpoint": endpoint.url}
    to_save = dict(settings)

    def service(api: Api) -> Service:
        return Service(spec.name, api, Client(endpoint, options, limit), refresh)

    shared = (reference, positive, settings, to_save)
    if kind == "openai":
        # A saved repair keeps the categories that it was fitted on.
        to_save["topics"] = _TOPICS if saved is None else str(saved.get("topics", ""))
        return ModerationModel(service(Moderation(target)), *shared)
    if kind == "tei":
        return TeiModel(service(Tei()), *shared, options.activation)
    if (policy := read_policy(options.policy, saved)) is not None:
        settings["policy_sha256"] = hashlib.sha256(policy.encode()).hexdigest()
        to_save["policy"] = policy
    flagging = (UNSAFE, CONTROVERSIAL) if options.controversial == UNSAFE else (UNSAFE,)
    return ChatModel(service(Chat(target, policy, options.max_tokens)), *shared, flagging)
