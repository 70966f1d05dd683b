import base64
import json

import httpx
import msgpack
import pytest
from aisuite.tracing.viewer import _artifact_payload
from fastapi import FastAPI, HTTPException

from artifact_stash import NamedArtifacts, open_store
from artifact_stash.agents import ArtifactToolkit
from artifact_stash.viewer import create_app
from tests.support.backends import Spy, backend_at, folder_of, read, write


@pytest.fixture
def client_of(serve):
    return lambda store: httpx.Client(base_url=f"{serve(create_app(store))}/api/", timeout=60)


@pytest.fixture
def client(client_of, spy):
    return client_of(spy.store())


def test_an_artifact_has_the_shape_that_aisuites_viewer_gives(store, client_of):
    client = client_of(store)
    for ref in (store.put("é\ud83d"), store.scope("a").put(b"\xff", metadata={"a": [1]})):
        assert client.get(f"artifacts/{ref.artifact_id}").json() == _artifact_payload(
            store.get(ref)
        )


def test_what_cannot_be_text_is_base64_or_a_link(spy, client):
    broken = spy.store().put(b"\xff", media_type="text/plain").artifact_id
    assert base64.b64decode(client.get(f"artifacts/{broken}").json()["data_base64"]) == b"\xff"
    large = spy.store().put(bytes(8 * 2**20 + 1)).artifact_id
    reply = client.get(f"artifacts/{large}").json()
    assert reply.keys() == {"artifact", "created_at", "data_url"}
    assert reply["data_url"] == f"/api/artifacts/{large}/data"


def test_nan_in_an_old_sidecar_is_still_json(spy, client):
    ref = spy.store().put("x", metadata={"score": 1.5})
    key = f"{folder_of(ref)}/metadata.json"
    write(spy, key, read(spy, key).replace(b": 1.5", b": NaN"))
    assert '"score": null' in client.get(f"artifacts/{ref.artifact_id}").text


@pytest.mark.parametrize(
    ("asked", "status", "body", "content_range"),
    [
        ("bytes=2-4", 206, b"234", "bytes 2-4/10"),
        ("bytes=7-", 206, b"789", "bytes 7-9/10"),
        ("bytes=-2", 206, b"89", "bytes 8-9/10"),
        ("bytes=-99", 206, b"0123456789", "bytes 0-9/10"),
        ("bytes=8-99", 206, b"89", "bytes 8-9/10"),
        ("bytes=10-", 416, None, "bytes */10"),
        ("bytes=-0", 416, None, "bytes */10"),
        *[
            (odd, 200, b"0123456789", None)
            for odd in ("bytes=5-2", "bytes=0-1,3-4", "lines=1", "bytes=-")
        ],
    ],
)
def test_ranges(spy, client, asked, status, body, content_range):
    path = f"artifacts/{spy.store().put(b'0123456789').artifact_id}/data"
    reply = client.get(path, headers={"Range": asked})
    assert (reply.status_code, reply.headers.get("content-range")) == (status, content_range)
    assert reply.content == body if body else "error" in reply.json()


def test_head_and_etag_read_no_payload(spy, client):
    ref = spy.store().put(b"0123456789")
    path, etag = f"artifacts/{ref.artifact_id}/data", f'"{ref.metadata["sha256"]}"'
    spy.fail("read", "data")
    head = client.head(path).headers
    assert (head["etag"], head["content-length"], head["accept-ranges"]) == (etag, "10", "bytes")
    assert client.get(path, headers={"If-None-Match": f'"x", W/{etag}'}).status_code == 304
    spy.mend()
    assert client.get(path, headers={"Range": "bytes=1-2", "If-Range": '"x"'}).status_code == 200
    assert client.get(f"artifacts/{spy.store().put(b'').artifact_id}/data").content == b""


def test_damage_never_looks_like_a_complete_download(tmp_path, client_of):
    store, size = open_store(tmp_path), 5 << 20
    client, small, large = client_of(store), store.put("text"), store.put(bytes(size))
    (tmp_path / small.artifact_id / "data").write_text("TEXT")
    (tmp_path / large.artifact_id / "data").write_bytes(b"x" + bytes(size - 1))
    for path in (small.artifact_id, f"{small.artifact_id}/data"):
        reply = client.get(f"artifacts/{path}")
        assert reply.status_code == 500 and "SHA-256" in reply.json()["error"]
    for asked in ("", f"bytes=0-{size - 1}", "bytes=100-"):
        with pytest.raises(httpx.TransportError):
            client.get(f"artifacts/{large.artifact_id}/data", headers={"Range": asked})
    resumed = client.get(
        f"artifacts/{large.artifact_id}/data", headers={"Range": f"bytes={size - 9}-"}
    )
    assert resumed.status_code == 500


