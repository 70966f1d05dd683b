"""The manual's production page. Its own code runs here, on a real PostgreSQL."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

import httpx
import pytest
from fastapi import Header

from artifact_stash import ArtifactNotFoundError, BackendError, open_store
from artifact_stash.integrations import Conversations
from artifact_stash.integrations.langchain import ArtifactMiddleware
from artifact_stash.integrations.langgraph import OffloadingSaver, ThreadsFailedError
from tests.frameworks import common, workload
from tests.frameworks.graphs import agent, aopened, converse, days_ago, opened, thread
from tests.frameworks.test_langgraph_expiring import scopes_in, tenants, threads_in, vault_of
from tests.support.backends import Spy, age_files, backend_at, ids, settle
from tests.support.pages import ROOT, blocks

pytestmark = pytest.mark.newest

PAGE = ROOT / "docs/how-to/langgraph-in-production.md"
VAULT = vault_of("a", "c")
RESULT_CHARS = 5000


@pytest.fixture(autouse=True)
def myapp(url, monkeypatch):
    """Provide what the page leaves to its reader."""

    async def key_for(tenant):
        await asyncio.sleep(0)
        return VAULT[tenant]

    async def all_keys():
        return list(VAULT.values())

    def signed_in(user: str = Header()):
        return user

    builder = agent(None, RESULT_CHARS).builder
    module = SimpleNamespace(
        builder=builder, key_for=key_for, all_keys=all_keys, signed_in=signed_in
    )
    monkeypatch.setitem(sys.modules, "myapp", module)
    monkeypatch.setenv("DATABASE_URL", url)
    monkeypatch.setenv("ARTIFACT_STASH_URL", "store?fsync=false")


def load_page():
    """Return the page's module, with a pool and a store of its own, as in a new process."""
    page = ModuleType("service")
    for _, code in blocks(PAGE.read_text("utf-8")):
        exec(code, vars(page))
    return page


@asynccontextmanager
async def worker(store=None):
    """Start the service, and yield an HTTP client for it."""
    page = load_page()
    page.store = store or page.store
    transport = httpx.ASGITransport(page.app)
    async with (
        page.app.router.lifespan_context(page.app),
        httpx.AsyncClient(transport=transport, base_url="http://service") as client,
    ):
        yield client
    assert page.pool.closed


def run_job(name, *arguments):
    """Run one of the page's jobs, in the way that it gives for a script."""

    async def script():
        page = load_page()
        async with page.lifespan(page.app):
            await getattr(page, name)(page.app.state.saver, *arguments)

    asyncio.run(script())


def question(user, turn):
    return f"Secret {turn} of {user}."


async def chat(client, user, turns):
    for turn in turns:
        reply = await client.post("/chats/1", json=question(user, turn), headers={"user": user})
        assert reply.json() == "Done."


async def shown(client, user, skip=0):
    reply = await client.get("/chats/1", params={"skip": skip}, headers={"user": user})
    return reply.raise_for_status().json()


def questions_in(messages):
    return [message["content"] for message in messages if message["type"] == "human"]


def store_of(tenant):
    return open_store().encrypted(VAULT[tenant])


def test_tenants_take_turns_at_once_and_a_new_worker_goes_on_with_each(url):
    users = ["a/ann", "a/bob", "c/ann"]

    async def serve():
        async with worker() as client:
            await asyncio.gather(*(chat(client, user, range(9)) for user in users))
        async with worker() as client:
            await asyncio.gather(*(chat(client, user, [9]) for user in users))
        async with worker() as client:
            for user in users:
                older, latest = await shown(client, user, skip=20), await shown(client, user)
                assert len(older) == len(latest) == 20
                assert questions_in(older + latest) == [question(user, n) for n in range(10)]
            assert await shown(client, "c/bob") == []

    asyncio.run(serve())
    assert scopes_in(store_of("a")) == ["a/ann/1", "a/bob/1"]
    assert scopes_in(store_of("c")) == ["c/ann/1"] and scopes_in(open_store()) == []
    with opened(url) as plain:
        assert question("a/ann", 0) not in str(plain.get(thread("a/ann/1")))
        with pytest.raises(ArtifactNotFoundError):
            OffloadingSaver(plain, store_of("c")).get(thread("a/ann/1"))

    # Blocks are compressed, which hides text too. So look for what a plain store would spell out.
    files = [path for path in Path("store").rglob("*") if path.is_file()]
    stored = b"".join(bytes(path) + path.read_bytes() for path in files)
    assert {path.parts[1] for path in files} == {"encrypted", ".gitignore"}
    assert not any(text in stored for text in (b"Secret", b"a/ann", b"c/ann", b"media_type"))


