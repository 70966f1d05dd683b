import asyncio
import inspect
import json
import threading

import pytest
from aisuite.utils.tools import Tools
from hypothesis import given
from hypothesis import strategies as st

from artifact_stash import InMemoryArtifactStore, dehydrate_value, hydrate_value
from artifact_stash.agents import (
    current_store,
    offload_tool,
    read_back_tools,
    record_tool_calls,
    use_store,
)
from tests.support.backends import folder_of, ids, write

BIG = "line\n" * 10_000


def shout(text: str, times: int = 1) -> dict:
    """Shout it.

    Args:
        text: What to shout.
    """
    return {"said": text.upper() * times}


def test_a_tool_takes_markers_and_gives_them(spy):
    with use_store(spy.store().scope("a")) as scope, record_tool_calls() as calls:
        marker = dehydrate_value(BIG, scope)
        result = offload_tool(shout)(marker, times=2)
        assert offload_tool(shout)(text="a") == {"said": "A"}
    assert hydrate_value(result, scope) == {"said": BIG.upper() * 2}
    assert [(c.tool_name, c.argument_artifacts, c.result_artifacts) for c in calls] == [
        ("shout", [marker], [result["said"]]),
        ("shout", [], []),
    ]
    assert current_store() is None
    assert offload_tool(shout)(BIG) == shout(BIG)


def test_frameworks_read_the_same_tool():
    wrapped = offload_tool(max_bytes=2000)(shout)
    assert inspect.signature(wrapped) == inspect.signature(shout)
    assert Tools([wrapped]).tools() == Tools([shout]).tools()


def test_an_argument_without_markers_is_the_callers_own(spy):
    notes = []
    with use_store(spy.store()):
        offload_tool(lambda into: into.append(1))(notes)
    assert notes == [1]


def test_mistakes_fail_before_any_tool_runs():
    with pytest.raises(ValueError, match="max_bytes"):
        offload_tool(max_bytes=1000, on_error="inline")
    with pytest.raises(TypeError, match="not a URL"), use_store("memory://"):
        pass


def test_concurrent_tasks_keep_their_own_store_and_the_loop_does_no_io(spy):
    store, threads = spy.store(), set()
    spy.before = lambda *_: threads.add(threading.current_thread())

    @offload_tool
    async def echo(text: str) -> str:
        await asyncio.sleep(0)
        return text

    async def converse(name):
        with use_store(store.scope(name)), record_tool_calls() as calls:
            await asyncio.sleep(0)
            await echo(await echo(name + BIG))
        return {call.result_artifacts[0]["artifact_ref"]["artifact_id"] for call in calls}

    async def both():
        return await asyncio.gather(converse("a"), converse("b"))

    assert inspect.iscoroutinefunction(echo)
    made = asyncio.run(both())
    assert threading.current_thread() not in threads
    assert made == [ids(store.scope("a")), ids(store.scope("b"))]


def replies(tool, *arguments, max_bytes=16_000):
    offset = 0
    while offset is not None:
        reply = tool(*arguments, offset=offset)
        assert len(json.dumps(reply)) <= max_bytes
        yield reply
        offset = reply["next_offset"]


@pytest.mark.parametrize("charset", ["utf-8", "utf-16"])
def test_pages_and_matches_reach_the_end_of_one_enormous_line(spy, charset):
    text = "".join(f'😀é"{number}\0needle' for number in range(40_000))
    scope = spy.store().scope("a")
    ref = scope.put(text, media_type=f"text/plain; charset={charset}")
    read, search = read_back_tools(scope)
    assert "".join(reply["text"] for reply in replies(read, ref.artifact_id)) == text
    assert read(ref.uri, -6)["text"] == "needle"

    found = [m for reply in replies(search, ref.artifact_id, "99\0n") for m in reply["matches"]]
    assert len(found) == 400
    for match in found:
        assert match["context"] == text[match["offset"] - 150 : match["offset"] + 154]


@given(st.text("ab😀\n", max_size=400), st.text("ab😀", min_size=1, max_size=3))
def test_a_search_finds_what_str_find_does(text, needle):
    scope = InMemoryArtifactStore().scope("a")
    read, search = read_back_tools(scope, max_bytes=1000)
    artifact_id = scope.put(text).artifact_id
    expected, at = [], 0
    while (at := text.find(needle, at)) >= 0:
        expected.append(at)
        at += len(needle)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("artifact_stash.reading.text._BLOCK", 7)
        pages = replies(search, artifact_id, needle, max_bytes=1000)
        assert [match["offset"] for page in pages for match in page["matches"]] == expected
        assert "".join(p["text"] for p in replies(read, artifact_id, max_bytes=1000)) == text


def test_a_later_page_does_not_read_from_the_start(spy):
    ref = spy.store().put("x" * 5_000_000)
    read, _ = read_back_tools(spy.store())
    read(ref.artifact_id)
    spy.calls.clear()
    assert read(ref.artifact_id, 4_000_000, 3)["text"] == "xxx"
    assert spy.count("read") == 2


def test_the_model_gets_a_reply_that_it_can_act_on(spy):
    store = spy.store()
    scope = store.scope("a")
    read, search = read_back_tools(scope)
    text, damaged = scope.put("text").artifact_id, scope.put("damaged")
    write(spy, f"{folder_of(damaged)}/data", b"DAMAGED")
    for reply, advice in [
        (read("../x" * 9000), "Copy artifact_id exactly"),
        (read(store.scope("b").put("secret").artifact_id), "no such artifact"),
        (read(scope.put(b"\x89PNG", media_type="image/png").artifact_id), "4 bytes of image/png"),
        (read(text, 5), "It has 4 characters"),
        (read(text, 0, 0), "1 or more"),
        (read(None), "must be a string"),
        (search(text, ""), "1 to 1000 characters"),
        (read(damaged.artifact_id), "SHA-256"),
    ]:
        assert advice in reply["error"]
    assert read(text, None, None)["text"] == "text"
    spy.fail("read")
    assert "The store failed" in read(text)["error"]


def test_aisuite_can_offer_the_read_back_tools(spy):
    ref = spy.store().put("text")
    tools = Tools(read_back_tools(spy.store()))
    schema = tools.tools()[1]["function"]["parameters"]
    assert schema["required"] == ["artifact_id", "text"]
    assert schema["properties"]["offset"]["type"] == "integer"
    call = {"name": "read_artifact", "arguments": {"artifact_id": ref.artifact_id}}
    assert tools.execute({"function": call})[0]["text"] == "text"