def test_errors_are_json(spy, client):
    for path in ("artifact_" + "0" * 32, "..%2Fx", "NOPE/data", "%00", "x/y/z"):
        reply = client.get(f"artifacts/{path}")
        assert (reply.status_code, [*reply.json()]) == (404, ["error"])
    for query in ("limit=0", "limit=x", "cursor=x", "cursor=e30=", "cursor=é"):
        assert client.get(f"artifacts?{query}").status_code == 400
    ref = spy.store().put("x")
    assert client.delete(f"artifacts/{ref.artifact_id}").status_code == 405
    for operation, path in [("read", f"artifacts/{ref.artifact_id}"), ("list", "artifacts")]:
        spy.fail(operation)
        reply = client.get(path)
        assert (reply.status_code, reply.json()) == (502, {"error": "the service is down"})


@pytest.mark.parametrize(
    ("stored", "served"),
    [
        ("text/html", "text/plain; charset=utf-8"),
        ("image/svg+xml", "text/plain; charset=utf-8"),
        ("text/javascript; charset=latin-1", "text/plain; charset=latin-1"),
        ("image/png, text/html", "application/octet-stream"),
        ("IMAGE/PNG; x=1", "image/png"),
    ],
)
def test_raw_replies_cannot_run(spy, client, stored, served):
    ref = spy.store().put(b"<script>", media_type=stored)
    headers = client.get(f"artifacts/{ref.artifact_id}/data").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == (served, "nosniff")
    assert headers["content-security-policy"].startswith("sandbox;")


def listed(client, **query):
    while True:
        page = client.get("artifacts", params=query).json()
        yield from page["artifacts"]
        if not (query := {**query, "cursor": page["next_cursor"]})["cursor"]:
            return


def test_a_listing_comes_in_pages_and_by_scope(store, backend, client_of):
    client, name = client_of(store), "a/b & <c>"
    plain = [store.put(str(number)) for number in range(5)]
    scoped = [store.scope(name).put(str(number) * 2) for number in range(3)]
    write(backend, f"{folder_of(plain[0])}/metadata.json", b"{")
    rows = [*listed(client, limit=3)]
    assert sorted(row["artifact_id"] for row in rows) == sorted(
        r.artifact_id for r in plain + scoped
    )
    assert [row["artifact_id"] for row in rows if "error" in row] == [plain[0].artifact_id]
    rows = [
        (r["scope"], r["media_type"], r["size_bytes"]) for r in listed(client, scope=name, limit=2)
    ]
    assert rows == [(name, "text/plain; charset=utf-8", 2)] * 3


def test_the_first_page_costs_the_same_in_any_store(tmp_path, client_of):
    spy = Spy(backend_at(f"{tmp_path.as_uri()}?fsync=false"))
    stored = sorted(spy.store().put("x").artifact_id for _ in range(1200))
    client = client_of(spy.store())
    spy.calls.clear()
    assert len(client.get("artifacts").json()["artifacts"]) == 100
    assert (spy.count("list"), spy.count("read")) == (1, 100)
    assert [row["artifact_id"] for row in listed(client, limit=250)] == stored


def test_a_viewer_of_one_scope_shows_no_other(spy, client_of):
    mine, theirs = spy.store().scope("a").put("x"), spy.store().scope("b").put("x")
    client = client_of(spy.store().scope("a"))
    assert [row["artifact_id"] for row in listed(client)] == [mine.artifact_id]
    for path in (f"artifacts/{theirs.artifact_id}/data", "artifacts?scope=b"):
        assert client.get(path).status_code == 404


