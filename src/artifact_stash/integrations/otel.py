"""OpenTelemetry: spans without their large attributes, and a store's own spans and metrics."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from artifact_stash import Scope, Store
from artifact_stash.integrations import Conversations, StateSaver, observe

from ._extras import needs

with needs("otel"):
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.sdk.trace import Event, ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
    from opentelemetry.trace import TracerProvider

    from ._instruments import Instruments, untraced

__all__ = ["OffloadingSpanExporter", "instrument", "restore_attributes"]

Attributes = Mapping[str, Any] | None


class OffloadingSpanExporter(SpanExporter):
    """Passes spans to `exporter`, with the large attributes of each span and event in `store`.

    The scope is named by `gen_ai.conversation.id`. If the store is down, spans go out whole.
    """

    def __init__(
        self,
        exporter: SpanExporter,
        store: Store | Conversations,
        *,
        threshold_chars: int = 8000,
        prefix: str = "otel/",
    ) -> None:
        self._exporter = exporter
        self._states = StateSaver(threshold_chars=threshold_chars, for_traces=True)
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
        attributes = self._offload(span.attributes, scope)
        events = [
            _SmallEvent(event, small)
            if (small := self._offload(event.attributes, scope))
            else event
            for event in span.events
        ]
        if not attributes and not any(isinstance(event, _SmallEvent) for event in events):
            return span
        return _SmallSpan(span, attributes or span.attributes, events)

    def _offload(self, attributes: Attributes, scope: Scope) -> Attributes:
        """None if nothing changes."""
        whole = dict(attributes or {})
        plain = [_with(list, value) for value in whole.values()]
        saved = zip(whole, plain, self._states.save(plain, scope), strict=True)
        changed = {name: _as_text(small) for name, value, small in saved if small is not value}
        return {**whole, **changed} if changed else None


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
    saved = {name: value for name, value in (attributes or {}).items() if isinstance(value, str)}
    whole = [_with(tuple, value) for value in StateSaver().load([*saved.values()], store)]
    return {**(attributes or {}), **dict(zip(saved, whole, strict=True))}


def _as_text(saved: Any) -> str:
    return saved if isinstance(saved, str) else json.dumps(saved, separators=(",", ":"))


def _with(sequence: type, value: Any) -> Any:
    """The SDK keeps each sequence as a tuple, and only lists are shared."""
    if isinstance(value, dict):
        return {key: _with(sequence, item) for key, item in value.items()}
    return sequence(_with(sequence, x) for x in value) if isinstance(value, list | tuple) else value


def _conversation(span: ReadableSpan) -> object:
    return (span.attributes or {}).get("gen_ai.conversation.id")


def _trace_of(span: ReadableSpan) -> object:
    return span.context.trace_id if span.context else id(span)


class _SmallSpan(ReadableSpan):
    """All of another span, its counts of what was dropped included, but for two things."""

    def __init__(self, span: ReadableSpan, attributes: Attributes, events: Sequence[Event]) -> None:
        vars(self).update(vars(span))
        self._whole, self._attributes, self._events = span, attributes, events

    @property
    def dropped_attributes(self) -> int:
        return self._whole.dropped_attributes

    @property
    def dropped_events(self) -> int:
        return self._whole.dropped_events


class _SmallEvent(Event):
    def __init__(self, event: Event, attributes: Attributes) -> None:
        super().__init__(event.name, attributes, event.timestamp)
        self._dropped = event.dropped_attributes

    @property
    def dropped_attributes(self) -> int:
        return self._dropped
