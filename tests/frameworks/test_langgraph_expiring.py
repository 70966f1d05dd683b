"""`expire`, and going on past a thread that fails, on the real savers."""

import asyncio
import pickle
from datetime import timedelta

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.pregel._checkpoint import empty_checkpoint

from artifact_stash import BackendError, ObjectLockedError, UnsupportedError
from artifact_stash.integrations import Conversations
from artifact_stash.integrations.langgraph import OffloadingSaver, ThreadsFailedError
from tests.frameworks import common
from tests.frameworks.graphs import (
    Cipher,
    agent,
    aopened,
    converse,
    days_ago,
    opened,
    sqlite,
    thread,
)
from tests.frameworks.test_langgraph_deleting import left_in
from tests.support.backends import ids
from tests.support.histories import source

MONTH = timedelta(days=30)


@pytest.fixture(params=["sync", "async"])
def run(request, place):
    """Call a job of a new wrapper, as a nightly process would."""

    def call(store, job, *arguments, **options):
        async def awaited():
            async with aopened(place) as inner:
                return await getattr(OffloadingSaver(inner, store), f"a{job}")(
                    *arguments, **options
                )

        if request.param == "async":
            return asyncio.run(awaited())
        with opened(place) as inner:
            return getattr(OffloadingSaver(inner, store), job)(*arguments, **options)

    return call


def talk(saver, thread_id, days=0, turns=1):
    with days_ago(days):
        return converse(agent(saver, 20_000), turns, thread(thread_id))


