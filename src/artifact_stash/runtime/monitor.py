"""What a store, its scopes and its encrypted stores have in common: threads, and their health."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

from .concurrency import REMOTE_REQUESTS, ProcessLocal, Workers
from .deadline import Deadline
from .outage import Outage, means_outage

R = TypeVar("R")

_SLOW_SECONDS = 2.0
_BYTES_PER_SECOND = 4_000_000  # a large transfer is not slow for being large
_WARNING_INTERVAL = 60.0
_NOTHING = nullcontext()
_log = logging.getLogger("artifact_stash")


class Observer:
    """Is told what a store does, on any thread. Override what you need, and do not raise.

    It is given no content, name or id.
    """

    def operation(self, name: str) -> AbstractContextManager[Any]:
        """Entered around each `put`, `get`, `save` and `load`, in the caller's context."""
        return _NOTHING

    def request(self, name: str, error: BaseException | None, seconds: float, size: int) -> None:
        """A call to the backend has ended, having moved `size` bytes."""

    def cache(self, hits: int, misses: int) -> None:
        """Payloads were looked for in memory."""

    def inline(self, error: Exception) -> None:
        """A save went inline."""


class Monitor:
    """Each kind of work has threads of its own, since each may wait for the kind before it."""

    def __init__(self, store: str, is_remote: bool) -> None:
        self._store = store
        self.requests = Workers(REMOTE_REQUESTS if is_remote else 1)
        self._attempts = Workers(REMOTE_REQUESTS if is_remote else 1)
        self.async_calls = Workers(REMOTE_REQUESTS)
        self.observer = Observer()
        self._outage = ProcessLocal(partial(Outage, store, self._attempts))
        self._next_warning = Deadline(0)

    @property
    def outage(self) -> Outage:
        return self._outage.get()

    def try_saving(self, save: Callable[[], R]) -> R:
        """It raises at once in an outage. The caller then saves inline, and tells `went_inline`."""
        with self.observer.operation("save"):
            return self.outage.attempt(save).result()

    def went_inline(self, what: str, error: Exception) -> None:
        self.observer.inline(error)
        if means_outage(error) and self.outage.is_on:  # which has had its one warning
            self.outage.count_inline()
        else:
            _log.warning("Saving %s inline, because offloading failed: %s", what, error)

    def warn_if_slow(self, request: str, seconds: float, size: int) -> None:
        if seconds > _SLOW_SECONDS + size / _BYTES_PER_SECOND and self._next_warning.passed():
            self._next_warning = Deadline(_WARNING_INTERVAL)
            message = "%s is slow: a %s took %.1f seconds. This is logged at most once a minute."
            _log.warning(message, self._store, request, seconds)

    def close(self) -> None:
        """An async `close` runs on one of these threads, and a trial may be waiting for nothing."""
        self.async_calls.close(wait=False)
        self._attempts.close(wait=False)
        self.requests.close()
