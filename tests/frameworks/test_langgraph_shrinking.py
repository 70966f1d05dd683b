"""`rewrite` and `trim`, on the real savers."""

import asyncio
import multiprocessing
import operator
import os
import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import make_dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

from artifact_stash import (
    BackendError,
    IntegrityError,
    UnsupportedError,
    open_store,
)
from artifact_stash.integrations import StateSaver, load_state, save_state
from artifact_stash.integrations.langgraph import OffloadingSaver, ThreadsFailedError
from artifact_stash.integrations.langgraph import tables as _tables
from tests.frameworks import common
from tests.frameworks.graphs import (
    THREAD,
    Cipher,
    agent,
    ask,
    converse,
    delta,
    opened,
    transcript,
)
from tests.support.backends import ids, keys, settle, write
from tests.support.histories import source


def everything(saver):
    return [*saver.list(None)]


def busy_graph(saver):
    """Parallel tasks that are sent the state, a subgraph that interrupts, deltas and a string."""
    fields = {"log": Annotated[list, delta(3)], "found": Annotated[list, operator.add], "text": str}
    state = TypedDict("State", fields)

    def work(task):
        return {"log": [source(task["n"], 9000)], "found": [source(task["n"] + 9, 9000)]}

    inner = StateGraph(state).add_node("ask", lambda s: {"text": interrupt(s["text"]) * 2})
    graph = (
        StateGraph(state)
        .add_node("work", work)
        .add_node("inner", inner.add_edge(START, "ask").compile())
    )
    graph.add_conditional_edges(START, lambda s: [Send("work", {**s, "n": n}) for n in range(5)])
    return graph.add_edge("work", "inner").compile(saver)


def run_busy(saver):
    graph = busy_graph(saver)
    for turn in range(3):
        graph.invoke({"text": source(turn, 9000)}, THREAD)
        if turn < 2:
            graph.invoke(Command(resume=source(turn, 3000)), THREAD)


@pytest.mark.parametrize("serde", ["usual", "encrypted", "pickling"])
def test_rewriting_there_and_back_changes_nothing_that_is_seen(plain, spy, serde, monkeypatch):
    monkeypatch.setattr(_tables, "_PAGE", 7)
    store = spy.store
    if serde == "encrypted":
        plain.serde, store = EncryptedSerializer(Cipher()), lambda: spy.store().encrypted(bytes(32))
    elif serde == "pickling":
        plain.serde = JsonPlusSerializer(pickle_fallback=True)
    run_busy(plain)
    before, states = everything(plain), [*busy_graph(plain).get_state_history(THREAD)]
    told = []

    report = OffloadingSaver(plain, store()).rewrite(progress=lambda *counts: told.append(counts))
    assert report.bytes_after < report.bytes_before / 10 and not report.left
    assert told[-1] == ("Rewriting", report.rows, report.rows) and report.threads == 1
    cold = OffloadingSaver(plain, store())
    assert everything(plain) != before == everything(cold)
    assert [*busy_graph(cold).get_state_history(THREAD)] == states
    again = cold.rewrite(["t"])
    assert (again.rows_changed, again.bytes_before) == (0, report.bytes_after)

    back = cold.rewrite(inline=True)
    assert (back.rows_changed, back.bytes_after) == (report.rows_changed, report.bytes_before)
    assert everything(plain) == before


def test_what_the_wrapper_saved_goes_inline_in_its_order(plain, spy):
    run_busy(wrapper := OffloadingSaver(plain, spy.store()))
    states = [*busy_graph(wrapper).get_state_history(THREAD)]
    OffloadingSaver(plain, spy.store(), threshold_bytes=None).rewrite(inline=True)
    assert [*busy_graph(plain).get_state_history(THREAD)] == states
    assert busy_graph(plain).invoke(Command(resume="yes"), THREAD)["text"] == "yesyes"


def test_a_thread_is_locked_while_it_holds_an_envelope(plain, spy):
    state = converse(agent(plain, 9000), 3)
    saver = OffloadingSaver(plain, spy.store())
    saver.rewrite()
    assert not any("versions_seen" in saved.checkpoint for saved in everything(plain))
    with pytest.raises(KeyError, match="versions_seen"):
        agent(plain, 9000).invoke(ask(), THREAD)
    saver.rewrite(inline=True)
    assert agent(plain, 9000).invoke(ask(), THREAD)["messages"][:-4] == state["messages"]


