"""Finding things: true counts, what a search passes over, the order of lists, and the look-up."""

import json
import os
import re
from dataclasses import asdict

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from artifact_stash import NamedArtifacts, dehydrate_value, open_store
from artifact_stash.integrations import save_state
from artifact_stash.viewer import create_app
from tests.conftest import on
from tests.support.backends import folder_of
from tests.viewer.demo import png
from tests.viewer.dumping import dumped, save_dumped
from tests.viewer.using import SCRIPT, paste, press

pytestmark = pytest.mark.browser


def search(page, text):
    """Search the chosen scope or the store, and return the line that says what was found."""
    page.get_by_label("Search all artifacts").fill(text)
    page.keyboard.press("Enter")
    return page.locator("main .bar.search > span")


def client_of(store):
    return TestClient(create_app(store, authorize=lambda request: True))


def events_of(store, **query):
    reply = client_of(store).get("/page/search", params=query)
    return [json.loads(line) for line in reply.text.splitlines()]


def test_every_line_is_counted_though_few_are_shown(spy, visit, monkeypatch):
    spy.store().scope("a").put("a needle\n" * 2000)
    page = visit()
    expect(search(page, "needle")).to_have_text(
        "Done. 2,000 lines found in 1 artifact. Searched 1 artifact (18.0 kB). Showing 20 lines."
    )
    expect(page.locator(".across .all")).to_contain_text("Showing 20 of 2,000 lines")

    monkeypatch.setattr("artifact_stash.viewer.searching._MOST_LINES", 30)
    monkeypatch.setattr("artifact_stash.viewer.searching._MOST_LISTED", 3)
    monkeypatch.setattr("artifact_stash.viewer.searching._SECONDS_BETWEEN_COUNTS", 0)
    for number in range(5):
        spy.store().scope("b").put(f"needle {number}\n" * 25)
        spy.store().scope("b").put(png(1, number + 1))
    page = visit(path="#scope=b")
    expect(search(page, "needle")).to_have_text(
        re.compile(r"Done. 125 lines found in 5 .* Showing 30 lines. Listing 3 .* Passed over 5")
    )
    expect(page.locator(".across mark")).to_have_count(30)
    expect(page.locator(".remarks summary")).to_contain_text("The first 3 are listed")


@pytest.mark.parametrize("save", [save_state, save_dumped])
def test_a_large_message_is_searched(spy, save):
    content = "Größe\n" * 50_000 + "the Nädel"
    message = {"type": "human", "content": content}
    save([dumped("Message", **message) if save is save_dumped else message], spy.store().scope("a"))
    assert events_of(spy.store(), q="Nädel")[-1]["lines"] == 1
    assert events_of(spy.store(), q="Größe")[-1]["lines"] == 50_000


def test_what_is_passed_over_is_named(tmp_path, browser, serve, monkeypatch):
    monkeypatch.setattr("artifact_stash.reading.saved.LARGEST_DECODED", 10_000)
    store = open_store(tmp_path, fsync=False)
    scope = store.scope(SCRIPT)
    scope.put("a needle")
    save_dumped([dumped("Message", content="x" * 400_000 + " needle")], scope)
    damaged, lost, picture = scope.put("needle 1"), scope.put("needle 2"), scope.put(png())
    slow = scope.put("a" * 5000 + "!")
    (tmp_path / folder_of(damaged) / "data").write_text("NEEDLE 1")
    (tmp_path / folder_of(lost) / "data").unlink()
    store.encrypted(bytes(32)).put("a needle")
    with browser.new_page() as page:
        page.goto(serve(create_app(store)) + "/#grep=needle|^(a|aa)%2B$&regex=true")
        expect(page.locator("main .bar.search > span")).to_have_text(
            re.compile(r"Done. 2 lines found in 2 artifacts. Searched 2 .* Passed over 5")
        )
        groups = page.locator(".remarks details")
        for reason, ref in [
            ("2 damaged artifacts", damaged),
            ("2 damaged artifacts", lost),
            ("took too long", slow),
            ("1 picture or binary", picture),
        ]:
            expect(groups.filter(has_text=reason)).to_contain_text(ref.artifact_id[-12:])
        expect(groups.filter(has_text="too large to decode")).to_contain_text("saved state")
        expect(groups.filter(has_text="1 encrypted folder")).to_be_visible()
        expect(page.locator("#list-status")).to_contain_text("1 encrypted folder is not listed")
        assert page.evaluate("window.ran") is None


