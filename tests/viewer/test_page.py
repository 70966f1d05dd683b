import base64
import json
import re
import threading
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from artifact_stash import NamedArtifacts, dehydrate_value
from artifact_stash.viewer import create_app
from tests.conftest import on
from tests.support.backends import folder_of, write
from tests.viewer.demo import png
from tests.viewer.using import SCRIPT, lines, paste, press, top_line

PIXEL = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")


pytestmark = pytest.mark.browser


def test_scopes_are_filtered_as_you_type_and_their_artifacts_are_in_order(spy, visit):
    store = spy.store()
    for number in range(60):
        store.scope(f"thread-{number:02}").put("x")
    scope = store.scope("Billing/fix")
    scope.put("\n\x1b[1mfirst line\x1b[0m\n" + "x" * 1500, metadata={"tool_name": "shell"})
    scope.put(png())
    scope.put('{"a":\n 1}')
    page = visit()
    scopes, rows = page.locator("#scopes a"), page.locator("#rows a")
    expect(scopes).to_have_count(51)
    page.get_by_label("Filter scopes").press_sequentially("billing")
    expect(scopes).to_have_text([re.compile(r"Billing/fix[\d.]+ kB · just now")])
    scopes.click()
    expect(rows.locator(".name")).to_have_text(["json", "image", "textshell"])
    expect(rows.locator(".first")).to_have_text(['{"a": 1}', "first line"])
    expect(rows.locator("img")).to_have_js_property("naturalWidth", 240)
    page.get_by_label("Order").select_option("size")
    expect(rows.locator(".kind")).to_have_text(["image", "text", "json"])

    rows.nth(1).click()
    page.reload()
    expect(page.get_by_label("Filter scopes")).to_have_value("billing")
    expect(rows.nth(1)).to_have_attribute("aria-current", "page")
    expect(page.locator(".lines")).to_contain_text("first line")
    page.go_back(), page.go_back()
    expect(rows.locator(".kind")).to_have_text(["json", "image", "text"])


def test_each_list_is_one_tab_stop_and_all_fits_a_narrow_window(spy, visit):
    for number in range(101):
        ref = spy.store().put(f"plain {number}\n" * 9000)
    page = visit(ref)
    rows = page.locator("#rows a")
    expect(rows).to_have_count(100)
    expect(page.locator(".lines > div").first).to_have_text("plain 100")
    for _ in range(12):
        page.keyboard.press("Tab")
    assert page.evaluate("document.querySelector('main').contains(document.activeElement)")
    page.get_by_role("button", name="Load more").press("Enter")
    expect(rows.nth(100)).to_be_focused()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    page.reload()
    expect(rows).to_have_count(101)
    expect(rows.nth(99)).to_be_in_viewport()
    expect(page.locator(".lines > div").first).to_have_text("plain 1")

    page.set_viewport_size({"width": 320, "height": 600})
    edges = page.locator("button, input, select, a").evaluate_all(
        "nodes => nodes.map(node => node.getBoundingClientRect().right)"
    )
    assert max(edges) <= 320 >= page.evaluate("document.documentElement.scrollWidth")


def test_a_trace_line_an_escaped_marker_and_a_short_id_are_all_found(spy, visit):
    scope = spy.store().scope("a")
    other = json.dumps(dehydrate_value("x" * 30_000, scope, preview_chars=0))
    markers = [dehydrate_value(f"{n} it's {other}\n" * 200, scope) for n in range(6)]
    ids = [marker["artifact_ref"]["artifact_id"] for marker in markers]
    page = visit()
    paste(page, json.dumps({"a": markers[:3], "b": json.dumps(markers[3:])}))
    expect(page.locator(".several .id")).to_have_text([f"…{i[-12:]}" for i in ids])
    page.locator(".several a").nth(4).click()
    expect(page.locator("h2")).to_have_text(ids[4])
    for number, text in enumerate(
        [json.dumps(json.dumps(markers[0])), repr(markers[1]), f"…{ids[2][-12:]}", ids[3][-12:]]
    ):
        paste(page, text)
        expect(page.locator("h2")).to_have_text(ids[number])


