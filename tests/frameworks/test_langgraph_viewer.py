"""`serve --checkpoints`, on rows that LangGraph wrote to SQLite and to PostgreSQL."""

import operator
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph import channels, types
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from artifact_stash import BackendError, ConfigurationError, open_store
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import graphs
from tests.frameworks.graphs import THREAD, agent, converse, thread
from tests.promises import stored
from tests.support.relay import closed_port
from tests.viewer import sdk_messages

# The floors' environment has no web server, nor some of the features that are read here.
pytestmark = pytest.mark.newest
SECRET = "s3cretword"


@pytest.fixture
def store():
    with open_store("store") as store:
        yield store


@pytest.fixture
def saver(plain, store):
    return OffloadingSaver(plain, store)


def threads_in(place, prefix=""):
    from artifact_stash.viewer.threads import Threads

    return Threads(place, prefix)


def page_of(store, place, prefix=""):
    from artifact_stash.viewer.app import build_app
    from tests.viewer.fetching import Page

    return Page(build_app(store, lambda request: True, threads_in(place, prefix)))


def said(messages):
    """Return the id and content of LangChain's messages, or of the page's."""
    return [(m["id"], m["content"]) for m in map(dict, messages)]


def one_node(state_type, node, saver):
    graph = StateGraph(state_type).add_node("node", node).add_edge(START, "node")
    return graph.compile(checkpointer=saver)


@pytest.mark.parametrize("module", ["langchain_core", "anthropic", "google.genai"])
def test_the_viewers_sample_messages_are_the_sdks_own(module):
    assert sdk_messages.MAKERS[module]() == sdk_messages.recorded(module)


def test_threads_are_listed_and_read_whether_or_not_they_are_offloaded(plain, store, place):
    saver = OffloadingSaver(plain, store, prefix="app/")
    states = {
        "app/large": converse(agent(saver, 150_000), 4, thread("large")),
        "app/small": converse(agent(saver, 10), 1, thread("small")),
        "app/unwrapped": converse(agent(plain, 9000), 2, thread("unwrapped")),
    }
    assert [scope.name for scope in store.scopes()] == ["app/large"]
    page = page_of(store, place, "app/")
    assert page.scopes() == [*states]
    assert page.scopes(sort="used") == [*reversed(states)]
    for name, state in states.items():
        assert said(page.state(name)["messages"]) == said(state["messages"])
    assert page.conversation("small") is None
    reply = page_of(store, place).get("page/conversation", scope="app/large").json()
    assert reply["holds_state"] and "--prefix" in reply["why"]


def test_a_scopes_viewer_reaches_no_other_thread(saver, store, place):
    for name in ("mine", "other"):
        converse(agent(saver, 10), 1, thread(name))
    page = page_of(store.scope("mine"), place)
    assert page.scopes() == ["mine"] and len(page.state("mine")["messages"]) == 4
    for path in ("page/conversation", "page/scope"):
        assert page.get(path, scope="other").status_code == 404
        assert page.get(path, scope="other", key=store.scope("mine").scope_key).status_code == 404
    assert page_of(store.scope("mine"), place, "app/").scopes() == []


def test_an_interrupted_subgraph_has_its_own_messages_and_pending_writes(saver, store, place):
    class State(MessagesState):
        notes: Annotated[list, operator.add]

    inner = StateGraph(State)
    inner.add_node("draft", lambda _: {"messages": [AIMessage("A draft. " * 900)], "notes": [1]})
    inner.add_node("ask", lambda _: types.interrupt("May I?"))
    inner.add_node("beside", lambda _: {"messages": [AIMessage("Beside. " * 900)]})
    inner.add_edge(START, "draft").add_edge("draft", "ask").add_edge("draft", "beside")
    one_node(State, inner.compile(), saver).invoke({"messages": ["Hello"]}, THREAD)

    page = page_of(store, place)
    assert [m["content"] for m in page.state("t")["messages"]] == ["Hello"]
    (namespace,) = page.conversation("t")["subgraphs"]
    found = page.loaded(page.conversation("t", subgraph=namespace))
    assert [m["content"] for m in found["value"]["messages"]] == ["Hello", "A draft. " * 900]
    assert found["value"]["notes"] == [1]
    pending = {write["channel"]: write["value"] for write in found["pending"]}
    assert pending["__interrupt__"][0]["value"] == "May I?"
    assert pending["messages"][0]["content"] == "Beside. " * 900


