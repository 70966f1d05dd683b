import asyncio
import json

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from artifact_stash import ArtifactNotFoundError, BackendError
from artifact_stash.aio import AsyncStore
from artifact_stash.integrations import aload_state, asave_state, load_state, save_state
from artifact_stash.integrations.otel import OffloadingSpanExporter, instrument, restore_attributes
from tests.frameworks import common
from tests.frameworks.common import IMAGE, LOG, LOOKALIKES
from tests.support.backends import Spy, objects
from tests.support.histories import source

CONVERSATION = {"gen_ai.conversation.id": "c"}


class Tracing:
    """`small` has the spans that went through the wrapper, and `whole` the same without it."""

    def __init__(self, store, processor=SimpleSpanProcessor, **options):
        self.small, self.whole = InMemorySpanExporter(), InMemorySpanExporter()
        self.provider = TracerProvider(**options)
        self.provider.add_span_processor(processor(OffloadingSpanExporter(self.small, store)))
        self.provider.add_span_processor(SimpleSpanProcessor(self.whole))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def pairs(self):
        self.provider.force_flush()
        return list(
            zip(self.small.get_finished_spans(), self.whole.get_finished_spans(), strict=True)
        )


@pytest.mark.parametrize("named", [CONVERSATION, {}], ids=["conversation", "none"])
def test_thirty_calls_take_little_more_than_their_history(spy, named):
    tracing, messages = Tracing(spy.store()), []
    for number in range(30):
        new = {"role": "tool", "parts": [{"type": "text", "content": source(number, 97_000)}]}
        attributes = {"gen_ai.input.messages": json.dumps(messages), **named}
        with tracing.span(
            "chat", attributes={**attributes, "gen_ai.output.messages": json.dumps([new])}
        ):
            messages.append(new)
    spans = sum(len(small.to_json()) for small, _ in tracing.pairs())
    assert len(json.dumps(messages)) > 2.98e6
    assert spans + sum(info.size for info in objects(spy)) <= 3.8e6
    for small, whole in tracing.pairs():
        assert restore_attributes(small.attributes, spy.store()) == dict(whole.attributes)


@pytest.mark.parametrize("is_down", [False, True])
def test_attributes_and_events_come_back_exactly_and_all_else_stays(spy, caplog, is_down):
    values = {"text": LOG, "image": IMAGE, "texts": [LOG, "a"], "bytes": b"\xff" * 9000, "n": 1}
    values |= {
        "ours": LOOKALIKES[2],
        "long": LOOKALIKES[2] + LOG,
        "json": json.dumps([*LOOKALIKES, LOG]),
    }
    values |= {"nested": {"marker": LOOKALIKES[0], "logs": [LOG]}, "numbers": list(range(5000))}
    limits = SpanLimits(max_attributes=len(values), max_events=1)
    tracing = Tracing(spy.store(), span_limits=limits)
    if is_down:
        common.take_down(spy)
    with tracing.span("a", attributes={"dropped": 1, **values}) as span:
        span.add_event("dropped")
        span.add_event("kept", {"dropped": 1, **values})
    ((small, whole),) = tracing.pairs()
    for ours, theirs in [(small, whole), (small.events[0], whole.events[0])]:
        assert restore_attributes(ours.attributes, spy.store()) == dict(theirs.attributes)
        assert (ours.name, ours.dropped_attributes) == (theirs.name, 1)
        assert is_down or len(json.dumps(dict(ours.attributes))) < 25_000
    assert (small.context, small.end_time, small.dropped_events) == (
        whole.context,
        whole.end_time,
        1,
    )
    assert whole.attributes["text"] == LOG and ("inline" in caplog.text) == is_down


def test_a_trace_goes_to_its_conversation_which_small_spans_keep_alive(spy):
    tracing = Tracing(spy.store(), BatchSpanProcessor)
    with (
        tracing.span("agent", attributes=CONVERSATION),
        tracing.span("tool", attributes={"out": LOG}),
    ):
        pass
    (small, _), _ = tracing.pairs()
    assert [scope.name for scope in spy.store().scopes()] == ["otel/c"]

    def use(store):
        with Tracing(store).span("agent", attributes=CONVERSATION):
            pass

    assert common.survives_gc(spy, use)
    common.take_down(spy)
    with pytest.raises(BackendError):
        restore_attributes(small.attributes, spy.store())


def test_the_docs():
    common.check_docs("otel")


def test_what_a_release_saved_still_loads():
    store, folder = common.promised("otel")
    restored = restore_attributes(json.loads((folder / "attributes.json").read_text()), store)
    assert restored == {"messages": json.dumps(common.PROMISED), "texts": tuple(common.PROMISED)}


def instrumented(store, wrap=lambda exporter: exporter):
    tracers, spans, reader = TracerProvider(), InMemorySpanExporter(), InMemoryMetricReader()
    tracers.add_span_processor(SimpleSpanProcessor(wrap(spans)))
    instrument(store, tracer_provider=tracers, meter_provider=MeterProvider([reader]))
    return tracers.get_tracer("test"), spans, reader


def test_spans_lie_between_the_callers_and_the_sdks():
    spy = Spy(remote=True)
    tracer, spans, _ = instrumented(store := spy.store())
    spy.before = lambda *_: tracer.start_span("sdk").end()

    async def main(scope):
        await AsyncStore(store).get(await AsyncStore(store).put("x"))
        await aload_state(await asave_state(common.LOG, scope), store)
        with pytest.raises(ArtifactNotFoundError):
            scope.get(common.UNKNOWN)

    with tracer.start_as_current_span("turn"):
        asyncio.run(main(store.scope("a")))
    names = {span.context.span_id: span.name for span in spans.get_finished_spans()}
    edges = {(names[s.parent.span_id], s.name) for s in spans.get_finished_spans() if s.parent}
    ours = [f"artifact_stash.{name}" for name in ("put", "get", "save", "load")]
    assert edges == {edge for name in ours for edge in [("turn", name), (name, "sdk")]}
    assert spans.get_finished_spans()[-2].attributes["error.type"] == "ArtifactNotFoundError"


def test_metrics_count_requests_bytes_the_cache_and_inline_saves(spy):
    _, _, reader = instrumented(store := spy.store())
    saved = save_state(common.LOG, spy.store().scope("secret"))
    for _ in range(3):
        load_state(saved, store.scope("secret"))
    common.take_down(spy)
    for _ in range(2):
        save_state(common.LOG, store.scope("secret"))
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    assert {
        (metric.name.removeprefix("artifact_stash."), *point.attributes.values()): (
            getattr(point, "count", None) or point.value
        )
        for metric in scope.metrics
        for point in metric.data.data_points
    } == {
        ("request.duration", "read", "ok"): 1,
        ("request.duration", "write", "error", "BackendError"): 1,
        ("io", "read"): len(common.LOG.encode()),
        ("cache.lookups", "hit"): 2,
        ("cache.lookups", "miss"): 1,
        ("inline_saves", "BackendError"): 1,
        ("inline_saves", "StoreDownError"): 1,
    }


@pytest.mark.parametrize("remote", [False, True])
def test_it_does_not_feed_the_exporter_on_the_same_store(remote):
    store = Spy(remote=remote).store()
    tracer, spans, _ = instrumented(store, lambda spans: OffloadingSpanExporter(spans, store))
    with tracer.start_as_current_span("turn", attributes={"input": common.LOG}):
        store.scope("a").put("x")
    put, turn = spans.get_finished_spans()
    assert (put.name, len(turn.attributes["input"]) < 2000) == ("artifact_stash.put", True)
