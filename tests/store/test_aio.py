import asyncio
import threading

import pytest

from artifact_stash import UnsupportedError, aio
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
    started, may_go_on = threading.Event(), threading.Event()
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
    assert [spy.store().get(found).text() for found in ids(spy.store())] == ["whole"]
