"""A store's threads and its watch for outages, for callers who may have been given any store."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..runtime.monitor import Monitor
from .store import Store, namespace_of

R = TypeVar("R")
_OTHERS = Monitor("another library's store", is_remote=False)


def monitor_of(store: object) -> Monitor:
    """We see no request of another library's store, so it is never known to be down."""
    return namespace_of(store).monitor if isinstance(store, Store) else _OTHERS


async def to_thread(store: object, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Like `asyncio.to_thread`, but on `store`'s own threads. A slow store slows no one else."""
    return await monitor_of(store).async_calls.run(partial(function, *args, **kwargs))


def try_offloading(store: object, what: str, offload: Callable[[], R]) -> R | None:
    """None if it failed or the store is down, which is then logged and counted."""
    monitor = monitor_of(store)
    try:
        return monitor.try_saving(offload)
    except Exception as error:
        monitor.went_inline(what, error)
        return None