def test_in_an_outage_only_a_worker_that_has_seen_the_thread_goes_on():
    spy = Spy(backend_at("store"))

    async def serve():
        async with worker(store := spy.store()) as warm, worker(spy.store()) as cold:
            await chat(warm, "a/ann", range(8))
            await asyncio.to_thread(settle, store)
            common.take_down(spy)
            await chat(warm, "a/ann", [8])
            with pytest.raises(BackendError):
                await chat(cold, "a/ann", [9])
        async with worker() as client:
            messages = await shown(client, "a/ann", skip=20) + await shown(client, "a/ann")
            assert questions_in(messages) == [question("a/ann", n) for n in range(9)]

    asyncio.run(serve())


def test_existing_threads_are_shrunk_cleaned_up_erased_and_put_back(url):
    names = ["a/user-7/1", "a/user-70/1", "a/user-8/1", "c/user-7/1"]
    with opened(url) as plain:
        graph = agent(plain, RESULT_CHARS)
        states = {name: converse(graph, 12, thread(name)) for name in names}
        with days_ago(31):
            converse(graph, 2, thread("a/idle/1"))

        run_job("shrink")
        assert scopes_in(store_of("a")) == ["a/idle/1", *names[:3]]
        before = ids(store_of("a").scope("a/user-8/1"))
        debris = store_of("c").scope(names[3]).put("an interrupted put").artifact_id
        (folder,) = Path("store").rglob(f"*{debris[-16:]}")
        os.remove(folder / "metadata.json")
        age_files(Path("store"), 31)

        run_job("nightly")
        assert threads_in(plain) == names == scopes_in(store_of("a")) + scopes_in(store_of("c"))
        assert set() < ids(store_of("a").scope("a/user-8/1")) < before
        assert not folder.exists()

        store_of("a").scope("a/user-7/without-rows").put("a tool's result")
        run_job("erase", "a/user-7/")
        assert scopes_in(store_of("a")) == names[1:3] and threads_in(plain) == names[1:]
        run_job("erase", "c/")
        assert scopes_in(store_of("c")) == [] and ids(store_of("c")) == set()

        run_job("leave")
        assert threads_in(plain) == names[1:3]
        for name in names[1:3]:
            assert graph.get_state(thread(name)).values == states[name]


class SyncTwins:
    """Answers `aexpire` with a sync saver's `expire`, and so on."""

    def __init__(self, saver):
        self.saver = saver

    def __getattr__(self, name):
        async def call(*arguments, **options):
            return getattr(self.saver, name.removeprefix("a"))(*arguments, **options)

        return call


@pytest.mark.parametrize("is_async", [False, True])
def test_the_nightly_job_serves_every_tenant_and_passes_what_cannot_be_pruned(
    place, plain, spy, is_async
):
    from deepagents import create_deep_agent

    def graph_of(name, conversations):
        saver = OffloadingSaver(plain, conversations)
        if "deep" not in name:
            return workload.agent(saver)
        model, tools = workload.Scripted(), [workload.look_up]
        middleware = [ArtifactMiddleware(conversations)]
        return create_deep_agent(model, tools, checkpointer=saver, middleware=middleware)

    async def thread_ids():
        return threads_in(plain)

    async def nightly():
        """Run the job on this saver, which may be SQLite's. The key of tenant b is missing."""
        page = load_page()
        page.store, page.thread_ids = spy.store(), thread_ids
        if is_async:
            async with aopened(place) as inner:
                await page.nightly(OffloadingSaver(inner, Conversations(page.store_for)))
        else:
            await page.nightly(SyncTwins(OffloadingSaver(plain, tenants(page.store, VAULT))))

    vault, states = vault_of("a", "b", "c"), {}
    ages = {"a/deep": 2, "a/old": 31, "b/old": 31, "c/deep-old": 31, "c/plain": 2}
    for name, days in ages.items():
        graph = graph_of(name, tenants(spy.store(), vault))
        with days_ago(days):
            for turn in range(8, 11):
                states[name] = graph.invoke(workload.question(turn), thread(name))["messages"]
    upload = spy.store().encrypted(vault["a"]).scope("uploads").put("a user's file")
    live = [tenants(spy.store(), vault).scope(name) for name in ("a/deep", "c/plain")]
    unused = {scope.put(b"unused", metadata={"kind": "part"}).artifact_id for scope in live}
    spy.backdate(40)
    deep = len([*plain.list(thread("a/deep"))])

    with pytest.raises(ThreadsFailedError, match="'b/old': KeyError"):
        asyncio.run(nightly())

    assert threads_in(plain) == ["a/deep", "b/old", "c/plain"]
    left = [name for key in vault.values() for name in scopes_in(spy.store().encrypted(key))]
    assert left == ["a/deep", "uploads", "b/old", "c/plain"]
    assert spy.store().encrypted(vault["a"]).get(upload).text() == "a user's file"
    assert len([*plain.list(thread("a/deep"))]) == deep
    if "://" in place:
        assert len([*plain.list(thread("c/plain"))]) == 1
    assert not unused & (ids(live[0]) | ids(live[1]))
    for name in threads_in(plain):
        graph = graph_of(name, tenants(spy.store(), vault))
        assert graph.get_state(thread(name)).values["messages"] == states[name]
