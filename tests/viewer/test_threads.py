"""A scope opens as its conversation. LangGraph's own rows are in test_langgraph_viewer.py too."""

import base64
import dataclasses
import json
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from artifact_stash import open_store
from artifact_stash.cli import main
from artifact_stash.integrations import save_state
from artifact_stash.viewer import create_app
from artifact_stash.viewer.app import build_app
from artifact_stash.viewer.threads import Threads
from tests.conftest import on
from tests.promises import stored
from tests.viewer.demo import png
from tests.viewer.fetching import Page
from tests.viewer.test_token import serving
from tests.viewer.using import SCRIPT, press

PICTURE = f"data:image/png;base64,{base64.b64encode(png()).decode()}"


def history(count):
    return [{"role": "user", "content": f"message {n}. " + "words " * 150} for n in range(count)]


def saved_in_blocks(scope, count):
    """Return the saved state of a history that grew, as one that has several blocks did."""
    for length in (count - 500, count - 200, count):
        saved = save_state({"messages": history(length), "plan": "Rest."}, scope)
    assert len([entry for entry in scope.list() if entry.artifact_id in str(saved)]) >= 3
    return saved


def app_for(store, states):
    return create_app(store, saved_state=states.get, scope_names=states.keys)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        yield page
    assert not problems


def message(page, text):
    return page.locator("article", has_text=text)


def search(page, text):
    page.get_by_label("Search this conversation").fill(text)
    page.keyboard.press("Enter")
    return page.locator(".found")


def marked(page):
    """Return the current match's text, and whether it is in view."""
    return page.evaluate(
        """() => {
          const [range] = CSS.highlights.get("said-current");
          const box = range.getBoundingClientRect();
          const view = document.querySelector(".timeline").getBoundingClientRect();
          const isInView = box.height > 0 && box.top >= view.top && box.bottom <= view.bottom;
          return [String(range), isInView];
        }"""
    )


@pytest.mark.browser
def test_the_latest_messages_come_first_and_older_ones_on_scrolling(spy, serve, page):
    scope = spy.store().scope("chat")
    saved = saved_in_blocks(scope, 3000)
    page.goto(serve(app_for(spy.store(), {"chat": saved, SCRIPT: history(1)})))
    page.locator("#scopes a", has_text="chat").click()
    expect(message(page, "message 2999.")).to_be_in_viewport()
    expect(page.locator("article")).to_have_count(30)
    blocks = page.evaluate(
        "performance.getEntries().filter(e => e.name.includes('/state?')).length"
    )
    assert blocks == 1

    page.locator(".timeline").hover()
    page.mouse.wheel(0, -100_000)
    expect(page.locator("article")).to_have_count(60)
    expect(message(page, "message 2970.")).to_be_in_viewport()
    expect(page).to_have_url(re.compile("at=(29|30)"))  # the top of the pane may show the next
    message(page, "message 2970.").get_by_role("link").click()
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    page.go_back()
    expect(message(page, "message 2970.")).to_be_in_viewport()

    page.locator(".timeline").press("Home")
    expect(message(page, "message 0.")).to_be_in_viewport()
    page.keyboard.press("End")
    expect(message(page, "message 2999.")).to_be_in_viewport()
    page.keyboard.press("Tab")
    expect(message(page, "message 2999.")).to_be_in_viewport()
    page.get_by_label("Channel").select_option("plan")
    expect(page.locator("article")).to_have_text("Rest.")
    page.get_by_label("Channel").select_option("All of the state")
    expect(message(page, "message 0.").last).to_be_in_viewport()
    page.locator("#scopes a", has_text=SCRIPT).click()  # which has nothing in the store
    expect(message(page, "message 0.")).to_be_visible()
    assert page.evaluate("window.ran") is None


