"""A save must go through, whatever becomes of the store."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..runtime.monitor import Observer
from ..store import serving
from ..store.store import Scope, Store, namespace_of

T = TypeVar("T")


def try_offloading(scope: Scope, offload: Callable[[], T]) -> T | None:
    """What `offload` returns, or None if it failed or the store is down: then save inline.

    It logs the failure, and keeps the conversation alive. `offload` may run in another thread,
    and may still be running when None is returned.
    """
    result = serving.try_offloading(scope, repr(scope.name), offload)
    if result is not None:
        namespace_of(scope).record_use()
    return result


async def atry_offloading(scope: Scope, offload: Callable[[], T]) -> T | None:
    """`try_offloading`, awaitable. `offload` is a plain function."""
    monitor = namespace_of(scope).monitor
    if monitor.outage.is_paused():  # the threads may all be waiting for the store
        monitor.went_inline(repr(scope.name), monitor.outage.refusal())
        return None
    return await serving.to_thread(scope, try_offloading, scope, offload)


def observe(store: Store, observer: Observer | None) -> None:
    """Tell `observer`, in place of any other, what the store and all that comes from it do."""
    if not isinstance(store, Store):
        raise TypeError(f"Give a store, such as open_store(url), not a {type(store).__name__}.")
    namespace_of(store).monitor.observer = observer or Observer()
