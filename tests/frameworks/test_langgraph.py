import asyncio
import copy
import operator
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import DetectedCapabilities
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

from artifact_stash import ArtifactNotFoundError, BackendError, open_store
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import common, postgres
from tests.frameworks.common import LOG, LOOKALIKES
from tests.frameworks.graphs import THREAD, agent, ask, converse, delta, size_of, sqlite
from tests.support.backends import ids
from tests.support.histories import source


@pytest.fixture(scope="session")
def database():
    with postgres.server() as url:
        yield url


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
def test_langgraphs_conformance_suite_passes(request, spy, kind):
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
    converse(agent(inner, 5000, channel), 2)  # from before the wrapper
    converse(agent(OffloadingSaver(inner, spy.store()), 5000, channel), 5)
    graph = agent(OffloadingSaver(inner, spy.store()), 5000, channel)
    *_, state = graph.stream(ask(), THREAD, stream_mode="values")
    assert outputs(state) == [source(number, 5000) for number in range(8)]
    assert len(ids(spy.store().scope("t"))) >= 6

    past = list(graph.get_state_history(THREAD))
    assert len(past) == 40 and past[0].values == state
    assert outputs(graph.invoke(ask(), past[15].config)) == outputs(state)[:6]


def test_a_transcript_is_offloaded(spy):
    inner = InMemorySaver()
    graph = agent(OffloadingSaver(inner, spy.store()), 50_000, TranscriptChannel)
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


def test_a_list_is_saved_as_it_was_when_the_save_began(spy):
    saver, value = OffloadingSaver(InMemorySaver(), spy.store()), [LOG]
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    checkpoint = {
        **empty_checkpoint(),
        "channel_values": {"v": value},
        "channel_versions": {"v": 1},
    }

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, (appended := threading.Event()).wait)
        saving = asyncio.create_task(saver.aput(config, checkpoint, {}, {"v": 1}))
        await asyncio.sleep(0)
        value.append("from the next node")
        appended.set()
        await saving

    asyncio.run(main())
    assert saver.get(config)["channel_values"] == {"v": [LOG]}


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


def test_the_allowlist_reaches_the_offloaded_values(spy):
    strict = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=[]))
    saver = OffloadingSaver(strict, spy.store())
    wider = saver.with_allowlist([("a", "B")])
    assert wider.serde is wider.saver.serde is not saver.serde and type(wider) is type(saver)


@pytest.mark.parametrize(
    ("size", "options", "bound"),
    [(5000, {}, 7e6), (100_000, {}, 27e6), (100_000, {"compression": "zstd"}, 11e6)],
)
def test_two_hundred_turns_take_little_more_than_their_text(tmp_path, size, options, bound):
    with sqlite() as inner:
        saver = OffloadingSaver(inner, open_store("store", fsync=False, **options))
        assert outputs(converse(agent(saver, size), 200))[-1] == source(199, size)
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