@pytest.mark.browser
@on("file", "minio")
def test_a_search_counts_all_of_the_conversation_and_shows_each_match(store, serve, page):
    store, messages = store.encrypted(bytes(32)), history(400)
    messages[3]["content"] = [{"type": "image_url", "image_url": {"url": PICTURE}}, "A Needle (1)"]
    messages[200] = {
        "role": "tool",
        "content": f"{0:0199}\n" * 2000 + "nee\x1b[1mdle\x1b[0m needle",
    }
    messages[399] |= {"response_metadata": {"why": "needle", "path": "C:\\dir"}}
    saved = save_state(messages, store.scope("chat"))
    page.goto(serve(app_for(store, {"chat": json.dumps(saved)})) + "/#scope=chat")
    found = search(page, "needle")
    for number, text in enumerate(["needle", "needle", "needle", "Needle"], 1):
        expect(found).to_have_text(f"{number} of 4 matches, in 3 of 400 messages")
        assert marked(page) == [text, True]
        if number < 4:
            page.keyboard.press("Enter")
    expect(page.locator("article img")).to_have_js_property("naturalWidth", 240)
    page.reload()
    expect(found).to_contain_text("4 of 4 matches")
    press(page, "Newer")
    expect(found).to_contain_text("3 of 4 matches")
    press(page, "Newer")
    expect(found).to_contain_text("2 of 4 matches")
    press(page, "Skip message")
    expect(found).to_contain_text("4 of 4 matches")
    page.get_by_label("Match case").check()
    expect(found).to_contain_text("1 of 3 matches")
    expect(search(page, "words")).to_contain_text(f"1 of {398 * 150:,} matches, in 398 of 400")
    expect(search(page, "C:\\dir")).to_contain_text("1 of 1 match,")
    expect(search(page, "(.)")).to_have_text("No match in 400 messages")


@pytest.mark.browser
def test_an_outage_and_a_missing_block_are_named_and_not_taken_for_the_start(spy, serve, page):
    scope = spy.store().scope("chat")
    saved = saved_in_blocks(scope, 1500)
    lost = next(e for e in scope.list() if b"message 0." in scope.get(e).data)
    scope.delete(lost)
    page.goto(serve(app_for(spy.store(), {"chat": saved})) + "/#scope=chat")
    expect(message(page, "message 1499.")).to_be_visible()
    search(page, "message 1499.")
    expect(page.locator(".bar.bad")).to_contain_text(lost.artifact_id[-12:])
    page.locator(".timeline").press("Home")
    expect(page.locator(".timeline").get_by_role("alert")).to_contain_text("Messages are missing")
    page.goto(page.url.partition("#")[0] + "#scope=chat")
    expect(message(page, "message 1499.")).to_be_visible()
    spy.fail("read")
    expect(search(page, "words")).to_contain_text("the service is down")


@pytest.mark.browser
def test_without_a_database_a_scope_says_where_its_conversation_is(spy, visit):
    save_state(history(100), spy.store().scope("chat"))
    spy.store().scope("files").put("a report")
    expect(visit(path="#scope=chat").locator("main")).to_contain_text("serve --checkpoints")
    main_pane = visit(path="#scope=files").locator("main")
    expect(main_pane).to_contain_text("1 artifact")
    expect(main_pane).not_to_contain_text("--checkpoints")


@pytest.mark.browser
def test_the_command_shows_langgraphs_threads_in_a_narrow_window(page):
    folder = stored.copy_fixture("release-0.4/langgraph")
    page.set_viewport_size({"width": 400, "height": 700})
    options = ["--store", folder / "store", "--checkpoints", folder / "checkpoints.sqlite"]
    with serving(*options) as address:
        page.goto(address)
        page.locator("#scopes a", has_text="chat").press("Enter")
        expect(page.locator("article").last).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        page.locator("#scopes a", has_text="team").click()
        expect(page.locator(".pending").last).to_contain_text("Interrupted")
        page.get_by_label("Graph").select_option(index=1)
        page.wait_for_url("**subgraph=*")
        expect(page.locator(".pending").last).to_contain_text("Interrupted")


