"""Saved state, read as what was saved."""

import base64
import json
import shutil

import msgpack
import pytest
from playwright.sync_api import expect

from artifact_stash import dehydrate_value, open_store
from artifact_stash.integrations import save_state
from artifact_stash.viewer import create_app
from tests.conftest import on
from tests.support.pages import ROOT
from tests.viewer.demo import png
from tests.viewer.dumping import dumped, save_dumped
from tests.viewer.using import SCRIPT, paste, press

pytestmark = pytest.mark.browser
PICTURE = base64.b64encode(png()).decode()
URI, LONG = f"data:image/png;base64,{PICTURE}", "a long result\n" * 2000 + "its end"


def packed(name, **fields):
    """As LangGraph's serializer writes a message."""
    inner = msgpack.packb(["os", name, fields, "system"])
    return "msgpack\n" + msgpack.packb(msgpack.ExtType(5, inner)).decode("latin-1")


LANGCHAIN = [
    {"type": "human", "content": [SCRIPT, {"type": "image", "base64": PICTURE}]},
    {"type": "ai", "content": "", "tool_calls": [{"id": "1", "name": "look", "args": {"at": "é"}}]},
    {"type": "tool", "tool_call_id": "1", "content": LONG},
]
SHAPES = {
    "openai": [
        {"role": "user", "content": [SCRIPT, {"type": "image_url", "image_url": {"url": URI}}]},
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": '{"at":"é"}'}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": LONG},
    ],
    "responses": [
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": SCRIPT},
                {"type": "input_image", "image_url": URI},
            ],
        },
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": '{"at":"é"}'},
        {"type": "function_call_output", "call_id": "1", "output": LONG},
    ],
    "anthropic": [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": SCRIPT},
                {"type": "image", "source": {"data": PICTURE}},
            ],
        },
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {"at": "é"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": LONG}]},
    ],
    "langchain": LANGCHAIN,
    "langgraph": [packed("Message", **message) for message in LANGCHAIN],
    "pydantic": [
        {
            "kind": "request",
            "parts": [
                {
                    "part_kind": "user-prompt",
                    "content": [
                        SCRIPT,
                        {
                            "kind": "binary",
                            "media_type": "image/png",
                            "data": base64.urlsafe_b64encode(png()).decode(),
                        },
                    ],
                }
            ],
        },
        {
            "kind": "response",
            "parts": [
                {
                    "part_kind": "tool-call",
                    "tool_call_id": "1",
                    "tool_name": "look",
                    "args": {"at": "é"},
                }
            ],
        },
        {
            "kind": "request",
            "parts": [{"part_kind": "tool-return", "tool_call_id": "1", "content": LONG}],
        },
    ],
    "otel": [
        {
            "role": "user",
            "parts": [
                {"type": "text", "content": SCRIPT},
                {"type": "blob", "modality": "image", "content": PICTURE},
            ],
        },
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "1", "name": "look", "arguments": {"at": "é"}}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": LONG}]},
    ],
}


def check_conversation(page):
    expect(page.locator("article h3")).to_have_text(["user", "assistant"])
    expect(page.locator("article").first).to_contain_text(SCRIPT)
    expect(page.locator("article img")).to_have_js_property("naturalWidth", 240)
    expect(page.locator(".call")).to_contain_text('Calls look{"at":"é"}')
    (result := page.locator(".call .result")).scroll_into_view_if_needed()
    expect(result).to_contain_text("a long result")
    expect(result).not_to_contain_text("its end")
    result.get_by_role("button").click()
    expect(result).to_contain_text("its end")
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_message_reads_as_a_conversation(spy, visit, shape):
    paste(page := visit(), json.dumps(save_state(SHAPES[shape], spy.store().scope("a"))))
    check_conversation(page)


