"""What the server reports to Prometheus. No label holds anything that a client chose."""

import time
from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evenhand.arrays import Floats
from evenhand.classifiers.model import Model
from evenhand.models.repair.model import RepairedModel
from evenhand.workflows.annotate import Answers

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """One server's counts, in a registry of their own so that a user's model cannot add to it."""

    def __init__(self, model: Model) -> None:
        self.registry = CollectorRegistry()
        self._is_flagged = model.scheme.flagged
        self._requests = self._counter("requests", "Requests answered.", "route", "status")
        self._seconds = Histogram(
            "evenhand_request_duration_seconds",
            "The time to answer a request, with its wait for the model.",
            ["route"],
            registry=self.registry,
            buckets=_SECONDS,
        )
        self._scored = self._counter("texts_scored", "Texts that /predict scored.")
        self._flagged = self._counter("texts_flagged", "Texts that /predict flagged.")
        self._unanswered = self._counter("texts_unanswered", "Texts that got no answer.")
        self._changes = self._counter(
            "repair_changes", "Decisions that a repair changed.", "threshold", "change"
        )
        self._scores = _Scores(_score_bounds(model))
        self.registry.register(self._scores)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"evenhand_{name}", meaning, labels, registry=self.registry)

    def count_texts(self, found: Answers) -> None:
        self._scored.inc(len(found.decisions))
        self._flagged.inc(int(self._is_flagged[found.decisions].sum()))
        self._unanswered.inc(len(found.reasons) - len(found.decisions))
        self._scores.add(found.scores)
        for tier in found.changes:
            self._changes.labels(f"{tier.threshold:g}", "unflagged").inc(tier.unflagged)
            self._changes.labels(f"{tier.threshold:g}", "newly_flagged").inc(tier.newly_flagged)

    def counting_requests(self, app: ASGIApp) -> ASGIApp:
        """Middleware. Refused requests count too, and every unknown address is one route."""

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            started, status = time.perf_counter(), 500

            async def sending(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, sending)
            finally:
                route = getattr(scope.get("route"), "path", "other")
                self._requests.labels(route, status).inc()
                self._seconds.labels(route).observe(time.perf_counter() - started)

        return counted


def _score_bounds(model: Model) -> Floats:
    """Tenths of the model's scale. A repair keeps the scale of the model that it corrects."""
    scale = model.scale if isinstance(model, RepairedModel) else None
    if scale and scale.kind == "margins":
        return np.arange(-5.0, 6.0)
    return np.arange(1, 11) * (scale.unit if scale else 1.0) / 10


class _Scores(Collector):
    """A histogram that takes a batch at once. The library's own would slow a large request."""

    def __init__(self, bounds: Floats) -> None:
        self._bounds = np.append(bounds, np.inf)
        self._counts, self._sum = np.zeros(len(self._bounds), dtype=np.int64), 0.0

    def add(self, scores: Floats) -> None:
        buckets = np.searchsorted(self._bounds, scores)
        self._counts += np.bincount(buckets, minlength=len(self._bounds))
        self._sum += float(scores.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        names = map(floatToGoString, self._bounds)
        buckets = list(zip(names, self._counts.cumsum().tolist(), strict=True))
        meaning = "The scores that /predict gave."
        yield HistogramMetricFamily("evenhand_score", meaning, buckets, self._sum)