def test_the_functions_may_be_async_and_give_objects(spy):
    @dataclasses.dataclass
    class Said:
        role: str
        content: str

    async def saved_state(name):
        return [Said("user", name), b"\xff" * 60] if name != "none" else None

    async def scope_names():
        return ["b", "a"]

    page = Page(create_app(spy.store(), saved_state=saved_state, scope_names=scope_names))
    assert page.scopes() == ["a", "b"] and page.scopes(q="B") == ["b"]
    assert page.state("a") == [{"role": "user", "content": "a"}, f"60 bytes in base64: {'/' * 80}"]
    assert page.conversation("none") is None


def test_a_scopes_viewer_and_authorize_keep_the_function_from_being_asked(spy):
    asked = []
    options = {"saved_state": asked.append, "scope_names": lambda: ["mine", "other"]}
    page = Page(create_app(spy.store().scope("mine"), **options))
    assert page.scopes() == ["mine"]
    assert page.get("page/conversation", scope="other").status_code == 404
    page = Page(create_app(spy.store(), authorize=lambda request: False, **options))
    assert page.get("page/conversation", scope="mine").status_code == 403
    assert not asked


def test_a_functions_failure_is_reported_without_its_text(spy):
    def fail(*_):
        raise OSError("postgresql://me:s3cretword@db")

    spy.store().scope("a").put("kept")
    page = Page(create_app(spy.store(), saved_state=fail, scope_names=fail))
    replies = [page.get("page/conversation", scope="a"), page.get("api/scopes")]
    assert [reply.status_code for reply in replies] == [502, 200] and page.scopes() == ["a"]
    assert all("OSError" in reply.text and "s3cretword" not in reply.text for reply in replies)


def test_a_message_that_looks_like_a_broken_marker_is_shown_as_it_is(spy):
    lookalikes = [
        {"type": "artifact_ref", "artifact_ref": {"artifact_id": 5}},
        {"type": "artifact_ref", "as": "items", "parts": "{"},
        {"type": "artifact_ref", "as": "later", "artifact_ref": {}},
    ]
    messages = [{"role": "tool", "content": content} for content in lookalikes]
    assert Page(app_for(spy.store(), {"a": messages})).state("a") == messages


def test_a_fork_is_read_after_its_ancestor_was_cleared(spy):
    store = spy.store()
    saved = save_state(history(300), store.scope("old"))
    store.scope("old").fork("new")
    store.scope("old").clear()
    for served in (spy.store(), spy.store().scope("new")):
        assert Page(app_for(served, {"new": saved})).state("new") == history(300)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.db"], "no SQLite file at missing.db"),
        (["text.db"], "not a database"),
        (["other.db"], "does not have LangGraph's table checkpoints"),
        ([""], "empty"),
        (["postgresql://me:s3cretword@127.0.0.1/db"], "psycopg[binary]"),
        (["host=127.0.0.1", "password=s3cretword"], "quotes"),
    ],
)
def test_a_database_that_cannot_be_read_is_refused_at_the_start(arguments, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    Path("text.db").write_text("some text\n" * 100)
    with closing(sqlite3.connect("other.db")) as connection:
        connection.execute("CREATE TABLE checkpoints (name)")
    result = CliRunner().invoke(main, ["serve", "--store", "store", "--checkpoints", *arguments])
    assert result.exit_code and cause in result.output and "s3cretword" not in result.output
    assert {path.name for path in Path().glob("*.db*")} == {"text.db", "other.db"}


@pytest.mark.parametrize(("name", "cause"), [("pickled", "pickle"), ("encrypted", "encrypting")])
def test_rows_that_cannot_be_decoded_say_why(name, cause):
    folder = stored.copy_fixture(f"release-0.4/langgraph-{name}")
    threads = Threads(str(folder / "checkpoints.sqlite"))
    reply = Page(build_app(open_store("store"), None, threads)).get(
        "page/conversation", scope="chat"
    )
    assert reply.status_code == 501 and cause in reply.text and "saved_state" in reply.text