def test_old_and_new_rows_of_one_thread_go_both_ways_under_its_owner(plain, spy):
    converse(agent(plain, 9000), 3)
    converse(agent(OffloadingSaver(plain, store := spy.store()), 20_000), 2)
    settle(store)
    saver = OffloadingSaver(plain, spy.store())
    before, owner = everything(saver), plain.get_tuple(THREAD).metadata["artifact_stash_owner"]

    assert saver.rewrite().rows_changed
    assert everything(OffloadingSaver(plain, spy.store())) == before
    assert {store.stat(i).ref.metadata["owner"] for i in ids(store)} == {owner}
    assert plain.get_tuple(THREAD).metadata["artifact_stash_owner"] == owner

    assert not saver.rewrite(inline=True).left
    assert everything(plain) == before


def test_a_checkpoint_before_version_4_still_runs_its_large_send(url, spy):
    """It has no channel of tasks. The saver gathers them from its parent's writes."""

    def paused_graph(saver):
        graph = StateGraph(TypedDict("State", {"text": str, "size": int}))
        graph.add_node("send", lambda state: Command(goto=Send("work", source(1, 50_000))))
        graph.add_node("work", lambda text: {"size": len(text)}).add_edge(START, "send")
        return graph.compile(saver, interrupt_before=["work"])

    with opened(url) as plain:
        paused_graph(plain).invoke({"text": "Go."}, THREAD)
        plain.conn.execute(
            "UPDATE checkpoints SET checkpoint = "
            "jsonb_set(checkpoint #- '{channel_versions,__pregel_tasks}', '{v}', '3')"
        )
        plain.conn.execute("DELETE FROM checkpoint_blobs WHERE channel = '__pregel_tasks'")
        assert OffloadingSaver(plain, spy.store()).rewrite().rows_changed
        assert StateSaver.is_offloaded(plain.get(THREAD)["channel_values"]["__pregel_tasks"][0])
        state = paused_graph(OffloadingSaver(plain, spy.store())).invoke(None, THREAD)
    assert state["size"] == len(source(1, 50_000))


def test_the_async_savers_are_rewritten_and_trimmed(place, plain, spy):
    converse(agent(plain, 9000), 4)
    before, kind = everything(plain), AsyncPostgresSaver if "://" in place else AsyncSqliteSaver
    blocked = common.refuse_the_event_loop(spy)

    async def more(thread_id):
        return [extra]

    async def run():
        async with kind.from_conn_string(place) as inner:
            saver = OffloadingSaver(inner, spy.store())
            with pytest.raises(UnsupportedError, match="arewrite"):
                saver.rewrite()
            assert (await saver.arewrite()).rows_changed
            assert [saved async for saved in saver.alist(None)] == before
            spy.backdate(1)
            assert (await saver.atrim(["t"]))["t"].size_bytes == 3000
            assert (await saver.atrim(["t"], roots=more, dry_run=False))["t"].artifact_ids == []
            await saver.arewrite(inline=True)

    extra = save_state(bytes(3000), spy.store().scope("t"))
    asyncio.run(run())
    assert everything(plain) == before and not blocked


def put(saver, **values):
    versions = dict.fromkeys(values, "1")
    checkpoint = {**empty_checkpoint(), "channel_values": values, "channel_versions": versions}
    return saver.put(
        {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}, checkpoint, {}, versions
    )


def test_an_object_whose_class_is_not_here_is_not_harmed(plain, spy, monkeypatch):
    note = make_dataclass("Note", ["text"])
    note.__module__ = __name__
    put(plain, notes=(notes := [note(source(n, 3000)) for n in range(20)]))
    saver = OffloadingSaver(plain, spy.store())
    assert saver.rewrite().rows_changed == saver.rewrite(inline=True).rows_changed == 1
    plain.serde = JsonPlusSerializer(pickle_fallback=True)  # which has to make the objects
    assert OffloadingSaver(plain, spy.store()).rewrite().left == {"t": 1}
    monkeypatch.setattr(sys.modules[__name__], "Note", note, raising=False)
    assert plain.get(THREAD)["channel_values"] == {"notes": notes}


@pytest.mark.parametrize("fault", [BackendError, IntegrityError])
def test_no_row_is_replaced_unless_the_store_has_it(plain, spy, fault):
    converse(agent(plain, 9000), 3)
    before = everything(plain)
    if fault is BackendError:
        spy.fail("write", "metadata.json")
    else:
        spy.after = lambda name, key: (
            name == "write" and "/data" in key and write(spy.inner, key, b"x")
        )
    with pytest.raises(fault if fault is BackendError else ThreadsFailedError) as raised:
        OffloadingSaver(plain, spy.store()).rewrite()
    assert fault is BackendError or isinstance(raised.value.__cause__, fault)
    assert everything(plain) == before


