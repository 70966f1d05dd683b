"""The ADK service, beside ADK's in-memory one and under a real Runner."""

import asyncio
import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from google.adk import Agent, Runner
from google.adk.artifacts import InMemoryArtifactService
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins.save_files_as_artifacts_plugin import SaveFilesAsArtifactsPlugin
from google.adk.sessions import InMemorySessionService
from google.adk.tools import ToolContext, load_artifacts
from google.genai.types import Blob, Content, FileData, FunctionCall, Part
from hypothesis import given, settings
from hypothesis import strategies as st

from artifact_stash import BackendError, NamedArtifacts, open_store
from artifact_stash.integrations.adk import ArtifactService
from tests.frameworks import common
from tests.support.backends import Spy, age_files, ids, keys
from tests.support.pages import block, run_python
from tests.support.relay import closed_port

PLACE = {"app_name": "app", "user_id": "u", "session_id": "s"}


def mostly(usual, rare):
    return st.sampled_from(usual * (8 * len(rare) // len(usual)) + rare)


def link(uri):
    return Part(file_data=FileData(file_uri=uri))


PLACES = st.fixed_dictionaries(
    {
        "app_name": mostly(["app"], ["app/u", "", "../x"]),
        "user_id": mostly(["u"], ["u/s", "u%2Fs", " ", "a/users/b"]),
        "session_id": mostly(["s", "s", None], ["t", "user", "user/x", "s/f", "", "C:x"]),
    }
)
FILENAMES = mostly(["f", "f", "user:f"], ["", "user:", "g", "../f", "s/f", "é\n"])
VERSIONS = st.sampled_from([None, None, 0, 1, 2, -1])
LINKS = st.builds(
    "artifact://apps/app/users/{}/artifacts/{}/versions/{}".format,
    mostly(["u/sessions/s", "u"], ["other", "u/sessions/t"]),
    st.sampled_from(["f", "user:f", "g"]),
    st.integers(0, 2),
)
MIME_TYPES = st.sampled_from([None, "", "image/png", "application/octet-stream", "té\nxt", "a; b"])
PARTS = st.one_of(
    st.builds(Part, text=st.text(max_size=3), thought=st.sampled_from([None, True])),
    st.builds(
        Part,
        inline_data=st.builds(
            Blob,
            data=st.sampled_from([b"", b"\xff\0", None]),
            mime_type=MIME_TYPES,
            display_name=st.sampled_from([None, "x.png"]),
        ),
        text=mostly([None], ["both"]),
        thought_signature=mostly([None], [b"\xfb\xff"]),
    ),
    LINKS.map(link),
    st.sampled_from(
        [
            Part(file_data=FileData(file_uri="gs://bucket/x", mime_type="image/png")),
            *(link("artifact://nonsense"), link(None), Part()),
            Part(function_call=FunctionCall(name="f")),
            {"inlineData": {"mimeType": "text/csv", "data": "YSxi"}},
            {"no such field": 1},
        ]
    ),
)
METADATA = st.sampled_from([None, {}, {"sha256": "theirs", "adk": [1.5, None, {"é": True}]}])


def step(method, **arguments):
    return st.tuples(st.just(method), PLACES, st.fixed_dictionaries(arguments))


SAVE = step("save_artifact", filename=FILENAMES, artifact=PARTS, custom_metadata=METADATA)
STEPS = st.one_of(
    SAVE,
    step("load_artifact", filename=FILENAMES, version=VERSIONS),
    step("get_artifact_version", filename=FILENAMES, version=VERSIONS),
    step("list_artifact_keys"),
    *(
        step(method, filename=FILENAMES)
        for method in ("delete_artifact", "list_versions", "list_artifact_versions")
    ),
)


async def outcome(service, method, arguments):
    def plain(value):
        if hasattr(value, "canonical_uri"):  # which, like the time, is each service's own
            return value.model_dump(exclude={"canonical_uri", "create_time"})
        return value

    try:
        result = await getattr(service, method)(**arguments)
    except Exception as error:
        return type(error)
    return list(map(plain, result)) if isinstance(result, list) else plain(result)


@pytest.mark.newest  # older in-memory services take an empty text for a missing file
@settings(max_examples=300)
@given(st.lists(SAVE, min_size=3, max_size=10), st.lists(STEPS, max_size=20))
def test_it_behaves_as_the_in_memory_service_does(saves, steps):
    async def compare():
        ours, theirs = ArtifactService(Spy().store()), InMemoryArtifactService()
        looks = [
            (method, place, {"filename": arguments["filename"]})
            for _, place, arguments in saves
            for method in ("load_artifact", "list_artifact_versions")
        ]
        for method, place, arguments in saves + looks + steps + looks:
            call = (method, {**place, **arguments})
            assert await outcome(ours, *call) == await outcome(theirs, *call), call

    asyncio.run(compare())


@pytest.mark.parametrize("hops", [5, 6])
@pytest.mark.newest
def test_references_are_followed_as_deep_as_adk_follows_them(hops):
    async def end_of_chain(service):
        await service.save_artifact(**PLACE, filename="f", artifact=Part(text="end"))
        for version in range(hops):
            uri = f"artifact://apps/app/users/u/sessions/s/artifacts/f/versions/{version}"
            await service.save_artifact(**PLACE, filename="f", artifact=link(uri))
        return await outcome(service, "load_artifact", {**PLACE, "filename": "f"})

    ours = asyncio.run(end_of_chain(ArtifactService("memory://")))
    assert ours == asyncio.run(end_of_chain(InMemoryArtifactService()))
    assert (ours == Part(text="end")) == (hops == 5)


class Scripted(BaseLlm):
    model: str = "scripted"
    replies: list
    seen: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.seen.append([part.text for content in llm_request.contents for part in content.parts])
        yield LlmResponse(content=Content(role="model", parts=[self.replies.pop(0)]))


async def write_report(text: str, tool_context: ToolContext):
    """Save the report."""
    return {"version": await tool_context.save_artifact("report.md", Part(text=text))}


async def converse(service):
    """Two drafts, a look at the file, and then a rewind to before each draft."""
    done, sessions = Part(text="Done."), InMemorySessionService()
    replies = [
        *(Part.from_function_call(name="write_report", args={"text": "first"}), done),
        Part.from_function_call(name="write_report", args={"text": common.LOG}),
        Part.from_function_call(name="load_artifacts", args={"artifact_names": ["report.md"]}),
        done,
    ]
    agent = Agent(name="a", model=Scripted(replies=replies), tools=[write_report, load_artifacts])
    runner = Runner(app_name="app", agent=agent, session_service=sessions, artifact_service=service)
    await sessions.create_session(**PLACE)
    who, turns, loaded = {"user_id": "u", "session_id": "s"}, [], []
    for _ in range(2):
        message = Content(role="user", parts=[Part(text="Write.")])
        turns.append([event async for event in runner.run_async(**who, new_message=message)])
    for events in reversed(turns):
        await runner.rewind_async(**who, rewind_before_invocation_id=events[0].invocation_id)
        loaded.append(await service.load_artifact(**PLACE, filename="report.md"))
    deltas = [event.actions.artifact_delta for events in turns for event in events]
    return agent.model.seen, deltas, loaded


def test_a_runner_saves_loads_and_rewinds_without_blocking_its_loop(spy):
    blocked = common.refuse_the_event_loop(spy)
    seen, _, loaded = ours = asyncio.run(converse(ArtifactService(spy.store())))
    assert ours == asyncio.run(converse(InMemoryArtifactService()))
    assert common.LOG in seen[-1] and loaded == [Part(text="first"), None] and not blocked


def test_one_file_saved_ten_times_is_stored_once_as_itself(spy):
    service, picture = (
        ArtifactService(spy.store()),
        Part.from_bytes(data=b"x", mime_type="image/png"),
    )
    for number in range(10):
        assert asyncio.run(service.save_artifact(**PLACE, filename="f", artifact=picture)) == number
    (only,) = ids(spy.store())
    stored = spy.store().get(only)
    assert (stored.data, stored.ref.media_type) == (b"x", "image/png")


def test_a_file_that_was_saved_without_adk_loads(spy):
    service = ArtifactService(spy.store())
    NamedArtifacts(service.scope(**PLACE)).save("f", b"a,b", media_type="text/csv")
    part = asyncio.run(service.load_artifact(**PLACE, filename="f"))
    assert part == Part.from_bytes(data=b"a,b", mime_type="text/csv")


def test_one_users_scopes_can_be_erased_and_no_others(spy):
    service, users = (
        ArtifactService(spy.store(), prefix="adk/"),
        ["u", "u1", "u/x", "u%2Fx", "u/user"],
    )
    for user in users:
        for name in ("f", "user:f"):
            place = {**PLACE, "user_id": user}
            asyncio.run(service.save_artifact(**place, filename=name, artifact=Part(text=user)))
    for user in users:
        scopes = list(spy.store().scopes(service.user_prefix(app_name="app", user_id=user)))
        assert [scope.get(*ids(scope)).text() for scope in scopes] == [user, user]
        for scope in scopes:
            scope.clear()
    assert keys(spy) == []


def test_an_outage_is_never_a_missing_file(spy):
    service = ArtifactService(spy.store())
    common.take_down(spy)
    for method in ("load_artifact", "list_versions", "get_artifact_version", "delete_artifact"):
        assert asyncio.run(outcome(service, method, {**PLACE, "filename": "f"})) is BackendError


@pytest.mark.parametrize("arguments", [(), (open_store("memory://").scope("a"),)])
def test_it_needs_a_whole_store(arguments):
    with pytest.raises(TypeError, match="Give a"):
        ArtifactService(*arguments)


def test_adk_web_finds_it_as_the_docs_say(tmp_path):
    recipe = block("docs/frameworks/adk.md", "yaml")
    Path("agents/app").mkdir(parents=True)
    Path("agents/app/__init__.py").touch()
    Path("agents/services.yaml").write_text(recipe.replace("s3", "file"))
    address, url = closed_port(), (tmp_path / "store").as_uri() + "?compression=zstd"
    command = [Path(sys.executable).with_name("adk"), "web", "agents", "--host", "127.0.0.1"]
    command += ["--port", address.partition(":")[2], "--artifact_service_uri", url]
    route = f"http://{address}/apps/app/users/u/sessions/s/artifacts"
    body = json.dumps({"filename": "f", "artifact": {"text": common.LOG}}).encode()
    save = urllib.request.Request(route, body, {"Content-Type": "application/json"})
    environment = {**os.environ, "HOME": str(tmp_path), "OTEL_SDK_DISABLED": "true"}
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                try:
                    urllib.request.urlopen(save).close()
                    break
                except urllib.error.URLError as error:
                    assert server.poll() is None and isinstance(error.reason, ConnectionError)
                    time.sleep(0.1)
            with urllib.request.urlopen(f"{route}/f") as reply:
                assert json.load(reply)["text"] == common.LOG
        finally:
            server.terminate()
    assert NamedArtifacts(open_store(url).scope("app/u/sessions/s")).load("f").text() == common.LOG


def test_the_docs():
    common.check_docs("adk")


def test_the_docs_recipe_expires_sessions_and_nothing_else(tmp_path):
    store = open_store()
    for name in ("writer/u/user", "writer/u/sessions/s", "another application's"):
        NamedArtifacts(store.scope(name)).save("f", "x")
    unscoped = store.put("x")
    age_files(tmp_path, 31)
    run_python(block("docs/frameworks/adk.md", "python", "collect_garbage"))
    assert [scope.name for scope in store.scopes()] == ["another application's", "writer/u/user"]
    assert store.get(unscoped).data == b"x"


def test_what_a_release_saved_still_loads():
    service = ArtifactService(common.promised("adk")[0])
    place = {**PLACE, "filename": "f"}
    assert [asyncio.run(service.load_artifact(**place, version=n)) for n in range(3)] == [
        Part(text="é"),
        Part(inline_data=Blob(data=b"\xff", mime_type="image/png", display_name="x.png")),
        link("gs://bucket/x"),
    ]
    first = asyncio.run(service.get_artifact_version(**place, version=0))
    assert (first.mime_type, first.custom_metadata) == ("text/plain", {"by": "me"})
    assert asyncio.run(service.list_artifact_keys(**PLACE)) == ["f", "user:own"]


@pytest.mark.parametrize("place", ["users/other", "users/u/sessions/other"])
def test_a_reference_cannot_leave_its_user_or_session(spy, place):
    reference = link(f"artifact://apps/app/{place}/artifacts/f/versions/0")
    with pytest.raises(ValueError, match="outside its user and session"):
        asyncio.run(
            ArtifactService(spy.store()).save_artifact(**PLACE, filename="f", artifact=reference)
        )


def test_an_upload_that_the_model_cannot_be_given_gets_a_warning(spy, caplog):
    upload = Part(inline_data=Blob(mime_type="text/plain", data=b"x", display_name="a.txt"))
    session = SimpleNamespace(id="s", state={})
    context = SimpleNamespace(
        artifact_service=ArtifactService(spy.store()),
        app_name="app",
        user_id="u",
        session=session,
        invocation_id="i",
    )
    call = SaveFilesAsArtifactsPlugin().on_user_message_callback
    asyncio.run(call(invocation_context=context, user_message=Content(role="user", parts=[upload])))
    assert "load_artifacts" in caplog.text
