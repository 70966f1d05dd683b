"""OpenTelemetry: spans without their large attributes, and a store's own spans and metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from artifact_stash import Scope, Store
from artifact_stash.integrations import Conversations, observe, try_offloading

from ._extras import needs

with needs("otel"):
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
    from opentelemetry.trace import TracerProvider

    from ._attributes import Offloading, escaped, restored
    from ._instruments import Instruments, untraced
    from ._spans import SmallSpan, span_size

__all__ = ["OffloadingSpanExporter", "instrument", "restore_attributes"]

Attributes = Mapping[str, Any] | None


class OffloadingSpanExporter(SpanExporter):
    """Passes spans to `exporter`, with the large attributes of each span and event in `store`.

    With `max_span_chars`, no span is larger than that, whatever it holds.
    The scope is named by `gen_ai.conversation.id`. If the store is down, spans go out whole.
    """

    def __init__(
        self,
        exporter: SpanExporter,
        store: Store | Conversations,
        *,
        threshold_chars: int = 8000,
        prefix: str = "otel/",
        max_span_chars: int | None = None,
    ) -> None:
        if max_span_chars is not None and max_span_chars < 4000:
            raise ValueError("max_span_chars must be at least 4,000, to leave room for refs.")
        self._exporter, self._most = exporter, max_span_chars
        self._offloading = Offloading(threshold_chars)
        self._conversations = Conversations(store, prefix)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        # Often only one span of a trace names the conversation.
        named = {_trace_of(span): name for span in spans if (name := _conversation(span))}
        names = [_conversation(span) or named.get(_trace_of(span)) for span in spans]
        with untraced():
            small = [*map(self._small, spans, map(self._conversations.scope, names))]
        return self._exporter.export(small)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._exporter.shutdown()

    def _small(self, span: ReadableSpan, scope: Scope) -> ReadableSpan:
        def offloaded() -> ReadableSpan:
            small = SmallSpan(span, lambda attributes: self._offloading.small(attributes, scope))
            if self._most and span_size(small) > self._most:
                small.shrink_to(self._most, self._offloading, scope)
            return small

        holders: list[Any] = [span, *span.events]
        is_large = any(self._offloading.is_needed(dict(h.attributes or {})) for h in holders)
        if is_large or (self._most and span_size(span) > self._most):
            return try_offloading(scope, offloaded) or SmallSpan(span, escaped)
        self._offloading.keep_alive(scope)
        return span


def instrument(
    store: Store,
    *,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
) -> None:
    """Turn on spans and metrics for the store, its scopes and its encrypted stores.

    The providers are the global ones by default. Calling it again replaces them.
    """
    observe(store, Instruments(tracer_provider, meter_provider))


def restore_attributes(attributes: Attributes, store: Store) -> dict[str, Any]:
    """A span's or an event's attributes as they were. It raises if an artifact cannot be read."""
    return restored(dict(attributes or {}), store)


def _conversation(span: ReadableSpan) -> object:
    return (span.attributes or {}).get("gen_ai.conversation.id")


def _trace_of(span: ReadableSpan) -> object:
    return span.context.trace_id if span.context else id(span)