@pytest.mark.parametrize("frequency", [3, 1000])
def test_a_deep_agents_messages_are_rebuilt_as_its_reducer_does(saver, store, place, frequency):
    from deepagents._messages_reducer import _messages_delta_reducer

    delta = channels.DeltaChannel(_messages_delta_reducer, snapshot_frequency=frequency)
    appended = channels.DeltaChannel(lambda old, new: [*old, *new], snapshot_frequency=1000)

    class State(TypedDict):
        messages: Annotated[list, delta]
        log: Annotated[list, appended]

    graph, page = one_node(State, lambda _: {}, saver), page_of(store, place)

    def write(messages, config=THREAD):
        graph.invoke({"messages": messages, "log": "a"}, config)
        expected = graph.get_state(THREAD).values["messages"]
        assert said(page.state("t")["messages"]) == said(expected)

    for number in range(20):
        write([HumanMessage(f"{number} " * 9000, id=f"m{number}")])
    branch = graph.get_state(THREAD).config
    write([AIMessage("Edited.", id="m1"), RemoveMessage("m2")])
    write(HumanMessage("Alone. " * 50_000, id="alone"))
    assert page.state("t")["log"] == {"snapshot": None, "writes since": ["a"] * 22}
    assert "reducer" in page.conversation("t")["notes"]["log"]
    write([RemoveMessage("__remove_all__"), AIMessage("A summary.", id="s")])
    write(types.Overwrite([AIMessage("Anew. " * 900, id="n")]))
    write([HumanMessage("A branch.", id="b")], branch)
    assert len(page.state("t")["messages"]) == 21


def test_a_delta_channel_says_when_its_older_checkpoints_are_gone(plain, store, place):
    converse(agent(plain, 10, graphs.delta(1000)), 3)
    page = page_of(store, place)
    assert "deleted" not in page.conversation("t")["notes"]["messages"]
    gone = [*plain.list(THREAD)][5].checkpoint["id"]
    plain.conn.execute(f"DELETE FROM checkpoints WHERE checkpoint_id <= '{gone}'")
    plain.conn.commit()
    assert "deleted" in page.conversation("t")["notes"]["messages"]
    assert len(page.state("t")["messages"]) == 4


@pytest.mark.parametrize("release", ["0.2", "0.3", "0.4"])
@pytest.mark.parametrize("name", ["langgraph", "langgraph-delta"])
def test_what_each_release_saved_reads_as_langgraph_loads_it(release, name):
    folder = stored.copy_fixture(f"release-{release}/{name}")
    store, place = open_store(folder / "store"), str(folder / "checkpoints.sqlite")
    page = page_of(store, place)
    shown = {scope: page.state(scope) for scope in threads_in(place).scope_names(None)}
    with graphs.sqlite(place) as plain:
        saver = OffloadingSaver(plain, store)
        graph = agent(saver, 10, graphs.delta(1000) if "delta" in name else add_messages)
        loaded = {scope: graph.get_state(thread(scope)).values.get("messages") for scope in shown}
    assert any(loaded.values())
    for scope, messages in loaded.items():
        assert said(shown[scope].get("messages", [])) == said(messages or [])


def test_encrypted_rows_are_named_as_such(plain, store, place):
    plain.serde = EncryptedSerializer(graphs.Cipher())
    converse(agent(plain, 10), 1)
    reply = page_of(store, place).get("page/conversation", scope="t")
    assert reply.status_code == 501 and "encrypting serializer" in reply.text


