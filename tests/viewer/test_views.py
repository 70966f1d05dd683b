"""The views of one artifact show all that is stored, or say what they leave out."""

import re

import pytest
from playwright.sync_api import expect

from artifact_stash import NamedArtifacts
from tests.viewer.demo import png
from tests.viewer.using import lines, press

pytestmark = pytest.mark.browser
REPORT = "The import failed.\n\n| a | n |\n|---|---|\n| __x__ | 1 |\n| y | 5 |\n"


def find(page, text):
    page.get_by_label("Search this artifact").fill(text)
    page.keyboard.press("Enter")


def test_a_view_is_chosen_and_stays_in_the_address(spy, visit):
    page = visit(spy.store().put(REPORT))
    expect(page.locator(".lines > div")).to_have_text(REPORT.splitlines())
    choice = page.get_by_label("Show as")
    choice.focus()
    page.keyboard.press("m")
    expect(page.locator(".markdown strong")).to_have_text("x")
    expect(choice).to_be_focused()
    page.keyboard.press("ArrowUp")
    page.wait_for_url(re.compile("view=table"))
    page.reload()
    expect(page.locator("td")).to_have_text(["1", "__x__", "1", "2", "y", "5"])
    expect(page.locator(".left-out")).to_contain_text("1 line(s) of text above the table")
    press(page, "Show the text")
    expect(page.locator(".lines > div").first).to_have_text("The import failed.")
    choice.select_option("JSON")
    expect(page.locator(".content")).to_contain_text(re.compile("not valid JSON.*import failed"))


def test_markdown_shows_what_a_page_would_hide(spy, visit):
    NamedArtifacts(spy.store().scope("a")).save(
        "notes.md",
        '<!-- a comment -->\n\n[docs](https://example.com/a "A title") [b](../b.md) ![c](c.png)\n\n'
        "[//]: # (an aside)\n\n7. x\n7. y\n\n```sh title=run\nold\x1b[2Knew\n```\n",
    )
    (page := visit(path="#scope=a")).locator("#rows a", has_text="notes.md").first.click()
    for text in [
        "<!-- a comment -->",
        'docs (https://example.com/a "A title") b (../b.md) [Picture, not loaded: c at c.png]',
        "[//]: # (an aside)",
        "sh title=run",
        "old^[[2Knew",
    ]:
        expect(page.locator(".markdown")).to_contain_text(text)
    expect(page.locator(".markdown li").last).to_have_attribute("value", "7")


def test_what_a_terminal_would_hide_is_named_and_can_be_seen(spy, visit):
    page = visit(spy.store().put("\x1b[31mred\x1b[0m\r\n"))
    expect(page.locator(".lines")).to_have_text("red")
    expect(page.locator(".left-out")).to_be_hidden()
    visit(spy.store().put("\x1b]8;;file.txt\x07link\nERROR 1\rall is well\nplain\n"))
    expect(page.locator(".left-out")).to_contain_text("hide something in 2 lines")
    assert lines(page) == [[1, "link"], [2, "all is well"], [3, "plain"]]
    for hit, line in [("ERROR", "ERROR 1^M all is well"), ("file.txt", "^[]8;;file.txt^Glink")]:
        find(page, hit)
        page.locator(".matches mark", has_text=hit).click()
        expect(page.locator(".chosen mark")).to_have_text(hit)
        expect(page.locator(".chosen")).to_have_text(line)
    press(page, "Show every character")
    expect(page.locator(".lines")).to_contain_text("ERROR 1^M")
    expect(page.locator(".left-out")).to_be_hidden()


@pytest.mark.parametrize(
    "long_line", ["x" * 50_000, "\r 50%|#####     | 5/10" * 20_000], ids=["plain", "progress"]
)
def test_the_wheel_gets_past_a_very_long_line_after_short_ones(spy, visit, long_line):
    page = visit(spy.store().put(f"a\nb\nc\n{long_line}\nthe last line\n"))
    expect(page.locator('[data-line="4"]').first).to_be_in_viewport()
    page.locator(".lines").hover()
    page.mouse.wheel(0, 100_000)
    expect(page.locator('[data-line="5"]')).to_be_attached()
    page.mouse.wheel(0, 100_000)
    expect(page.locator('[data-line="5"]')).to_be_in_viewport()


def test_changes_are_stepped_through_under_the_versions_numbers(spy, visit):
    files = NamedArtifacts(spy.store().scope("a"))
    same = ["0,0\n"] * 3000
    edited = [f"0,{n}\n" if n % 50 == 9 else line for n, line in enumerate(same)]
    for version in (same, same, edited):
        files.save("grid.csv", "".join(version))
    (page := visit(path="#scope=a")).locator("#rows a", has_text="3 versions").click()
    page.get_by_label("Compare with version").select_option("1")
    preview = page.get_by_label("Preview")
    expect(preview).to_contain_text("From version 1 to version 2: 60 lines added, and 60 removed")
    press(page, "Next change")
    expect(page.locator(".current")).to_have_text(["-0,0", "+0,59"])
    page.get_by_role("button", name="Previous change").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    for _ in range(2):
        expect(preview).to_contain_text("Change 60 of 60")
        expect(page.locator('.added.current[data-line="2960"]')).to_be_in_viewport()
        page.reload()


def test_texts_that_differ_only_in_bad_bytes_are_not_called_the_same(spy, visit):
    old, new = (spy.store().put(data, media_type="text/plain") for data in (b"a\xf6", b"a\xfc"))
    page = visit(path=f"#id={new.artifact_id}&against={old.artifact_id}")
    expect(page.get_by_label("Preview")).to_contain_text("Only the bytes differ")
    press(page, "Stop comparing")
    expect(page.locator(".left-out")).to_contain_text("bytes that are not text")


def test_a_search_counts_truly_and_is_kept_on_editing_and_on_going_back(spy, visit):
    text = "n,state\n" + "".join(f"{n},late late\n" for n in range(2000))
    page = visit(spy.store().put(text, media_type="text/csv"))
    find(page, "late")
    expect(page.locator(".total")).to_have_text("4,000 matches in 2,000 lines")
    page.get_by_label("Search this artifact").fill(r"^\d+,")
    page.get_by_label("Pattern").check()
    expect(page.locator(".total")).to_have_text("2,000 matches")
    page.locator(".matches").get_by_role("button", name="Load more").click()
    hit = page.locator(".matches a").nth(80)
    hit.click()
    expect(page.locator(".chosen")).to_have_text("80,late late")
    page.go_back()
    expect(page.locator("th")).to_have_text(["", "n", "state"])
    expect(page.get_by_label("Search this artifact")).to_have_value(r"^\d+,")
    expect(page.get_by_label("Pattern")).to_be_checked()
    expect(hit).to_be_in_viewport()
    expect(hit).to_have_attribute("aria-current", "page")


def test_a_wide_screenshot_goes_to_full_size_on_a_click_and_by_keyboard(spy, visit):
    page = visit(spy.store().put(png(3840, 60)))
    image, pane = page.locator(".image img"), page.locator(".image")
    expect(page.locator(".content .bar")).to_contain_text("3,840")
    fitted = image.bounding_box()["width"]
    assert fitted < 1280
    image.click(position={"x": fitted - 20, "y": 5})
    assert image.bounding_box()["width"] >= 3840
    assert pane.evaluate("pane => pane.scrollLeft") > 2500
    page.keyboard.press("Enter")
    assert image.bounding_box()["width"] == fitted
    page.keyboard.press("Space")
    page.keyboard.press("ArrowRight")
    page.wait_for_function("() => document.querySelector('.image').scrollLeft > 0")
