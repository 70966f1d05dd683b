"""A message shows all that it stores, each part as what it is. The samples are the SDKs' own."""

import json

import pytest
from playwright.sync_api import expect

from artifact_stash.integrations import save_state
from tests.viewer.sdk_messages import RECORDS, recorded
from tests.viewer.using import SCRIPT, paste

pytestmark = pytest.mark.browser
SHOWN_RECORDS = json.dumps(RECORDS, separators=(",", ":"))


@pytest.fixture
def show(spy, visit):
    def show(messages):
        saved = save_state({"messages": messages, "more": "x" * 30_000}, spy.store().scope("a"))
        paste(page := visit(), json.dumps(saved))
        return page

    return show


def test_a_tools_result_is_shown_as_its_values(show):
    page = show(recorded("pydantic_ai"))
    values = ["[12,7,305]", "[]", SHOWN_RECORDS, "null", "0", "Give n.", "Give m."]
    expect(page.locator(".result > .part")).to_have_text(values)
    expect(page.locator(".result.failed > strong")).to_have_text(["Error from run"] * 2)


@pytest.mark.parametrize("form", ["model_dump", "messages_to_dict", "dumpd"])
def test_langchains_errors_refusals_invalid_calls_and_colours(show, form):
    page = show(recorded("langchain_core")[form])
    failures = ["ErrorNo such file", 'Invalid call of add{"a": WhyIt is cut off.', "I will not."]
    expect(page.locator(".failed")).to_contain_text(failures)
    results = page.locator(".result:not(.failed) > .part")
    expect(results).to_have_text(["[]", SHOWN_RECORDS, "FAILED test_a 10% 100%"])
    expect(results.last.get_by_text("FAILED", exact=True)).to_have_css("color", "rgb(179, 38, 30)")

    last = page.locator("article").last
    expect(last.get_by_text("811")).to_be_hidden()
    last.get_by_text("usage_metadata").first.click()
    expect(last.get_by_text("811")).to_be_visible()
    last.get_by_role("button", name="Show the whole message").click()
    expect(last.locator(".stored")).to_contain_text("type: ai")


def test_anthropics_reply_keeps_its_fields_and_its_error(show):
    page = show(recorded("anthropic"))
    expect(page.locator(".call .result.failed")).to_contain_text("ErrorNo such file")
    for text in ("ThinkingHm.", "msg_1", "a-model", "811", "Also stored: signature"):
        expect(page.get_by_text(text)).to_be_visible()


def test_openais_refusals(show):
    page = show(recorded("openai"))
    expect(page.locator(".failed")).to_have_text(["RefusalI will not.", "RefusalNor will I."])


@pytest.mark.parametrize("form", ["python", "wire"])
def test_geminis_parts(show, form):
    page = show(recorded("google.genai")[form])
    expect(page.locator("article > :is(.part, .call, .result)")).to_have_text(
        [
            "Run them.",
            "ThinkingHm.",
            'Calls run{"n":1}',
            'Result of run{"output":[12,7,305]}',
            'Error from run{"error":"No"}',
        ]
    )
    expect(page.locator(".failed")).to_have_count(1)


def test_data_that_has_a_role_and_content_keeps_every_field(show):
    posts = [
        {"id": 7, "role": "user", "content": "Hi", SCRIPT: "Ada", "likes": 0, "edited": None},
        {"role": "moderator", "content": "Closed.", "thread": {"title": "Rules"}},
        {"role": "user", "content": [{"type": "video", "seconds": 12}, {"text": "a", "n": 1}]},
    ]
    page = show(posts)
    first, last = page.locator("article").first, page.locator("article").last
    expect(first.locator("> .field")).to_have_text(["id: 7", f"{SCRIPT}: Ada", "likes: 0"])
    expect(first.locator("summary")).to_have_text("Also stored: edited")
    expect(page.get_by_text("Rules")).to_be_visible()
    expect(last.locator(".part")).to_have_text(
        ['{"type":"video","seconds":12}', '{"text":"a","n":1}']
    )
    assert page.evaluate("window.ran") is None