@pytest.mark.parametrize(
    "moment", [("write", "metadata.json"), ("read", "/data"), ("write", "heart")]
)
def test_a_thread_that_is_deleted_meanwhile_leaves_nothing(plain, spy, moment):
    converse(agent(plain, 9000), 3)
    spy.once("after", *moment, lambda: OffloadingSaver(plain, spy.store()).delete_thread("t"))
    OffloadingSaver(plain, spy.store()).rewrite()
    assert everything(plain) == keys(spy.inner) == []


def test_an_id_that_the_database_lacks_keeps_its_scope(plain, spy):
    spy.store().scope("t").put("another database's")
    assert OffloadingSaver(plain, spy.store()).rewrite(["t"]).threads == 0 < len(ids(spy.store()))


def test_a_row_that_changes_meanwhile_keeps_its_new_value(plain, spy):
    config = put(plain)
    plain.put_writes(config, [("__resume__", source(1, 9000))], "task")
    spy.once(
        "after", "read", "/data", lambda: plain.put_writes(config, [("__resume__", "new")], "task")
    )
    assert OffloadingSaver(plain, spy.store()).rewrite().rows_changed == 0
    assert plain.get_tuple(config).pending_writes == [("task", "__resume__", "new")]


def test_an_agent_runs_beside_it(place, plain):
    converse(agent(plain, 9000), 10)
    with opened(place) as other:
        graph = agent(OffloadingSaver(other, open_store("store")), 9000)
        (turns := threading.Thread(target=converse, args=[graph, 10])).start()
        OffloadingSaver(plain, open_store("store")).rewrite()
        turns.join()
    states = agent(OffloadingSaver(plain, open_store("store")), 9000).get_state_history(THREAD)
    expected = converse(agent(InMemorySaver(), 9000), 20)["messages"]
    for state in states:
        texts = [m.content for m in state.values.get("messages", []) if m.type == "tool"]
        assert texts == [m.content for m in expected if m.type == "tool"][: len(texts)]


def die_at(place, step):
    """Killed after that many queries and requests."""
    from tests.support.backends import Spy, backend_at

    def count(*_):
        if not steps.pop():
            os._exit(9)

    async def replace(*arguments, real=_tables.Database.replace):
        count()
        return await real(*arguments)

    steps, spy = [*range(step + 1)], Spy(backend_at("store"))
    spy.after, _tables.Database.replace = count, replace
    with opened(place) as saver:
        OffloadingSaver(saver, spy.store()).rewrite()


@pytest.mark.long
def test_it_can_be_killed_at_any_point(place, plain):
    converse(agent(plain, 9000), 4)
    before, context = everything(plain), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for step in range(1, 200, 3):
        (child := context.Process(target=die_at, args=[place, step])).start()
        child.join()
        assert everything(OffloadingSaver(plain, open_store("store"))) == before
        if child.exitcode != 9:
            break
    assert child.exitcode == 0 and step > 15


def test_what_it_cannot_do_is_refused(plain, spy):
    converse(agent(plain, 9000), 1)
    with pytest.raises(UnsupportedError, match="InMemorySaver"):
        OffloadingSaver(InMemorySaver(), spy.store()).rewrite()
    with pytest.raises(TypeError, match="list of thread ids"):
        OffloadingSaver(plain, spy.store()).rewrite("t")
    plain.serde = EncryptedSerializer(Cipher())
    with pytest.raises(ThreadsFailedError, match=r"store\.encrypted"):
        OffloadingSaver(plain, spy.store()).rewrite()
    plain.conn.execute("ALTER TABLE checkpoints ADD COLUMN digest TEXT")
    with pytest.raises(UnsupportedError, match="column digest"):
        OffloadingSaver(plain, spy.store()).rewrite()
    assert not keys(spy.inner)


@pytest.mark.long
def test_a_thread_of_390_mb_ends_under_5(plain):
    converse(agent(plain, 5000), 162)
    report = OffloadingSaver(plain, open_store("store", fsync=False)).rewrite()
    if isinstance(plain, PostgresSaver):  # which keeps an unchanged channel once
        assert report.bytes_before > 200e6 and report.bytes_after < 3e6
    else:
        with closing(sqlite3.connect("checkpoints.db")) as connection:
            connection.execute("VACUUM INTO 'small.db'")
        assert report.bytes_before > 385e6 and os.path.getsize("small.db") < 5e6


def state_of(scope):
    stored = [scope.get(entry.artifact_id) for entry in scope.list()]
    return b"".join(a.data for a in stored if a.ref.metadata.get("kind") in ("block", "part"))