def save(saver, thread_id, days=0, namespace="", **fields):
    config = {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
    with days_ago(days):
        saver.put(config, {**empty_checkpoint(), **fields}, {}, fields.get("channel_versions", {}))


def threads_in(saver):
    return sorted({saved.config["configurable"]["thread_id"] for saved in saver.list(None)})


def scopes_in(store):
    return [scope.name for scope in store.scopes()]


def tenants(store, vault):
    return Conversations(lambda thread_id: store.encrypted(vault[thread_id.split("/")[0]]))


def vault_of(*names):
    return {name: name.encode().ljust(32) for name in names}


def test_old_threads_go_with_their_scopes_and_nothing_else_does(plain, spy, run):
    saver = OffloadingSaver(plain, spy.store())
    for name, days in {"old": 31, "nearly": 29, "resumed": 90, "in a subgraph": 90}.items():
        talk(saver, name, days)
    state = talk(saver, "resumed")
    save(saver, "in a subgraph", namespace="child:1")
    spy.store().scope("uploads").put("a user's file")
    spy.store().put("unscoped")
    spy.backdate(100)
    before, of_old, told = ids(spy.store()), ids(spy.store().scope("old")), []
    blocked = common.refuse_the_event_loop(spy)

    report = run(spy.store(), "expire", MONTH)
    assert (report.dry_run, report.threads, report.failed) == (True, ["old"], {})
    assert "old" in threads_in(plain) and ids(spy.store()) == before

    report = run(spy.store(), "expire", MONTH, dry_run=False, progress=lambda *a: told.append(a))
    assert report.threads == ["old"] and told == [("Expiring", 1, 1)] and not blocked
    assert threads_in(plain) == ["in a subgraph", "nearly", "resumed"]
    assert of_old and ids(spy.store()) == before - of_old
    cold = agent(OffloadingSaver(plain, spy.store()), 20_000)
    assert cold.get_state(thread("resumed")).values == state
    assert run(spy.store(), "expire", MONTH, dry_run=False).threads == []


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_threads_that_stay_cost_no_request_and_none_is_loaded(plain, spy, run, monkeypatch):
    def save_old(names):
        saver = OffloadingSaver(plain, spy.store())
        for name in names:
            values = {"channel_values": {"v": [source(1, 20_000)]}, "channel_versions": {"v": "1"}}
            save(saver, name, 31, **values)
        spy.calls.clear()

    monkeypatch.setattr(type(plain.serde), "loads_typed", lambda *_: pytest.fail("loaded"))
    save_old(["one"])
    run(spy.store(), "delete_thread", "one")
    to_delete_one = len(spy.calls)
    for number in range(1980):
        save(plain, f"new-{number}", 1, channel_values={"v": [1]}, channel_versions={"v": "1"})
    save_old(old := [f"old-{number:02}" for number in range(20)])

    asked, store = set(), spy.store()
    conversations = Conversations(lambda thread_id: asked.add(thread_id) or store)
    assert run(conversations, "expire", MONTH).threads == old and spy.calls == []
    assert sorted(asked) == old
    assert run(conversations, "expire", MONTH, dry_run=False).threads == old
    assert len(spy.calls) == 20 * to_delete_one + 1  # one more, to list the tombstones
    assert not left_in(spy)
    assert len(plain.conn.execute("SELECT DISTINCT thread_id FROM checkpoints").fetchall()) == 1980


def test_a_thread_that_is_used_during_the_run_stays(plain, spy, run):
    saver = OffloadingSaver(plain, spy.store())
    talk(saver, "a", 31), talk(saver, "b", 31)
    spy.once("before", "delete", "", lambda: save(plain, "b"))
    assert run(spy.store(), "expire", MONTH, dry_run=False).threads == ["a"]
    assert threads_in(plain) == scopes_in(spy.store()) == ["b"]


def test_a_thread_whose_key_is_missing_keeps_its_rows_and_the_others_go(plain, spy, run):
    vault = vault_of("a", "b", "c")
    for name in vault:
        talk(OffloadingSaver(plain, tenants(spy.store(), vault)), f"{name}/1", 31)
    for dry_run in (True, False):
        with pytest.raises(ThreadsFailedError, match="'b/1': KeyError: 'b'") as raised:
            run(tenants(spy.store(), vault_of("a", "c")), "expire", MONTH, dry_run=dry_run)
        error = pickle.loads(pickle.dumps(raised.value))
        assert error.report.threads == ["a/1", "c/1"]
        assert error.failed == error.report.failed == {"b/1": "KeyError: 'b'"}
    assert threads_in(plain) == ["b/1"] == scopes_in(spy.store().encrypted(vault["b"]))
    assert run(tenants(spy.store(), vault), "expire", MONTH, dry_run=False).threads == ["b/1"]
    assert not any(ids(spy.store().encrypted(key)) for key in vault.values())


def test_rewrite_and_trim_go_on_past_a_missing_key(plain, spy, run):
    for name in "abc":
        talk(plain, f"{name}/1")
    conversations = tenants(spy.store(), vault_of("a", "c"))
    with pytest.raises(ThreadsFailedError, match="'b/1': KeyError") as raised:
        run(conversations, "rewrite")
    assert raised.value.report.threads == 2 and [*raised.value.report.failed] == ["b/1"]
    assert isinstance(raised.value.__cause__, KeyError)
    assert "artifact_stash" in plain.get(thread("c/1"))["channel_values"]["messages"]

    unused = conversations.scope("c/1").put(b"unused", metadata={"kind": "part"})
    spy.backdate(1)
    with pytest.raises(ThreadsFailedError, match="'b/1': KeyError") as raised:
        run(conversations, "trim", threads_in(plain), dry_run=False)
    assert [*raised.value.report] == ["a/1", "c/1"] and [*raised.value.failed] == ["b/1"]
    assert unused.artifact_id in raised.value.report["c/1"].artifact_ids


@pytest.mark.parametrize("job", ["expire", "trim", "rewrite"])
def test_an_outage_stops_a_job_at_its_first_thread_and_no_row_goes(plain, spy, run, job):
    talk(plain, "a", 31), talk(plain, "b", 31)
    before, asked, store = [*plain.list(None)], set(), spy.store()
    common.take_down(spy)
    arguments = [MONTH] if job == "expire" else [["a", "b"]]
    options = {} if job == "rewrite" else {"dry_run": False}
    with pytest.raises(BackendError):
        run(Conversations(lambda name: asked.add(name) or store), job, *arguments, **options)
    assert asked == {"a"} and [*plain.list(None)] == before


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_an_outage_of_the_database_stops_it_at_once(plain, spy):
    talk(plain, "a", 31), talk(plain, "b", 31)
    spy.once("after", "list", "", plain.conn.close)
    with pytest.raises(psycopg.OperationalError):
        OffloadingSaver(plain, spy.store()).expire(MONTH, dry_run=False)


def test_an_outage_after_the_rows_names_the_thread_and_how_to_finish(plain, spy, run):
    saver = OffloadingSaver(plain, spy.store())
    talk(saver, "a", 31), talk(saver, "b", 31)
    spy.fail("delete")
    with pytest.raises(BackendError, match=r"'a' are deleted.*call delete_thread"):
        run(spy.store(), "expire", MONTH, dry_run=False)
    assert threads_in(plain) == ["b"]
    spy.mend()
    run(spy.store(), "delete_thread", "a")
    assert scopes_in(spy.store()) == ["b"]


def test_a_locked_object_fails_only_its_thread(spy):
    def hold(operation, key):
        if operation == "delete" and held.artifact_id in key:
            raise ObjectLockedError("It has a legal hold.")

    saver = OffloadingSaver(InMemorySaver(), spy.store())
    talk(saver, "a", 31), talk(saver, "b", 31)
    held, spy.before = spy.store().scope("a").put("evidence"), hold
    with pytest.raises(ThreadsFailedError, match="'a': ObjectLockedError") as raised:
        saver.expire(MONTH, dry_run=False)
    assert raised.value.report.threads == ["b"]


def test_encrypted_rows_expire_without_the_savers_key(plain, spy, run):
    plain.serde = EncryptedSerializer(Cipher())
    talk(plain, "old", 31), talk(plain, "new")
    assert run(spy.store(), "expire", MONTH, dry_run=False).threads == ["old"]
    assert threads_in(plain) == ["new"]


def test_checkpoints_with_other_ids_are_aged_by_their_own_time(plain, spy, run):
    save(plain, "old", id="ffff", ts="2020-01-01T00:00:00.000Z")
    save(plain, "new", id="0001")
    save(plain, "mixed", 90)
    save(plain, "mixed", id="0001")
    assert run(spy.store(), "expire", MONTH, dry_run=False).threads == ["old"]
    assert threads_in(plain) == ["mixed", "new"]


@pytest.mark.parametrize("is_async", [False, True])
def test_any_other_saver_is_expired_through_its_list(spy, is_async):
    saver = OffloadingSaver(InMemorySaver(), spy.store(), prefix="app/")
    talk(saver, "old", 31), talk(saver, "in a subgraph", 31), talk(saver, "new", 29)
    save(saver, "in a subgraph", namespace="child:1")
    spy.store().scope("old").put("another application's")
    if is_async:
        report = asyncio.run(saver.aexpire(MONTH, dry_run=False))
    else:
        report = saver.expire(MONTH, dry_run=False)
    assert report.threads == ["old"] and threads_in(saver) == ["in a subgraph", "new"]
    assert scopes_in(spy.store()) == ["app/in a subgraph", "app/new", "old"]


def test_a_wrong_age_or_a_wrong_twin_is_refused(spy):
    with sqlite() as inner:
        saver = OffloadingSaver(inner, spy.store())
        assert saver.expire(MONTH).threads == saver.expire(timedelta.max).threads == []
        with pytest.raises(TypeError, match="timedelta"):
            saver.expire(30)
        with pytest.raises(ValueError, match="negative"):
            saver.expire(-MONTH)
        with pytest.raises(UnsupportedError, match=r"use expire\(\)"):
            asyncio.run(saver.aexpire(MONTH))
