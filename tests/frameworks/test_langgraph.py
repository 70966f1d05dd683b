import asyncio
import contextvars
import copy
import operator
import threading
import uuid
from contextlib import asynccontextmanager
from itertools import islice
from typing import Annotated, TypedDict

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

from artifact_stash import ArtifactNotFoundError, BackendError, UnsupportedError, open_store
from artifact_stash.integrations import Conversations
from artifact_stash.integrations.langchain import ArtifactMiddleware
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import common, workload
from tests.frameworks.common import LOG, LOOKALIKES
from tests.frameworks.graphs import (
    THREAD,
    Cipher,
    agent,
    ask,
    converse,
    delta,
    size_of,
    sqlite,
    transcript,
)
from tests.support.backends import Spy, ids, objects, read
from tests.support.histories import source


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def inner(request):
    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        with sqlite() as saver:
            yield saver
    else:
        with PostgresSaver.from_conn_string(request.getfixturevalue("database")) as saver:
            saver.setup()
            saver.delete_thread("t")
            yield saver


class CopyingSaver(InMemorySaver):
    """None of LangGraph's own savers can copy or prune."""

    def copy_thread(self, source_thread_id, target_thread_id):
        self.storage[target_thread_id] = copy.deepcopy(self.storage[source_thread_id])
        for table in (self.writes, self.blobs):
            own = [key for key in table if key[0] == source_thread_id]
            table.update({(target_thread_id, *key[1:]): copy.copy(table[key]) for key in own})

    async def acopy_thread(self, source_thread_id, target_thread_id):
        self.copy_thread(source_thread_id, target_thread_id)

    def prune(self, thread_ids, *, strategy="keep_latest"):
        for thread_id in thread_ids if strategy == "delete" else ():
            self.delete_thread(thread_id)


@pytest.mark.parametrize("kind", ["memory", "copying", "sqlite", "postgres"])
@pytest.mark.newest
def test_langgraphs_conformance_suite_passes(request, spy, kind):
    from langgraph.checkpoint.conformance import checkpointer_test, validate
    from langgraph.checkpoint.conformance.capabilities import DetectedCapabilities

    url = kind == "postgres" and request.getfixturevalue("database")

    @asynccontextmanager
    async def in_memory():
        yield CopyingSaver() if kind == "copying" else InMemorySaver()

    @checkpointer_test(f"{kind} {uuid.uuid4()}")
    async def wrapped():
        opening = in_memory() if not url else AsyncPostgresSaver.from_conn_string(url)
        async with (
            AsyncSqliteSaver.from_conn_string("db") if kind == "sqlite" else opening as saver
        ):
            wrapper = OffloadingSaver(saver, spy.store(), threshold_bytes=0)
            if url:
                await wrapper.setup()
            assert DetectedCapabilities.from_instance(
                wrapper
            ) == DetectedCapabilities.from_instance(saver)
            yield wrapper

    blocked = common.refuse_the_event_loop(spy)
    results = asyncio.run(validate(wrapped)).results
    assert [result.failures for result in results.values() if result.failures] == []
    assert sum(result.passed is True for result in results.values()) >= 5 + (kind == "copying")
    assert spy.count("write") > 20 and not blocked


def outputs(state):
    return [message.content for message in state["messages"][2::4]]


@pytest.mark.parametrize(
    "channel", [add_messages, delta(3), delta(1000)], ids=["list", "delta", "no snapshot"]
)
def test_a_conversation_goes_on_streams_and_travels_in_time(spy, inner, channel):
    converse(agent(inner, 20_000, channel), 2)  # from before the wrapper
    converse(agent(OffloadingSaver(inner, spy.store()), 20_000, channel), 5)
    graph = agent(OffloadingSaver(inner, spy.store()), 20_000, channel)
    *_, state = graph.stream(ask(), THREAD, stream_mode="values")
    assert outputs(state) == [source(number, 20_000) for number in range(8)]
    assert len(ids(spy.store().scope("t"))) >= 6

    past = list(graph.get_state_history(THREAD))
    assert len(past) == 40 and past[0].values == state
    assert outputs(graph.invoke(ask(), past[15].config)) == outputs(state)[:6]


@pytest.mark.newest
def test_a_transcript_is_offloaded(spy):
    inner = InMemorySaver()
    graph = agent(OffloadingSaver(inner, spy.store()), 50_000, transcript())
    assert outputs(converse(graph, 3)) == [source(number, 50_000) for number in range(3)]
    entries = [
        blob for table in inner.transcript_entries.values() for _, (_, blob) in table.values()
    ]
    assert len(entries) == 12 and max(map(len, entries)) < 1000


