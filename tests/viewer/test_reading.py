"""Searching, comparing and formats, with real input events."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from artifact_stash import NamedArtifacts, open_store
from artifact_stash.maintenance import copy_artifacts
from artifact_stash.viewer import create_app
from tests.support.backends import folder_of, read, write
from tests.viewer.using import SCRIPT, paste, press, top_line

pytestmark = pytest.mark.browser
LOG = "".join(f"2026-01-01 10:00:00,{n % 1000:03} INFO step {n}\n" for n in range(1, 9000))
DIFF = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n--- comment\n+++ x\n same\n"


def find(page, text, label="Search this artifact"):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def test_the_wheel_scrolls_a_log_both_ways(spy, visit):
    page = visit(spy.store().put(LOG))
    page.locator(".lines").hover()
    page.mouse.wheel(0, 2000)
    page.wait_for_url(re.compile("line="))
    down = top_line(page)
    page.mouse.wheel(0, -1000)
    page.wait_for_url(lambda url: f"line={down}" not in url)
    assert 1 < top_line(page) < down


@pytest.mark.parametrize(
    "text", [LOG, json.dumps(["😀", *LOG.splitlines()], ensure_ascii=False)], ids=["log", "json"]
)
def test_a_match_is_marked_in_the_list_in_the_text_and_after_a_reload(spy, visit, text):
    find(page := visit(spy.store().put(text)), "STEP 7777")
    expect(page.locator(".matches mark")).to_have_text("step 7777")
    expect(page.locator(".matches mark")).to_be_in_viewport()
    page.locator(".matches a").click()
    for _ in range(2):
        expect(page.locator(".lines mark")).to_have_text("step 7777")
        expect(page.locator(".lines mark")).to_be_in_viewport()
        page.reload()


def test_load_more_goes_on_with_the_search_that_was_made(spy, visit):
    find(page := visit(spy.store().put(LOG)), "step 1")
    expect(page.locator(".matches mark")).to_have_count(50)
    page.get_by_label("Search this artifact").fill("INFO")
    press(page, "Load more")
    expect(page.locator(".matches mark")).to_have_text(["step 1"] * 100)


def test_a_search_of_all_artifacts_arrives_as_it_goes_and_can_be_stopped(spy, visit):
    for number in range(3):
        spy.store().scope(f"chat-{number}").put(f"one\na Needle {number}\n")
    refs = sorted(spy.store().list(), key=lambda entry: entry.artifact_id)
    released = threading.Event()
    expect((page := visit()).locator("#rows a")).to_have_count(3)
    spy.before = lambda _, key: refs[2].artifact_id in key and released.wait(60)
    find(page, "needle", "Search all artifacts")
    status = page.locator("main .bar")
    expect(status).to_contain_text("Searching. 2 lines found in 2 artifacts")
    press(page, "Stop")
    expect(status).to_contain_text("Stopped. 2 lines")
    released.set()
    page.locator("#scopes a", has_text="chat-1").click()
    find(page, "needle", "Search all artifacts")
    expect(status).to_contain_text("Done. 1 line found in 1 artifact")
    expect(page.locator(".across li")).to_contain_text(re.compile("chat-1.*2a Needle 1"))
    page.locator(".across mark").click()
    expect(page.locator(".chosen mark")).to_have_text("Needle")
    spy.fail("read")
    page.go_back()
    press(page, "Refresh")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("the service is down")


def test_versions_are_compared_chosen_by_keyboard_and_refreshed(spy, visit):
    files = NamedArtifacts(spy.store().scope("chat"))
    for word in ("red", "green", "blue"):
        files.save("a.txt", f"{LOG}It is {word} now.\n")
    (page := visit(path="#scope=chat")).locator("#rows a", has_text="3 versions").click()
    page.get_by_label("Compare with version").select_option("0")
    expect(page.locator(".compared .removed mark")).to_have_text("red")
    expect(page.locator(".compared .added")).to_have_text("+It is blue now.")
    version = page.get_by_label("Version", exact=True)
    version.focus()
    for text in ("+It is green now.", "No difference"):
        page.keyboard.press("ArrowDown")
        expect(page.get_by_label("Preview")).to_contain_text(text)
        expect(version).to_be_focused()
    files.save("a.txt", "new")
    press(page, "Refresh")
    expect(version.locator("option")).to_have_count(4)

    find(page, spy.store().put(LOG * 9).uri, "Compare with an id")
    expect(page.get_by_role("alert")).to_contain_text("the limit for this is 2,000,000")
    page.locator("#scopes a", has_text="All artifacts").click()
    expect(page.locator("main")).to_contain_text("Choose an artifact")


def test_markdown_is_formatted_and_stays_text(spy, visit):
    text = f"# Plan\n\n- **one** {SCRIPT}\n- [x](javascript:alert(1)) ![shot](http://127.0.0.1:1/a.png)\n\n```diff\n{DIFF}```\n"
    page = visit(spy.store().put(text, media_type="text/markdown"))
    expect(page.locator(".markdown h1")).to_have_text("Plan")
    expect(page.locator(".markdown li").first).to_have_text(f"one {SCRIPT}")
    expect(page.locator(".markdown .removed")).to_have_text(["--- comment"])
    assert page.locator("main :is(img, script), .markdown a").count() == 0


def test_each_format_is_taken_for_what_it_is(spy, visit):
    page = visit(spy.store().put(DIFF, media_type="text/x-diff"))
    expect(page.locator(".lines :is(.removed, .added)")).to_have_text(["--- comment", "+++ x"])
    visit(spy.store().put("Umsätze\r\rStadt;Umsatz, netto\rKöln;1,5\r", media_type="text/csv"))
    expect(page.locator("th, td")).to_have_text(["", "Stadt", "Umsatz, netto", "1", "Köln", "1,5"])
    visit(spy.store().put('{"a": 1}\n{"a": 2}\n{"a', media_type="application/x-ndjson"))
    expect(page.locator(".literal")).to_have_text(["1", "2"])
    visit(spy.store().put('{"a": "é"}'.encode("utf-16")))
    expect(page.locator(".string")).to_have_text("é")
    visit(spy.store().put('{"a": oops', media_type="application/json"))
    expect(page.locator(".content")).to_contain_text("not valid JSON")
    visit(spy.store().put("x" * 3_000_000))
    press(page, "Next")
    expect(page.locator(".content .bar").first).to_contain_text("characters 32,768 to")


def test_orders_and_ages_are_true(spy, visit, monkeypatch):
    origin = open_store("memory://")
    NamedArtifacts(origin.scope("a")).save("name", "12345")
    old = [origin.scope("a").put("x" * size) for size in (1, 9)][0]  # noqa: RUF015
    copy_artifacts(origin, spy.store())
    key = f"{folder_of(old)}/metadata.json"
    write(
        spy,
        key,
        json.dumps(
            {**json.loads(read(spy, key)), "created_at": "2020-01-01T00:00:00+00:00"}
        ).encode(),
    )
    details = (page := visit(path="#scope=a&sort=size")).locator("#rows .detail")
    expected = [
        "9 B · stored",
        "5 B · saved",
        "5 B · stored",
        "1 B · created .* y ago, copied just now",
    ]
    expect(details).to_have_text([*map(re.compile, expected)])
    monkeypatch.setattr("artifact_stash.viewer.finding._MOST_SORTED", 2)
    visit()
    expect(page.get_by_label("Order")).to_have_value("none")


def test_all_that_is_pasted_is_shown_in_view_and_an_error_gives_way(spy, visit):
    refs = [spy.store().put(f"{n}") for n in range(260)]
    (page := visit(refs[-1])).set_viewport_size({"width": 360, "height": 500})
    paste(page, "no id here")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.locator("#rows a[aria-current]").click()
    expect(page.locator("main h2")).to_have_text(refs[-1].artifact_id)
    paste(page, " ".join(ref.artifact_id for ref in refs))
    expect(page.locator(".several h2")).to_have_text("260 artifacts")
    expect(page.locator(".several h2")).to_be_in_viewport()


def test_the_pages_routes_keep_to_the_scope_and_to_authorize(spy):
    own = spy.store().scope("a").put("a,b\n1,2\n").artifact_id
    hidden = [
        spy.store().scope("b").put("secret").artifact_id,
        spy.store().put("secret").artifact_id,
    ]
    app = create_app(spy.store().scope("a"), authorize=lambda request: "key" in request.headers)
    client = TestClient(app, headers={"key": "1"})
    paths = [route.path for route in app.routes if route.path.startswith("/page/")]
    for other in hidden:
        for path in (path.replace("{id}", other) for path in paths if "{id}" in path):
            assert client.get(path, params={"against": own, "q": "s"}).status_code == 404
        assert client.get(f"/page/{own}/compare?against={other}").status_code == 404
    assert client.get("/page/search?q=secret&scope=b").status_code == 404
    assert (
        client.get("/page/search?q=secret")
        .text.splitlines()[-1]
        .startswith('{"searched": 1, "bytes": 8, "lines": 0')
    )
    for path in paths:
        assert TestClient(app).get(path.replace("{id}", own)).status_code == 403
    assert TestClient(app).post("/page/pasted", content="[]").status_code == 403
    assert client.post("/page/pasted", content="[[" * 50_000).status_code == 400