def test_a_pasted_marker_opens_and_can_be_copied_and_downloaded(spy, visit):
    other = spy.store().put("other")
    text = f"{other.artifact_id}\n" + "line\n" * 5000
    marker = dehydrate_value(text, spy.store().scope("a"))
    page = visit()
    page.keyboard.press("/")
    page.keyboard.insert_text(json.dumps(marker))
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text(marker["artifact_ref"]["artifact_id"])
    page.get_by_role("button", name="Copy ref").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == marker["artifact_ref"]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert Path(download.value.path()).read_text() == text


def test_a_long_log_reads_on_as_you_scroll_and_keeps_its_place(spy, visit):
    page = visit(spy.store().put("".join(f"line é {n}\r\n" for n in range(1, 200_001))))
    expect(page.locator(".content .bar").first).to_contain_text("Scroll for more")
    first = len(lines(page))
    page.locator(".lines").evaluate("view => view.scrollTop = view.scrollHeight")
    expect(page.locator(f'[data-line="{first + 1}"]')).to_be_attached()
    assert lines(page) == [[n, f"line é {n}"] for n in range(1, len(lines(page)) + 1)]
    place = top_line(page)
    page.wait_for_url(re.compile(f"line={place}"))
    page.reload()
    expect(page.locator(f'[data-line="{place}"]')).to_be_in_viewport()

    press(page, "End")
    expect(page.locator('[data-line="200000"]')).to_be_in_viewport()
    page.get_by_label("Go to line").fill("123456")
    page.keyboard.press("Enter")
    expect(page.locator(".chosen")).to_have_text("line é 123456")
    expect(page.locator(".chosen")).to_be_in_viewport()
    assert all(text == f"line é {number}" for number, text in lines(page))


def test_quick_presses_all_count(spy, visit):
    page = visit(spy.store().put(("x" * 31 + "\n") * 20_000))  # 1,024 lines to a page
    expect(page.locator(".lines > div")).to_have_count(1024)
    spy.before = lambda operation, key: time.sleep(0.03)
    buttons = "[...document.querySelectorAll('button')]"
    for name, times, line in [("Next", 5, 5121), ("Start", 1, 1)]:
        page.evaluate(
            f"for (n = 0; n < {times}; n++) {buttons}.find(b => b.textContent == '{name}').click()"
        )
        expect(page.locator(f'[data-line="{line}"]')).to_be_in_viewport()


def test_a_search_leads_to_its_line_even_in_one_enormous_line(spy, visit):
    page = visit(spy.store().put("ok\n" * 90_000 + "a Needle\n" + "😀é" * 50_000 + "needle!"))
    page.get_by_label("Search this artifact").fill("needle")
    page.keyboard.press("Enter")
    expect(page.locator(".total")).to_have_text("2 matches")
    page.reload()
    page.locator(".matches a").first.click()
    expect(page.locator(".chosen")).to_have_text("a Needle")
    page.locator(".matches a").last.click()
    expect(page.locator(".chosen")).to_have_text("😀é" * 100 + "needle!")
    page.get_by_label("Pattern").check()
    page.get_by_label("Search this artifact").fill("(")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The pattern is not valid")


def test_terminal_output_is_shown_as_a_terminal_shows_it(spy, visit):
    output = (
        "\x1b]0;title\x07\x1b[1;31mFAILED\n\x1b[38;2;1;2;3mrgb\x1b[m \x1b(Bplain\n"
        "10% of it\r100%\x1b[K\n12345\rab\n|\b/\b-\x1b[?25h\n\x1b[2K\x1b[1G\tdone\r\n"
    )
    page = visit(spy.store().put(output))
    expect(page.locator(".lines > div")).to_have_count(6)
    assert [text for _, text in lines(page)] == [
        "FAILED",
        "rgb plain",
        "100%",
        "ab345",
        "-",
        "\tdone",
    ]
    expect(page.locator(".lines .bold").first).to_have_css("color", "rgb(179, 38, 30)")
    expect(page.locator(".lines .bold").last).to_have_css("color", "rgb(1, 2, 3)")
    visit(spy.store().put("\x1b[36m@@ -1 +1 @@\x1b[m\n\x1b[31m-old\x1b[m\n+new\n"))
    expect(page.locator(".lines")).to_contain_text("+new")
    page.get_by_label("Show as").select_option("Diff")
    expect(page.locator(".added")).to_have_text("+new")
    expect(page.locator(".removed")).to_have_text("-old")