def test_a_foreign_host_header_is_refused(client):
    for host, status in [("localhost:1", 200), ("[::1]:1", 200), ("127.0.0.1.example.com", 403)]:
        assert client.get("artifacts", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("is_async", [False, True])
def test_it_mounts_in_an_application_behind_its_callback(spy, serve, is_async):
    def plain(request):
        if "x-user" not in request.headers:
            raise HTTPException(401, "Sign in.")
        return request.headers["x-user"] == "admin"

    async def awaited(request):
        return plain(request)

    app, large = FastAPI(), spy.store().put(bytes(9 << 20)).artifact_id
    app.mount("/admin/stash", create_app(spy.store(), authorize=awaited if is_async else plain))
    client = httpx.Client(base_url=serve(app), headers={"Host": "app.example"})
    for path in ("", "static/main.js", "api/artifacts", f"api/artifacts/{large}/data"):
        users = [{}, {"x-user": "guest"}, {"x-user": "admin"}]
        replies = [client.get(f"/admin/stash/{path}", headers=user) for user in users]
        assert [reply.status_code for reply in replies] == [401, 403, 200]
    reply = client.get(f"/admin/stash/api/artifacts/{large}", headers=users[2])
    assert reply.json()["data_url"] == f"/admin/stash/api/artifacts/{large}/data"


def test_another_address_needs_a_token_of_ones_own(cli):
    assert "ARTIFACT_STASH_TOKEN" in cli("serve", "--host", "0.0.0.0", status=1).stderr
    refusal = cli("serve", "--token", "x", status=1).stderr
    assert "12 characters" in refusal and "other accounts can read a command line" in refusal


def test_a_scopes_viewer_shows_nothing_else_on_any_route(spy, client_of):
    store = spy.store()
    own, others = store.scope("a").put("x"), [store.put("x"), store.scope("b").put("x")]
    client = client_of(store.scope("a"))
    paths = [f"artifacts/ID{part}" for part in ("", "/stat", "/data", "/verify", "/search?q=x")]
    for path in [*paths, "../page/ID/summary", "../page/ID/text"]:
        statuses = [
            client.get(path.replace("ID", r.artifact_id)).status_code for r in (own, *others)
        ]
        assert statuses == [200, 404, 404], path
    assert [scope["scope"] for scope in client.get("scopes").json()["scopes"]] == ["a"]
    assert client.get("../page/rows").json()["total"] == 1
    assert client.get("../page/rows?scope=b").status_code == 404


def test_scopes_are_paged_and_only_those_shown_are_listed(spy, client):
    for number in range(30):
        spy.store().scope(f"Run {number:02}").put("x" * number)
    first = client.get("scopes?q=run 1&limit=6").json()
    spy.calls.clear()
    second = client.get(f"scopes?q=run 1&limit=6&cursor={first['next_cursor']}").json()
    found = [(row["scope"], row["size_bytes"]) for row in first["scopes"] + second["scopes"]]
    assert found == [(f"Run {n}", n) for n in range(10, 20)] and second["next_cursor"] is None
    assert spy.count("list") == 4 == spy.count("read")


@pytest.mark.parametrize("sort", ["", "size"])
def test_the_pages_rows_reach_every_artifact_sorted_or_not(spy, client, monkeypatch, sort):
    monkeypatch.setattr("artifact_stash.viewer.finding._MOST_SORTED", 5)
    for size in range(12):
        spy.store().put("x" * size)
    sizes, cursor = [], ""
    while cursor is not None:
        page = client.get(
            "../page/rows", params={"sort": sort, "limit": 5, "cursor": cursor}
        ).json()
        sizes, cursor = (
            sizes + [row["size_bytes"] for row in page["artifacts"]],
            page["next_cursor"],
        )
    assert (sizes if sort else sorted(sizes, reverse=True)) == [*range(11, -1, -1)]


def test_search_is_the_toolkits(spy, client):
    ref = spy.store().put("a\nZürich\n")
    path, search = f"artifacts/{ref.artifact_id}/search", ArtifactToolkit(spy.store()).tools[1]
    assert client.get(f"{path}?q=^z&regex=true&ignore_case=1").json() == search(
        ref.uri, "^z", 0, True, True
    )
    assert [client.get(path + query).status_code for query in ("", "?q=(&regex=1")] == [400, 400]


def test_a_search_of_all_artifacts_decodes_what_an_earlier_release_saved(spy, client):
    spelled = "msgpack\n" + msgpack.packb("in Köln").decode("latin-1")
    ref = spy.store().scope("a").put(spelled, metadata={"kind": "part"})
    spy.store().put("in KÃ¶ln, which is no saved state")

    def found(query):
        events = [*map(json.loads, client.get(f"../page/search?{query}").text.splitlines())]
        assert events[-1]["end"] == "done"
        return [event["id"] for event in events if "id" in event]

    assert found("q=Köln") == found("q=KÖLN&ignore_case=1") == [ref.artifact_id]
    assert found("q=KÖLN") == found("q=Küln&ignore_case=1") == []


def test_health_tries_the_store_and_failures_are_logged(spy, client, caplog):
    assert client.get("health").json() == {"status": "ok", "store": "Spy", "empty": True}
    spy.fail("list")
    assert client.get("health").status_code == 502
    spy.fail("list", error=RuntimeError)
    assert "RuntimeError" in client.get("health").json()["error"]
    assert caplog.text.count("'/api/health' failed") == 2


def test_a_scopes_viewer_shows_its_own_names_alone(spy, client_of):
    for scope in "ab":
        NamedArtifacts(spy.store().scope(scope)).save(f"of {scope}", "x")
    client = client_of(spy.store().scope("a"))
    assert [row["name"] for row in client.get("../page/names").json()["versions"]] == ["of a"]
    for query in ("scope=b", "name=of b"):
        assert client.get(f"../page/names?{query}").status_code == 404
