"""A save must go through, whatever becomes of the store."""

from __future__ import annotations

import logging
from asyncio import to_thread
from collections.abc import Callable
from typing import TypeVar

from ..store.store import Scope, namespace_of

T = TypeVar("T")
_log = logging.getLogger("artifact_stash")


def try_offloading(scope: Scope, offload: Callable[[], T]) -> T | None:
    """What `offload` returns, or None if it failed, and the caller should save inline.

    It logs the failure, and keeps the conversation alive.
    """
    try:
        result = offload()
    except Exception as error:
        _log.warning("Saving %r inline, because offloading failed: %s", scope.name, error)
        return None
    namespace_of(scope).record_use()
    return result


async def atry_offloading(scope: Scope, offload: Callable[[], T]) -> T | None:
    """`try_offloading`, awaitable. `offload` is a plain function."""
    return await to_thread(try_offloading, scope, offload)