def test_json_is_a_tree_and_csv_a_table(spy, visit):
    store = spy.store()
    marker = dehydrate_value("inner\n" * 5000, store)
    value = {
        "id": 12345678901234567890,
        "who": "Zoë\nBo",
        "file": marker,
        "rows": [[n] for n in range(5000)],
    }
    page = visit(store.put(json.dumps(value)))
    expect(page.locator(".literal").first).to_have_text("12345678901234567890")
    assert page.locator(".string").first.inner_text() == "Zoë\nBo"
    press(page, "Show more (4,800 left)")
    expect(page.get_by_role("button", name="4,600 left")).to_be_attached()
    page.get_by_label("Show as").select_option("Text")
    expect(page.locator(".lines > div")).to_have_count(1)
    page.go_back()
    page.locator(".tree .ref").click()
    expect(page.locator("h2")).to_have_text(marker["artifact_ref"]["artifact_id"])

    visit(store.put(json.dumps("a tool's\nplain result")))
    expect(page.locator(".lines > div")).to_have_text(["a tool's", "plain result"])
    visit(store.put('a,b\r\n1,"x,""y""\nz"\r\n2,\r\n3,c\r\n', media_type="text/csv"))
    expect(page.locator("th")).to_have_text(["", "a", "b"])
    assert page.locator("td").all_text_contents() == [
        "1",
        "1",
        'x,"y"\nz',
        "2",
        "2",
        "",
        "3",
        "3",
        "c",
    ]


@pytest.mark.parametrize(
    ("data", "media_type", "shown", "extension"),
    [
        (PIXEL, "image/gif", PIXEL, ".gif"),
        (png(), None, png(), ".png"),
        (f"data:image/png;base64,{base64.b64encode(png()).decode()}", None, png(), ".png"),
        (base64.b64encode(png()).decode(), None, png(), ".png"),
        ("été".encode(), None, "été", ".txt"),
        ("été", "text/plain; charset=latin-1", "été", ".txt"),
        ("╔é╗", "text/plain; charset=cp437", "╔é╗", ".txt"),
        (b"\0AB", None, "00 41 42", ".bin"),
    ],
    ids=range(8),
)
def test_it_shows_and_downloads_what_the_bytes_are(spy, visit, data, media_type, shown, extension):
    page = visit(spy.store().put(data, media_type=media_type))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    stored = Path(download.value.path())
    if isinstance(data, str) and isinstance(shown, bytes):
        with page.expect_download() as download:
            page.get_by_role("link", name="Save the picture").click()
    assert download.value.suggested_filename.endswith(extension)
    if isinstance(shown, str):
        expect(page.locator(".lines, .hex")).to_contain_text(shown)
    else:
        page.wait_for_function("() => document.querySelector('.image img')?.naturalWidth")
        assert Path(download.value.path()).read_bytes() == shown
        assert stored.read_bytes() == (data.encode() if isinstance(data, str) else data)


def test_it_says_what_is_verified_and_reports_damage(spy, visit):
    small, large = (spy.store().put("a line\n" * count) for count in (220_000, 1_300_000))
    page = visit(small)
    expect(page.locator(".verdict")).to_have_text("Verified")
    visit(large)
    expect(page.locator(".verdict")).to_contain_text("Not verified")
    press(page, "Verify")
    expect(page.locator(".verdict")).to_have_text("Verified")
    for ref in (small, large):
        write(spy, f"{folder_of(ref)}/data", spy.store().get(ref).data[:-1] + b"!")
    expect(visit(small).locator(".verdict")).to_contain_text("Damaged")
    page.get_by_role("link", name="Download").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be downloaded")
    visit(large).get_by_role("link", name="Download").click()
    expect(page.locator(".verdict")).to_contain_text("SHA-256 does not match")