class State(TypedDict, total=False):
    value: object
    seen: Annotated[list, operator.add]


def one_node(node, saver=None):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(saver)


def test_interrupts_subgraphs_and_sends_carry_large_values(spy, inner):
    child = one_node(lambda state: {"seen": [interrupt(state["value"]) + "!"]})
    parent = StateGraph(State).add_node("child", child)
    parent.add_conditional_edges(START, lambda state: [Send("child", {"value": state["value"]})])
    first = parent.compile(OffloadingSaver(inner, spy.store())).invoke({"value": LOG}, THREAD)
    assert first["__interrupt__"][0].value == LOG
    graph = parent.compile(OffloadingSaver(inner, spy.store()))
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["value"] == LOG
    assert graph.invoke(Command(resume=LOG + "?"), THREAD)["seen"] == [LOG + "?!"]
    assert (
        max(len(inner.serde.dumps_typed(saved.checkpoint)[1]) for saved in inner.list(THREAD))
        < 5000
    )


@pytest.mark.parametrize("threshold", [0, 2000, None])
def test_any_value_comes_back_as_it_does_without_the_wrapper(spy, inner, threshold):
    files = {f"/src/{n}.py": {"content": source(n, 900).splitlines()} for n in range(40)}
    large = [[*LOOKALIKES, LOG], {**LOOKALIKES[0], "log": LOG}, LOOKALIKES[2] + LOG, files]
    odd = [
        LOG.encode(),
        {1: LOG},
        {LOG},
        [0.5] * 2000,
        [None, b"\0\xff", HumanMessage(LOG)],
        [],
        {},
    ]
    for value in [*LOOKALIKES, *large, *odd]:
        saver = OffloadingSaver(inner, spy.store(), threshold_bytes=threshold)
        one_node(lambda state: {}, saver).invoke({"value": value}, THREAD)
        assert saver.get(THREAD)["channel_values"]["value"] == value


@pytest.mark.parametrize("value", [LOG, [LOG]], ids=["str", "list"])
def test_an_outage_saves_inline_and_an_unchanged_channel_is_never_lost(spy, inner, caplog, value):
    def turn(values):
        one_node(lambda state: {}, OffloadingSaver(inner, spy.store())).invoke(values, THREAD)
        return OffloadingSaver(inner, spy.store()).get(THREAD)["channel_values"]["value"]

    common.take_down(spy)
    assert turn({"value": value}) == value and "inline" in caplog.text
    spy.mend()
    assert turn({"seen": [1]}) == value
    assert turn({"value": value * 2}) == value * 2
    common.take_down(spy)
    with pytest.raises(BackendError):
        turn({"seen": [2]})
    spy.mend()
    spy.store().scope("t").clear()
    with pytest.raises(ArtifactNotFoundError):
        turn({"seen": [2]})


def test_async_runs_do_not_block_the_loop(spy):
    async def main():
        async with AsyncSqliteSaver.from_conn_string("db") as inner:
            graph = agent(saver := OffloadingSaver(inner, spy.store()), 5000, delta(2))
            for _ in range(3):
                states = [s async for s in graph.astream(ask(), THREAD, stream_mode="values")]
            assert len([past async for past in graph.aget_state_history(THREAD)]) == 15
            await saver.adelete_thread("t")
            return states[-1]

    blocked = common.refuse_the_event_loop(spy)
    assert outputs(asyncio.run(main())) == [source(number, 5000) for number in range(3)]
    assert not blocked and not ids(spy.store())


@pytest.mark.parametrize("size", [100, 100_000])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_list_is_saved_as_it_was_when_the_save_began(spy, size, is_async):
    saver = OffloadingSaver(InMemorySaver(), spy.store())
    value = [HumanMessage(LOG[:size])]
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    versions = {"other": 1, "v": 1}
    values = {"channel_values": {"other": LOG, "v": value}, "channel_versions": versions}

    def next_node(*_):
        value.append("from the next node")
        value[0].content = "changed"

    spy.before = next_node
    arguments = (config, {**empty_checkpoint(), **values}, {}, versions)
    asyncio.run(saver.aput(*arguments)) if is_async else saver.put(*arguments)
    spy.mend()
    assert saver.get(config)["channel_values"]["v"] == [HumanMessage(LOG[:size])]


def test_a_message_that_is_changed_in_place_is_saved_as_changed(spy):
    inner = InMemorySaver()
    converse(agent(saver := OffloadingSaver(inner, spy.store()), 5000), 20)

    def edit(state):
        state["messages"][1].tool_calls[0]["args"]["deep"] = [True]
        return {"messages": []}

    graph = StateGraph(MessagesState).add_node(edit).add_edge(START, "edit").compile(saver)
    graph.invoke(ask(), THREAD, durability="sync")
    saved = OffloadingSaver(inner, spy.store()).get(THREAD)["channel_values"]["messages"]
    assert saved[1].tool_calls[0]["args"] == {"deep": [True]}