@pytest.mark.newest
def test_a_pruned_thread_is_trimmed_to_its_state(url, spy):
    with opened(url) as plain:
        graph = agent(saver := OffloadingSaver(plain, store := spy.store()), 5000)
        graph.invoke({"messages": [{"role": "user", "content": "my secret", "id": "s"}]}, THREAD)
        converse(graph, 60)
        graph.update_state(THREAD, {"messages": [RemoveMessage("s")]})
        state, result = graph.invoke(ask(), THREAD), spy.store().scope("t").put("a tool's result")
        settle(store)
        saver.prune(["t"])
        assert "two hours" in saver.trim(["t"], dry_run=False)["t"].spared
        spy.backdate(1)
        assert b"my secret" in state_of(spy.store().scope("t"))
        stored = ids(spy.store())
        assert len(saver.trim(["t"], dry_run=False)["t"].artifact_ids) > len(stored) / 2

        graph = agent(OffloadingSaver(plain, spy.store()), 5000)
        assert graph.get_state(THREAD).values == state and spy.store().get(result)
        graph.update_state({"configurable": {"thread_id": "new"}}, state, as_node="tools")
        left, new = (state_of(spy.store().scope(name)) for name in ("t", "new"))
        assert b"my secret" not in left and len(left) <= 1.5 * len(new)


def test_a_trim_keeps_every_namespace_write_and_delta(plain, spy):
    run_busy(saver := OffloadingSaver(plain, spy.store()))
    before, other = everything(saver), save_state(bytes(3000), spy.store().scope("t"))
    spy.backdate(1)
    saver.trim(["t"], roots=lambda thread_id: other, dry_run=False)
    assert load_state(other, spy.store()) == bytes(3000)
    assert saver.trim(["t"], dry_run=False)["t"].size_bytes == 3000
    assert everything(OffloadingSaver(plain, spy.store())) == before


@pytest.mark.parametrize("channel", [lambda: add_messages, transcript])
@pytest.mark.newest
def test_a_trim_keeps_transcripts_and_writes_that_are_not_listed(spy, channel):
    class Terse(InMemorySaver):
        def list(self, *arguments, **options):
            return (s._replace(pending_writes=None) for s in super().list(*arguments, **options))

    converse(agent(saver := OffloadingSaver(Terse(), spy.store()), 20_000, channel()), 3)
    saver.put_writes(saver.get_tuple(THREAD).config, [("other", bytes(3000))], "task")
    spy.backdate(1)
    assert ids(spy.store()) and saver.trim(["t"])["t"].artifact_ids == []


def test_a_trim_passes_an_inline_archive_and_frees_the_saver_if_it_fails(plain, spy, monkeypatch):
    put(plain, file=b"PK\x03\x04" + bytes(300_000))
    save_state(bytes(3000), spy.store().scope("t"))
    spy.backdate(1)
    saver = OffloadingSaver(plain, spy.store())
    assert saver.trim(["t"])["t"].size_bytes == 3000
    monkeypatch.setattr(
        "artifact_stash.maintenance.references.values.joined", lambda t: [next(t) / 0]
    )
    with pytest.raises(ThreadsFailedError, match="TypeError") as kept:
        saver.trim(["t"])
    assert kept and not plain.lock.locked()


def test_leaving_passes_old_rows_and_goes_on_past_a_broken_thread(spy):
    with opened("checkpoints.db") as plain:
        graph = agent(saver := OffloadingSaver(plain, spy.store()), 20_000)
        state = converse(graph, 1)
        plain.conn.execute(
            "UPDATE writes SET type = 'json', value = x'6e756c6c' WHERE type = 'null'"
        )
        assert not saver.rewrite(inline=True).left and saver.rewrite().rows_changed
        converse(graph, 1, {"configurable": {"thread_id": "broken"}})
        spy.store().scope("broken").clear()
        with pytest.raises(ThreadsFailedError, match="'broken': ArtifactNotFoundError"):
            OffloadingSaver(plain, spy.store()).rewrite(inline=True)
        assert agent(plain, 20_000).get_state(THREAD).values == state


def test_a_thread_without_a_checkpoint_is_left_and_one_that_became_small_is_emptied(spy):
    save_state(bytes(3000), spy.store().scope("t"))
    spy.backdate(1)
    saver = OffloadingSaver(InMemorySaver(), spy.store())
    assert "no checkpoint" in saver.trim(["t"], dry_run=False)["t"].spared
    put(saver.saver, small=1)
    assert saver.trim(["t"], dry_run=False)["t"].size_bytes == 3000 and not ids(spy.store())