@on("s3")
def test_an_s3_store_can_be_browsed_and_its_failure_is_shown(relay, relayed, browser, serve):
    relayed.scope("chat").put("needle\n" * 20_000)
    with browser.new_page() as page:
        page.goto(serve(create_app(relayed)))
        page.locator("#scopes a", has_text="chat").click()
        page.locator("#rows a").click()
        expect(page.locator(".verdict")).to_have_text("Verified")
        press(page, "End")
        expect(page.locator('[data-line="20000"]')).to_be_in_viewport()
        relay.inject(403)
        press(page, "Refresh")
        expect(page.locator("#list-status")).to_contain_text("Cannot list the store")


def test_a_store_that_hangs_is_not_taken_for_an_empty_one(spy, visit):
    spy.store().put("text")
    released = threading.Event()
    spy.before = lambda operation, key: released.wait(60)
    page = visit()
    expect(page.locator("#list-status")).to_contain_text("Still waiting for the store")
    released.set()
    expect(page.locator("#rows a")).to_have_count(1)


@pytest.mark.parametrize("media_type", ["text/html", "image/svg+xml"])
def test_stored_scripts_stay_text(spy, visit, media_type):
    document = f'<svg xmlns="http://www.w3.org/2000/svg">{SCRIPT}</svg>'
    ref = spy.store().scope(SCRIPT).put(document, media_type=media_type, metadata={SCRIPT: SCRIPT})
    page = visit(ref)
    for part in (".lines", ".metadata dt", ".metadata dd", ".facts button", "#rows .scope"):
        expect(page.locator(part).first).to_contain_text(SCRIPT)
    expect(page.locator("#scopes")).to_contain_text(SCRIPT)
    assert page.locator("body script, body img, body svg").count() == 0
    assert page.evaluate("window.ran") is None
    visit(path=f"api/artifacts/{ref.artifact_id}/data")
    expect(page.locator("body")).to_have_text(document)
    assert page.evaluate("window.ran") is None


def test_empty_and_error_states_say_what_happened(spy, visit):
    page = visit()
    expect(page.locator("#list-status")).to_contain_text(re.compile("This store is empty.*--store"))
    kept = spy.store().put("text")
    expect(page.locator("#rows a")).to_have_count(1)
    spy.store().delete(gone := spy.store().put("x"))
    expect(visit(gone).get_by_role("alert")).to_contain_text("No such artifact")
    spy.fail("read")
    expect(visit(kept).locator("main").get_by_role("alert")).to_contain_text("the service is down")
    spy.fail("list")
    page.reload()
    expect(page.locator("#list-status")).to_contain_text("the service is down")
    spy.mend()
    page.locator("#list-status").get_by_role("button", name="Try again").click()
    expect(page.locator("#rows a")).to_have_count(1)
    spy.store().put("more")
    press(page, "Refresh")
    expect(page.locator("#rows a")).to_have_count(2)


def test_the_theme_follows_the_system_until_one_is_chosen(visit):
    page = visit()
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_scopes_names_lead_to_their_versions(visit, spy):
    files = NamedArtifacts(spy.store().scope("chat"))
    for text in ("first draft", "second draft", "first draft"):
        files.save(SCRIPT, text)
    page = visit(path="#scope=chat")
    page.locator("#rows a", has_text="3 versions").click()
    expect(page.get_by_role("heading", name=SCRIPT)).to_be_visible()
    expect(page.get_by_label("Preview")).to_contain_text("first draft")
    expect(page.get_by_label("Version", exact=True)).to_have_value("2")
    page.get_by_label("Version", exact=True).select_option("1")
    expect(page.get_by_label("Preview")).to_contain_text("second draft")
    page.reload()
    expect(page.get_by_label("Version", exact=True)).to_have_value("1")
    assert page.evaluate("window.ran") is None