def test_a_history_within_a_list_costs_what_it_does_alone():
    def cost(shape):
        spy, inner, messages = Spy(), InMemorySaver(), []
        graph = one_node(lambda state: {}, OffloadingSaver(inner, spy.store()))
        for turn in range(100):
            messages = [*messages, HumanMessage(source(turn, 3000))]
            graph.invoke({"value": shape(messages)}, THREAD)
        assert graph.get_state(THREAD).values["value"] == shape(messages)
        saved = [blob for _, blob in inner.blobs.values()]
        return sum(map(len, saved)) + sum(info.size for info in objects(spy.inner))

    assert cost(lambda h: [{"agent": "a", "history": h}]) < 1.2 * cost(lambda h: {"history": h})


@pytest.mark.parametrize("is_async", [False, True])
def test_listed_checkpoints_load_side_by_side_and_lazily(spy, is_async):
    inner = InMemorySaver()
    for thread in range(30):
        config = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        values = {"channel_values": {"v": f"{thread}{LOG}"}, "channel_versions": {"v": 1}}
        saver = OffloadingSaver(inner, spy.store())
        saver.put(config, {**empty_checkpoint(), **values}, {}, {"v": 1})
    saver, together = OffloadingSaver(inner, spy.store()), threading.Barrier(3, timeout=20)
    spy.calls.clear()
    spy.before = lambda *_: len(spy.calls) in (2, 3, 4) and together.wait()

    async def first(count):
        listed = saver.alist(None)
        return [await anext(listed) for _ in range(count)]

    found = asyncio.run(first(4)) if is_async else [*islice(saver.list(None), 4)]
    assert [s.checkpoint["channel_values"]["v"] for s in found] == [f"{n}{LOG}" for n in range(4)]
    assert len(spy.calls) < 15


def test_a_copy_outlives_its_source_and_deleting_takes_no_one_elses(spy):
    store = spy.store()
    saver = OffloadingSaver(CopyingSaver(), store, prefix="app/")
    graph, branch = agent(saver, 5000), {"configurable": {"thread_id": 7}}
    theirs = store.scope("t").put(LOG).artifact_id
    converse(graph, 6)
    saver.copy_thread("t", "7")
    saver.prune(["t", "7"])
    saver.delete_thread("t")
    assert [scope.name for scope in store.scopes()] == ["app/7", "t"]
    assert outputs(converse(graph, 2, branch)) == [source(number, 5000) for number in range(8)]
    saver.prune(["7"], strategy="delete")
    assert ids(store) == {theirs}


def test_small_turns_keep_a_conversation_alive(spy):
    inner = InMemorySaver()
    one_node(lambda state: {}, OffloadingSaver(inner, spy.store())).invoke({"value": LOG}, THREAD)

    def use(store):
        one_node(lambda state: {}, OffloadingSaver(inner, store)).invoke({"value": 1}, THREAD)

    assert common.survives_gc(spy, use) and not common.survives_gc(spy, lambda store: None)


def test_under_encryption_nothing_is_offloaded(spy, caplog):
    class Cipher:
        def encrypt(self, plain):
            return "reversed", plain[::-1]

        def decrypt(self, name, secret):
            return secret[::-1]

    saver = OffloadingSaver(InMemorySaver(serde=EncryptedSerializer(Cipher())), spy.store())
    assert outputs(converse(agent(saver, 5000), 2))[0] == source(0, 5000)
    assert not ids(spy.store()) and caplog.text.count("encrypts") == 1


def test_each_tenant_has_a_key_and_nothing_is_stored_plain(spy, inner, caplog):
    tenant = contextvars.ContextVar("tenant")
    keys = {name: AESGCM.generate_key(256) for name in ("t", "other")}

    def graph_for(choose_key):
        conversations = Conversations(lambda thread: store.encrypted(choose_key(thread)))
        middleware = [ArtifactMiddleware(conversations)]
        return workload.agent(OffloadingSaver(inner, conversations), middleware=middleware)

    inner.serde, store = EncryptedSerializer(Cipher(lambda: keys[tenant.get()])), spy.store()
    graph = graph_for(keys.get)
    tenant.set("t")
    for turn in range(10):
        state = graph.invoke(workload.question(turn), THREAD)
    assert "artifact://" in state["messages"][-2].content and not caplog.records
    assert "artifact_stash" in inner.get(THREAD)["channel_values"]["messages"]
    values = next(graph.get_state_history(THREAD)).values
    values.pop("artifact_stash_results", None)  # the middleware's private state
    assert values == state
    assert not any(b"def " in read(spy, info.key) for info in objects(spy))
    with pytest.raises(ArtifactNotFoundError, match="another encryption key"):
        graph_for(lambda _: keys["other"]).get_state(THREAD)

    plain = Spy()
    middleware = [ArtifactMiddleware(plain.store())]
    graph = workload.agent(OffloadingSaver(inner, plain.store()), middleware=middleware)
    inner.delete_thread("t")
    for turn in (4, 9):
        state = graph.invoke(workload.question(turn), THREAD)
    assert len(state["messages"][-2].content) > 20_000
    assert not objects(plain) and len(caplog.records) == 2