@pytest.mark.parametrize("source", ["marker", "span", "artifact", "repr", "row"])
def test_wherever_it_comes_from(spy, visit, source):
    scope, messages = spy.store().scope("a"), SHAPES["otel"]
    saved = save_state(json.dumps(messages), scope)
    texts = {
        "marker": json.dumps(dehydrate_value(messages, scope, compact=True, max_bytes=900)),
        "span": "INFO " + json.dumps({"gen_ai.input.messages_ref": scope.put(saved).uri}),
        "repr": repr({"messages": save_state(messages, scope)}),
        "row": "\\x" + msgpack.packb(save_state(SHAPES["langgraph"], scope)).hex(),
    }
    page = visit(scope.put(json.dumps(messages)) if source == "artifact" else None)
    if source in texts:
        paste(page, texts[source])
    else:
        page.get_by_label("Show as").select_option("Conversation")
    check_conversation(page)


@pytest.mark.parametrize("source", ["repr", "hex", "bare hex", "bytes"])
def test_a_binary_envelope_reads_as_a_conversation(spy, visit, source):
    saved = save_dumped([dumped("Message", **m) for m in LANGCHAIN], spy.store().scope("a"))
    row = msgpack.packb({"channel_values": {"messages": saved}})
    texts = {"repr": repr(saved), "hex": f"\\x{row.hex()}", "bare hex": row.hex().upper()}
    paste(page := visit(), texts.get(source, repr(row)))
    check_conversation(page)


def test_a_hit_in_a_binary_block_leads_to_its_line(spy, visit):
    message = dumped("Message", type="human", content=f"{LONG}\nHerr Müller")
    save_dumped([message], spy.store().scope("a"))
    (page := visit()).get_by_label("Search all artifacts").fill("Müller")
    page.keyboard.press("Enter")
    expect(page.locator(".across code")).to_have_text("Herr Müller")
    page.locator(".across code").click()
    expect(page.locator(".lines mark")).to_have_text("Müller")
    page.get_by_label("Show as").select_option("Conversation")
    expect(page.locator("article")).to_contain_text("a long result")


def test_slices_read_as_one_list(spy, visit):
    said = [[{"role": "user", "content": f"{n}-{m}. " * 900} for m in range(2)] for n in range(3)]
    slices = [b"msgpack\n" + msgpack.packb(items) for items in said]
    paste(page := visit(), repr(save_dumped({"slices": slices}, spy.store().scope("a"))))
    expect(page.locator("article")).to_contain_text(["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"])


def test_a_long_history_loads_as_far_as_it_is_looked_at(spy, visit):
    scope = spy.store().scope("a")
    history = [{"role": "user", "content": f"message {n}. " * 100} for n in range(7000)]
    saved = save_state({"messages": history}, scope)
    scope.put("what a tool made")
    page = visit(path="#scope=a")
    expect(page.locator("#rows a .first")).to_have_text(["what a tool made"])
    spy.calls.clear()
    paste(page, json.dumps(saved))
    expect(page.locator("article")).to_have_count(40)
    assert len(set(spy.payload_reads())) <= 2 < len([*scope.list()]) - 1
    page.locator("article").first.hover()
    page.mouse.wheel(0, 100_000)
    expect(page.locator("article").nth(79)).to_contain_text("message 79.")
    press(page, "Latest first")
    expect(page.locator("article").first).to_contain_text("message 6999.")

    page.get_by_role("button", name="blocks and parts").click()
    page.locator("#rows a", has_text="message 0.").click()
    expect(page.locator("article").first).to_contain_text("message 0.")
    spy.fail("read")
    page.go_back()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("the service is down")


def test_what_the_second_release_saved_with_langgraph_is_read(browser, serve):
    store = open_store(shutil.copytree(ROOT / "tests/promises/langgraph/store", "store"))
    block = next(e for e in store.list() if store.stat(e).ref.metadata.get("kind") == "block")
    with browser.new_page() as page:
        page.goto(f"{serve(create_app(store))}/#{block.artifact_id}")
        expect(page.locator(".state")).to_contain_text("Turn 1: é log line")


@on("file", "minio")
def test_an_encrypted_store_is_read_and_searched(store, browser, serve):
    scope = store.encrypted(bytes(32)).scope("chat")
    saved = save_state(SHAPES["langgraph"], scope)
    with browser.new_page() as page:
        page.goto(serve(create_app(store.encrypted(bytes(32)))))
        paste(page, json.dumps(saved))
        check_conversation(page)
        page.get_by_label("Search all artifacts").fill("its end")
        page.keyboard.press("Enter")
        expect(page.locator(".across li")).to_contain_text("chat saved state")
