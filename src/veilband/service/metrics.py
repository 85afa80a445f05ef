"""Prometheus metrics. The busy paths add to plain dictionaries, which are handed on once a second."""

import os
from collections import defaultdict
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from veilband.service.processes import METRICS_FOLDER


class Metrics:
    def __init__(self, party: str) -> None:
        self._prefix = f"veilband_{party}_"
        self._registry = CollectorRegistry()
        self._counters: list[tuple[Counter, defaultdict[tuple[str, ...], float]]] = []
        self._waiting = Gauge(
            f"{self._prefix}waiting",
            "Items in each bounded queue.",
            ["queue"],
            registry=self._registry,
            multiprocess_mode="livesum",
        )
        ProcessCollector(registry=self._registry)

    def counter(self, name: str, meaning: str, *labels: str) -> defaultdict[tuple[str, ...], float]:
        """A dictionary to add to, keyed by the labels' values."""
        fresh: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self._counters.append((Counter(self._prefix + name, meaning, labels, registry=self._registry), fresh))
        return fresh

    def publish(self, waiting: Mapping[str, int]) -> None:
        for counter, fresh in self._counters:
            for labels, amount in fresh.items():
                counter.labels(*labels).inc(amount)
            fresh.clear()
        for queue, length in waiting.items():
            self._waiting.labels(queue).set(length)

    def page(self) -> bytes:
        if METRICS_FOLDER not in os.environ:
            return generate_latest(self._registry)
        pooled = CollectorRegistry()
        MultiProcessCollector(pooled)  # type: ignore[no-untyped-call]
        return generate_latest(pooled)
