"""The Prometheus metrics that both services have, summed over one machine's workers."""

import os
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from veilband.service.grouping import Grouper
from veilband.service.workers import METRICS_FOLDER


class Metrics:
    def __init__(self, party: str) -> None:
        counter = partial(Counter, namespace=f"veilband_{party}")
        self.requests = cache(counter("requests", "Requests answered.", ["path", "outcome"]).labels)
        self.seconds = cache(counter("request_seconds", "Time spent answering.", ["path"]).labels)
        self._groups = counter("groups", "Groups that left each queue.", ["queue"])
        self._items = counter("grouped_items", "Items in those groups.", ["queue"])
        self._waiting = Gauge(
            f"veilband_{party}_waiting",
            "Items in each bounded queue.",
            ["queue"],
            multiprocess_mode="livesum",
        )

    def sample(self, queues: Mapping[str, Grouper[Any, Any]], requests: int) -> None:
        self._waiting.labels("requests").set(requests)
        for name, queue in queues.items():
            self._waiting.labels(name).set(queue.waiting)
            self._groups.labels(name).inc(queue.groups)
            self._items.labels(name).inc(queue.items)
            queue.groups = queue.items = 0


def metrics_page() -> bytes:
    registry = REGISTRY
    if METRICS_FOLDER in os.environ:
        MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)
