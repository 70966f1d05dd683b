import asyncio
import threading
import tracemalloc

import pytest

from artifact_stash import UnsupportedError, VersionConflictError, aio, open_store
from tests.support.backends import ids


def test_no_call_reaches_the_backend_from_the_loop(spy):
    threads, big = set(), "x" * 30_000
    spy.before = lambda *_: threads.add(threading.current_thread())

    async def main():
        async with aio.AsyncStore(spy.store()) as store:
            ref = await store.put(bytes(3 << 20), metadata={"a": 1})
            assert (await store.get(ref)).ref == (await store.stat(ref)).ref == ref
            assert await store.read(ref, 1, 2) == b"\0\0"
            assert b"".join([chunk async for chunk in store.stream(ref)]) == bytes(3 << 20)
            assert [entry.artifact_id async for entry in store.list()] == [ref.artifact_id]
            with pytest.raises(UnsupportedError):
                await store.signed_url(ref)
            await store.delete(ref)

            scope, messages = store.scope("a"), [{"content": big}]
            small = await aio.dehydrate_value(messages, scope, preview_chars=1)
            assert small[0]["content"]["preview"] == "x"
            assert await aio.hydrate_value(small, artifact_store=scope) == messages
            for offload in (aio.dehydrate_messages, aio.artifactize_value):
                small = await offload(messages, scope.store)
                assert small != messages == await aio.hydrate_messages(small, scope)
            await scope.clear()

    asyncio.run(main())
    assert threads and threading.current_thread() not in threads
    assert ids(spy.store()) == set()


def test_a_cancelled_put_ends_the_wait_and_still_stores_a_whole_artifact(spy):
    started, may_go_on, committed = threading.Event(), threading.Event(), threading.Event()
    spy.after = lambda _, key: key.endswith("metadata.json") and committed.set()
    spy.before = lambda *_: (started.set(), may_go_on.wait(60))

    async def main():
        put = asyncio.create_task(aio.AsyncStore(spy.store()).put("whole"))
        await asyncio.to_thread(started.wait)
        put.cancel()
        with pytest.raises(asyncio.CancelledError):
            await put
        assert spy.count("write") == 1
        may_go_on.set()

    asyncio.run(main())
    assert committed.wait(60)  # the put goes on in its own thread
    assert [spy.store().get(found).text() for found in ids(spy.store())] == ["whole"]


async def arriving(*chunks):
    """Yields bytes, raises an error, and waits for an event."""
    for chunk in chunks:
        if isinstance(chunk, Exception):
            raise chunk
        if isinstance(chunk, asyncio.Event):
            await chunk.wait()
        else:
            yield chunk


@pytest.mark.parametrize("chunks", [[], [b"a", b"", bytearray(b"b")], [b"x" * 700_001] * 14])
def test_an_async_iterable_is_stored_as_its_bytes_would_be(spy, chunks):
    store, data = spy.store().encrypted(bytes(32)), b"".join(chunks)
    scope = store.scope("a")

    async def main():
        assert store.get(await aio.AsyncStore(store).put(arriving(*chunks))).data == data
        ref = await aio.AsyncStore(scope).put(arriving(*chunks), media_type="text/csv")
        assert ref == scope.put(data, media_type="text/csv")
        assert scope.get(ref).data == data
        files = aio.AsyncNamedArtifacts(scope)
        await files.save("upload", arriving(*chunks))
        assert (await files.load("upload")).data == data

    asyncio.run(main())


def test_an_upload_is_not_held_in_memory(tmp_path):
    scope = aio.AsyncStore(open_store(tmp_path)).scope("a")
    tracemalloc.start()
    try:
        ref = asyncio.run(scope.put(arriving(*[b"x" * 65_536] * 1024)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert ref.size_bytes == 64 << 20 and peak < 32 << 20


@pytest.mark.parametrize(
    ("ending", "options", "error", "message"),
    [
        (ConnectionResetError("hung up"), {}, ConnectionResetError, "hung up"),
        ("text", {}, TypeError, "str where bytes"),
        (AssertionError("it was read"), {"media_type": "a\nb"}, ValueError, "media type"),
    ],
)
def test_an_upload_that_fails_writes_nothing(spy, ending, options, error, message):
    scope = aio.AsyncStore(spy.store()).scope("a")
    with pytest.raises(error, match=message):
        asyncio.run(scope.put(arriving(bytes(9 << 20), ending), **options))
    assert spy.count("write") == 0


def test_stalled_uploads_hold_no_thread_and_leave_nothing_when_cancelled(spy):
    async def main():
        store, never = aio.AsyncStore(spy.store()), asyncio.Event()
        uploads = [asyncio.create_task(store.put(arriving(b"x", never))) for _ in range(100)]
        await asyncio.sleep(0)
        ref = await asyncio.wait_for(store.put(arriving(b"quick")), 60)
        for upload in uploads:
            upload.cancel()
        await asyncio.wait(uploads)
        assert all(upload.cancelled() for upload in uploads)
        return ref

    assert {asyncio.run(main()).artifact_id} == ids(spy.store())
    assert spy.count("write") == 2


def test_an_upload_that_is_cancelled_on_its_way_to_the_store_is_stopped(spy):
    started, may_go_on = threading.Event(), threading.Event()
    spy.before = lambda *_: (started.set(), may_go_on.wait(60))

    async def main():
        async with aio.AsyncStore(spy.store()) as store:
            put = asyncio.create_task(store.put(arriving(bytes(20 << 20))))
            await asyncio.to_thread(started.wait)
            put.cancel()
            with pytest.raises(asyncio.CancelledError):
                await put
            may_go_on.set()

    asyncio.run(main())
    assert ids(spy.store()) == set()


def test_a_plain_store_says_where_an_async_iterable_goes(spy):
    with pytest.raises(TypeError, match="AsyncStore"):
        spy.store().put(arriving(b"x"))


def test_an_async_save_can_be_conditional(spy):
    async def main():
        files = aio.AsyncNamedArtifacts(spy.store().scope("a"))
        await files.save("notes", "first", if_absent=True)
        first = await files.stat("notes")
        await files.save("notes", arriving(b"second"), if_match=first)
        for condition in ({"if_absent": True}, {"if_match": first}):
            with pytest.raises(VersionConflictError):
                await files.save("notes", "lost", **condition)
        assert (await files.load("notes")).data == b"second"

    asyncio.run(main())