@pytest.mark.newest
def test_the_allowlist_reaches_the_offloaded_values(spy):
    strict = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=[]))
    saver = OffloadingSaver(strict, spy.store())
    wider = saver.with_allowlist([("a", "B")])
    assert wider.serde is wider.saver.serde is not saver.serde and type(wider) is type(saver)


@pytest.mark.parametrize(
    ("size", "options", "bound"),
    [(5000, {}, 9.45e6), (100_000, {}, 38e6), (100_000, {"compression": "zstd"}, 15.6e6)],
)
@pytest.mark.long
def test_two_hundred_turns_take_little_more_than_their_text(tmp_path, size, options, bound):
    with sqlite() as inner:
        saver = OffloadingSaver(inner, open_store("store", fsync=False, **options))
        graph = agent(saver, size)
        for turn in range(200):
            state = graph.invoke(ask(turn, id=f"{turn:039}"), THREAD)
    assert outputs(state)[-1] == source(199, size)
    assert size_of(tmp_path) <= bound


def test_the_docs():
    common.check_docs("langgraph")


def test_what_a_release_saved_still_loads():
    store, folder = common.promised("langgraph")
    with SqliteSaver.from_conn_string(folder / "checkpoints.sqlite") as inner:
        saved = list(OffloadingSaver(inner, store).list(THREAD))
        assert "artifact_stash" in str(inner.get_tuple(THREAD).checkpoint)
    state = saved[0].checkpoint["channel_values"]
    assert [message.content for message in state["messages"]] == common.PROMISED
    assert state["note"] == common.PROMISED[-1]
    writes = [value for _, channel, value in saved[1].pending_writes if channel == "note"]
    assert writes == common.PROMISED[-1:]


def test_a_thread_is_copied_there_and_back(spy):
    inner = CopyingSaver()
    converse(agent(saver := OffloadingSaver(inner, spy.store()), 9000), 3)
    saver.copy_thread("t", "spare")
    saver.delete_thread("t")
    saver.copy_thread("spare", "t")
    saver.delete_thread("spare")
    state = converse(agent(OffloadingSaver(inner, spy.store()), 9000), 1)
    assert outputs(state) == [source(number, 9000) for number in range(4)]


def test_a_saver_is_given_only_the_arguments_that_it_takes(spy):
    class Other(InMemorySaver):
        def put_writes(self, config, writes, task_id):
            super().put_writes(config, writes, task_id)

        def delete_thread(self, thread, actor_id=""):
            given.append(actor_id)
            super().delete_thread(thread)

        def prune(self, thread_ids, strategy="keep_latest", keep_last=None):
            given.append((strategy, keep_last))

    saver, given = OffloadingSaver(Other(), spy.store()), []
    converse(agent(saver, 50_000), 1)
    with pytest.raises(TypeError, match="no argument 'actor'"):
        saver.delete_thread("t", actor="a")
    saver.prune(["t"], "keep_latest", keep_last=3)
    assert ids(spy.store())
    saver.delete_thread("t", "a")
    saver.delete_thread(thread="t", actor_id="b")
    assert given == [("keep_latest", 3), "a", "b"] and not ids(spy.store())
    common.check_signatures(saver, saver.saver)


def test_a_saver_that_alters_the_history_raises_and_loses_nothing(spy):
    class Iterating(InMemorySaver):
        def get_tuple(self, config):
            if saved := super().get_tuple(config):
                values = saved.checkpoint["channel_values"]
                if "messages" in values:  # a write may find only the first checkpoint
                    values["messages"] = [*values["messages"]]
            return saved

    graph = agent(saver := OffloadingSaver(Iterating(), spy.store()), 50_000)
    state = graph.invoke(ask(), THREAD)
    with pytest.raises(UnsupportedError, match="cannot be wrapped"):
        graph.invoke(ask(), THREAD)
    assert next(saver.list(THREAD)).checkpoint["channel_values"]["messages"] == state["messages"]