def test_matches_before_damage_are_not_taken_for_all(tmp_path):
    text = "a needle\n" * 200 + "filler\n" * 2_000_000
    ref = open_store(tmp_path).put(text)
    (tmp_path / folder_of(ref) / "data").write_text(text[:-1] + "!")
    events = events_of(open_store(tmp_path), q="needle")
    hit = [event for event in events if "matches" in event][-1]
    assert (hit["count"], hit["is_whole"], events[-1]["searched"]) == (200, False, 0)
    assert [event["remark"]["id"] for event in events if "remark" in event] == [ref.artifact_id]


def test_an_outage_is_not_taken_for_the_end_of_a_search(spy, visit):
    spy.store().put("a needle")
    page = visit()
    spy.fail("read")
    expect(search(page, "needle")).to_have_text(re.compile("Failed.* The rest was not searched"))


def test_a_search_keeps_its_text_options_and_place(spy, visit):
    for number in range(10):
        spy.store().put(f"needle {number}\n" * 15)
    page = visit()
    box, pattern = page.get_by_label("Search all artifacts"), page.get_by_label("Pattern")
    expect(search(page, "needle")).to_contain_text("Done. 150 lines")
    box.fill("ne+dle [0-4]")
    pattern.check()
    expect(page.locator(".across mark")).to_have_count(75)
    expect(search(page, r"ne+dle \d")).to_contain_text("Done. 150 lines")
    expect(pattern).to_be_checked()

    hit = page.locator(".across a:has(mark)").nth(121)
    for go_back in (page.go_back, lambda: press(page, "Back to results")):
        hit.scroll_into_view_if_needed()
        place = hit.bounding_box()
        hit.click()
        expect(page.locator(".lines mark")).to_be_visible()
        expect(box).to_have_value(r"ne+dle \d")
        go_back()
        expect(hit).to_be_focused()
        expect(pattern).to_be_checked()
        assert hit.bounding_box() == place
    page.reload()
    expect(hit).to_be_focused()
    page.keyboard.press("ArrowUp")
    above = page.locator(".across a:has(mark)").nth(120)
    expect(above).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".chosen")).to_have_attribute("data-line", "1")
    page.go_back()
    expect(above).to_be_focused()


@on("file", "minio")
def test_a_hit_has_its_name_and_shows_what_was_overwritten(store, browser, serve):
    store = store.encrypted(bytes(32))
    files = NamedArtifacts(store.scope("chat"))
    for text in ("nothing", "10%\rretry 3 failed\r100% of all is done\r\n", "nothing again"):
        files.save("build.log", text)
    with browser.new_page() as page:
        page.goto(serve(create_app(store)))
        expect(search(page, "failed")).to_contain_text("Done. 1 line found")
        expect(page.locator(".across li")).to_contain_text("chat build.log, version 1")
        line = page.locator(".across code")
        expect(line).to_have_text("retry 3 failed(a carriage return overwrote this)")
        line.click()
        expect(page.get_by_label("Version", exact=True)).to_have_value("1")
        expect(search(page, "is done")).to_contain_text("Done. 1 line found")
        expect(line).to_have_text("100% of all is done")


def test_a_ref_opens_whatever_its_metadata_and_preview_hold(spy, visit):
    scope = spy.store().scope("a")
    other = scope.put("other")
    metadata = {"note": 'a } and a "', "in": {"lc": 1}, "role": "user", "from": other.artifact_id}
    ref = scope.put("text", metadata=metadata)
    marker = dehydrate_value('{"role": "user"}\n' * 2000, scope)
    as_json = json.dumps(asdict(ref))
    page = visit()
    for text, wanted in [
        *[(text, ref.artifact_id) for text in (as_json, json.dumps(as_json), repr(asdict(ref)))],
        (repr(ref), ref.artifact_id),
        (json.dumps(marker), marker["artifact_ref"]["artifact_id"]),
    ]:
        expect(visit(other).locator("main h2")).to_have_text(other.artifact_id)
        paste(page, text)
        expect(page.locator("main h2")).to_have_text(wanted)


def test_a_scopes_name_leads_to_the_scope(spy, visit):
    names = ["thread-1", "user 7/Zoë & co", "deadbeef", "thread-12"]
    for name in names:
        spy.store().scope(name).put("x")
    page = visit()
    for text, name in [*zip(names, names, strict=True), (' "thread-1", ', "thread-1")]:
        paste(page, text)
        expect(page.locator("#scopes a[aria-current] .name")).to_have_text(name)
    paste(page, "thread")
    expect(page.locator("#scopes .name")).to_have_text(["thread-1", "thread-12"])
    spy.fail("list")
    paste(page, "deadbeef")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("the service is down")


