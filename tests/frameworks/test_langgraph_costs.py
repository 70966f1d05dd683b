"""What a LangGraph thread costs in requests and bytes, however its graph is run."""

import random
import threading
from statistics import mean

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from artifact_stash import UnsupportedError
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import postgres, workload
from tests.frameworks.graphs import THREAD, agent, converse, delta, thread
from tests.support.backends import Spy, count_waits, objects, settle
from tests.support.histories import source, text

ROLES = ("question", "call", "result", "answer")
ROOT = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


def as_a_node(saver):
    graph = StateGraph(MessagesState).add_node("agent", workload.agent(None))
    return graph.add_edge(START, "agent").compile(saver)


def database_bytes(inner):
    blobs = [data for _, data in inner.blobs.values()]
    writes = [write[2][1] for task in inner.writes.values() for write in task.values()]
    return sum(map(len, blobs + writes))


def bucket_bytes(spy):
    return sum(info.size for info in objects(spy.inner))


def cold_reads(spy, inner):
    spy.calls.clear()
    OffloadingSaver(inner, spy.store()).get(THREAD)
    assert spy.count("read") == len(spy.calls)
    return len(spy.calls)


def save(saver, messages, version):
    """Save a checkpoint that has a next step, as a running graph does."""
    checkpoint = empty_checkpoint() | {
        "channel_values": {"messages": messages},
        "channel_versions": {"messages": version},
        "updated_channels": ["branch:to:model"],
    }
    saver.put(ROOT, checkpoint, {}, {"messages": version})


@pytest.mark.parametrize(
    ("build", "options", "is_cold"),
    [
        (workload.agent, {}, False),
        (workload.agent, {}, True),
        (workload.agent, {"durability": "exit"}, True),
        (as_a_node, {}, False),
    ],
    ids=["warm", "new workers", "exit", "subgraph"],
)
@pytest.mark.parametrize("place", ["postgres"], indirect=True)
@pytest.mark.long
def test_a_hundred_turns_take_few_requests_and_bytes(spy, clock, plain, build, options, is_cold):
    inner, has_waited, reads = plain, [], []
    for turn in range(100):
        if is_cold or not turn:
            store = spy.store()
            waits, graph = count_waits(store), build(OffloadingSaver(inner, store))
        clock.advance(5)
        spy.calls.clear()
        waits.clear()
        graph.invoke(workload.question(turn), THREAD, **options)
        settle(store)
        assert [key for name, key in spy.calls if name == "list" and "notices" not in key] == []
        assert is_cold or not spy.payload_reads()
        if turn % 5 != 4 and turn not in (20, 60):  # the others bring a large value
            has_waited.append(bool(waits))
        if turn >= 90:
            reads.append(cold_reads(spy, inner))
    assert mean(has_waited) <= 0.2
    assert max(reads) <= 35 + 2  # and one for each picture
    # A quarter of what 400 turns may take, and the two pictures.
    assert postgres.thread_bytes(plain.conn, "t") <= 18e6 / 4
    assert bucket_bytes(spy) <= 10e6 / 4 + 0.6e6


def test_a_result_of_10_kb_on_every_turn_takes_few_reads(spy):
    inner, reads = InMemorySaver(), []
    for turn in range(120):
        converse(agent(OffloadingSaver(inner, store := spy.store()), 10_000), 1)
        settle(store)
        if turn >= 100:
            reads.append(cold_reads(spy, inner))
    assert max(reads) <= 30


def with_large_messages(count):
    """Return small messages, with large ones so far back that blocks have taken them in."""
    messages = [HumanMessage(source(n, 300), id=str(n)) for n in range(200)]
    for n in range(count):
        messages[10 + n] = HumanMessage(source(n, 300_000), id=f"large-{n}")
    return messages


def test_a_cold_load_asks_for_blocks_and_their_large_values_at_once():
    inner, spy, messages = InMemorySaver(), Spy(remote=True), with_large_messages(2)
    save(OffloadingSaver(inner, store := spy.store()), messages, 1)
    settle(store)
    assert cold_reads(spy, inner) == 3
    all_asked = threading.Barrier(3, timeout=30)
    spy.before = lambda operation, key: all_asked.wait()
    assert OffloadingSaver(inner, spy.store()).get(THREAD)["channel_values"]["messages"] == messages


def test_a_checkpoint_does_not_grow_with_its_number_of_large_values(spy):
    sizes = []
    for count in (10, 40):
        save(OffloadingSaver(inner := InMemorySaver(), spy.store()), with_large_messages(count), 1)
        sizes.append(database_bytes(inner))
    assert max(sizes) < 500


@pytest.mark.long
def test_a_message_costs_no_more_in_a_thread_of_4000_turns_than_in_one_of_400(spy, monkeypatch):
    # Or else the machine's speed would decide from which save on uploads run ahead.
    monkeypatch.setattr("artifact_stash.integrations.langgraph.threads._SLOW_TURN_SECONDS", -1)
    inner, messages = InMemorySaver(), []
    saver = OffloadingSaver(inner, store := spy.store())

    def totals():
        stored = sum(entry.size_bytes for entry in store.list())
        return database_bytes(inner), stored, spy.count("write") + spy.count("create")

    def cost_of_the_turns_before(end):
        """Return what 150 turns add. Those before them are saved fifty at a time, to be quick."""
        for turn in range(len(messages) // 4, end):
            if turn == end - 150:
                before = totals()
            messages.extend(HumanMessage(f"{turn}{text(turn % 50, role)}") for role in ROLES)
            if turn >= end - 151 or turn % 50 == 0:
                save(saver, messages.copy(), turn)
                settle(store)
        return [now - then for now, then in zip(totals(), before, strict=True)]

    short, long = cost_of_the_turns_before(400), cost_of_the_turns_before(4000)
    assert max(later / earlier for earlier, later in zip(short, long, strict=True)) <= 1.1


@pytest.mark.parametrize("count", [5, 300, 20_000])
def test_a_page_of_messages_takes_at_most_four_reads(spy, count):
    inner = InMemorySaver()
    saver = OffloadingSaver(inner, store := spy.store())
    messages = [HumanMessage(source(n, 300), id=str(n)) for n in range(count)]
    for length in [*range(max(count - 60, 1), count + 1)]:
        save(saver, messages[:length], length)
        settle(store)
        spy.calls.clear()
        assert OffloadingSaver(inner, spy.store()).messages(THREAD) == messages[:length][-20:]
        assert len(spy.calls) <= 4
    assert saver.messages(THREAD, last=7, skip=3) == messages[-10:-3]
    assert saver.messages(THREAD, skip=count) == saver.messages(thread("other")) == []


@pytest.mark.newest
def test_a_delta_channel_has_no_pages(spy):
    converse(agent(saver := OffloadingSaver(InMemorySaver(), spy.store()), 100, delta(50)), 1)
    with pytest.raises(UnsupportedError, match="no pages"):
        saver.messages(THREAD)


def test_a_value_of_9_mb_is_cached():
    inner, spy = InMemorySaver(), Spy()
    messages = [HumanMessage(random.Random(0).randbytes(4_500_000).hex())]
    save(OffloadingSaver(inner, spy.store()), messages, 1)
    saver = OffloadingSaver(inner, spy.store())
    assert saver.messages(THREAD) == messages
    spy.calls.clear()
    assert saver.get(THREAD)["channel_values"]["messages"] == messages
    assert not spy.payload_reads()