def test_an_sqlite_file_is_read_open_closed_or_copied_and_left_as_it_was(store):
    def check(folder, count):
        def files():  # the index is shared memory, in which every reader leaves a mark
            return {p: "shm" in p.name or p.read_bytes() for p in Path(folder).iterdir()}

        before = files()
        assert len(page_of(store, f"{folder}/a b?.db").state("t")["messages"]) == count
        assert files() == before

    os.mkdir("live")
    with graphs.sqlite("live/a b?.db") as plain:
        converse(agent(plain, 10), 1)
        check("live", 4)
        converse(agent(plain, 10), 1)
        shutil.copytree("live", "backup", ignore=shutil.ignore_patterns("*-shm"))
    check("live", 8)
    check("backup", 8)


def test_postgres_is_reached_by_each_form_of_address_and_cannot_be_written(url):
    with pytest.raises(ConfigurationError, match="does not have LangGraph's table checkpoints"):
        threads_in(url)
    with graphs.opened(url) as plain:
        converse(agent(plain, 10), 1)
    port, name = url.rpartition(":")[2].split("/")
    for address in (
        f" postgres://test:p%40ss@127.0.0.1:{port}/{name}?sslmode=disable\n",
        f"postgresql+psycopg://test@127.0.0.1:{port}/{name}",
        f"host=127.0.0.1 port = {port} dbname={name} user=test password='a b@c'",
    ):
        assert [*threads_in(address).scope_names(None)] == ["t"]
    with pytest.raises(BackendError, match="read-only"):
        threads_in(url).database.read(lambda query: query("DELETE FROM checkpoints", []))


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("postgresql://test:{secret}@127.0.0.1:{port}/db", "refused"),
        ("postgresql://127.0.0.1:{port}/db?password={secret}", "refused"),
        ("host=127.0.0.1 port={port} password={secret}", "refused"),
        ("postgresql://test:a@{secret}@127.0.0.1:{port}/db", "malformed"),
        ("postgresql://test:{secret}/a@127.0.0.1:{port}/db", "malformed"),
        ("postgresql://test:%{secret}@127.0.0.1:{port}/db", "malformed"),
        ("host=127.0.0.1 port={port} password=a {secret}", "malformed"),
        ("port={port} host=127.0.0.1;password={secret}", "malformed"),
        ("postgres:/test:{secret}@127.0.0.1:{port}/db", "no SQLite file"),
        ("mysql://test:{secret}@127.0.0.1:{port}/db", "mysql://"),
    ],
)
def test_an_error_names_its_cause_and_not_the_password(address, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised:
        threads_in(address.format(secret=SECRET, port=closed_port().partition(":")[2]))
    assert SECRET not in str(raised.value) and raised.value.__cause__ is None


def test_the_password_is_in_nothing_that_serve_prints_or_sends(url, database):
    import httpx
    import psycopg

    with graphs.opened(url) as plain:
        converse(agent(plain, 10), 1)
    address = url.replace("test@", f"test:{SECRET}@")
    command = [sys.executable, "-m", "artifact_stash", "serve", "-v", "--port", "0"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--checkpoints", address], **options) as process:
        try:
            printed = process.stdout.readline().strip()
            root = str(httpx.get(printed, follow_redirects=True).url)
            paths = ["api/health", "api/scopes", "page/conversation?scope=t"]
            replies = [httpx.get(root + path) for path in paths]
            with psycopg.connect(database, autocommit=True) as connection:
                connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
            replies += [httpx.get(root + path) for path in paths]
        finally:
            process.terminate()
        log = process.stderr.read()
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 200, 502]
    assert "Read part 0." in replies[2].text and "does not exist" in replies[4].json()["warning"]
    assert "does not exist" in log and "ARTIFACT_STASH_CHECKPOINTS" in log
    assert SECRET not in "".join([printed, log, *(reply.text for reply in replies)])