def test_a_part_is_counted_while_hidden_and_first_when_largest(spy, visit):
    scope = spy.store().scope("a")
    scope.put("x" * 21_000_000, metadata={"kind": "part", "state": 2})
    NamedArtifacts(scope).save("notes", "small")
    page = visit(path="#scope=a")
    status = page.locator("#list-status p")
    expect(status).to_have_text("Showing 1 of 2 artifacts and 1 name. 1 block or part is hidden.")
    page.get_by_label("Order").select_option("size")
    expect(page.locator("#rows .detail").first).to_contain_text("21.0 MB")
    expect(status).to_have_text("Showing 2 artifacts and 1 name.")


def test_a_large_store_sorts_on_request(tmp_path, browser, serve, monkeypatch):
    monkeypatch.setattr("artifact_stash.viewer.finding._MOST_SORTED", 2)
    store = open_store(tmp_path, fsync=False)
    for name, size, used in [("a", 2, 1), ("b", 3, 2), ("c", 1, 3)]:
        ref = store.scope(name).put("x" * size)
        for path in (tmp_path / folder_of(ref)).parent.rglob("*"):
            os.utime(path, (used * 1000, used * 1000))
    with browser.new_page() as page:
        page.goto(serve(create_app(store)))
        expect(page.get_by_label("Order")).to_have_value("none")
        for order, scope_order, names in [("size", "size", "bac"), ("latest", "used", "cba")]:
            page.get_by_label("Order").select_option(order)
            expect(page.locator("#rows .scope")).to_have_text([*names])
            page.get_by_label("Sort scopes").select_option(scope_order)
            expect(page.locator("#scopes .name")).to_have_text(["All artifacts", *names])
        page.reload()
        expect(page.locator("#scopes .name")).to_have_text(["All artifacts", *"cba"])


def test_sorted_scopes_come_in_pages_and_keep_to_the_viewers_scope(spy):
    for number in range(7):
        spy.store().scope(f"run {number}").put("x" * (number // 2))
    client, names, cursor = client_of(spy.store()), [], ""
    while cursor is not None:
        page = client.get(f"/api/scopes?sort=size&limit=2&cursor={cursor}").json()
        names += [row["scope"][-1] for row in page["scopes"]]
        cursor = page["next_cursor"]
    assert names == [*"6452301"]
    for query in ("sort=age", "cursor=x", "cursor=31"):
        assert client.get(f"/api/scopes?{query}").status_code == 400

    client = client_of(spy.store().scope("run 2"))
    assert [row["scope"] for row in client.get("/api/scopes?sort=used").json()["scopes"]] == [
        "run 2"
    ]
    assert client.get("/page/scope?scope=run 2").json()["count"] == 1
    assert client.get("/page/scope?scope=run 3").status_code == 404


def test_the_chosen_scope_stays_in_the_list(spy, visit):
    for number in range(60):
        spy.store().scope(f"thread-{number:02}").put("x")
    page = visit()
    scopes, chosen = page.locator("#scopes a"), page.locator("#scopes a[aria-current]")
    page.locator("#scope-status").get_by_role("button", name="Load more").click()
    scopes.filter(has_text="thread-57").click()
    spy.store().scope("thread-60").put("x")
    press(page, "Refresh")
    expect(scopes).to_have_count(62)
    expect(chosen).to_be_in_viewport()
    page.reload()
    expect(chosen).to_contain_text("thread-57")
    page.locator("#scope-status").get_by_role("button", name="Load more").click()
    expect(scopes).to_have_count(62)


def test_a_narrow_window_has_room_for_the_list_and_a_way_back_to_it(spy, visit):
    for number in range(20):
        spy.store().scope(f"thread-{number}").put(f"text {number}")
    page = visit()
    page.set_viewport_size({"width": 400, "height": 700})
    rows = page.locator("#rows a")
    expect(rows).to_have_count(20)
    assert (
        page.locator("#row-pane").bounding_box()["height"] > 6 * rows.first.bounding_box()["height"]
    )
    rows.nth(9).click()
    expect(page.locator(".lines")).to_be_in_viewport()
    press(page, "↑ Scopes and artifacts")
    expect(rows.nth(9)).to_be_focused()
    expect(rows.nth(9)).to_be_in_viewport()
