"""Knowing that a store is down, so that what can do without it does not wait for it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Generic, TypeVar

from ..errors import AccessDeniedError, BackendError
from .concurrency import Workers
from .deadline import Deadline

R = TypeVar("R")

_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 60.0
_TRIAL_PATIENCE = 1.0
_is_attempting = ContextVar("is_attempting", default=False)
_log = logging.getLogger("artifact_stash")


class StoreDownError(BackendError):
    """A call was not made, or not waited for."""


def means_outage(error: BaseException | None) -> bool:
    """A refusal or a missing object is an answer, from a store that is up."""
    return isinstance(error, BackendError) and not isinstance(error, AccessDeniedError)


class Outage:
    """One starts with a failed request. It ends with one that succeeds after the pause."""

    def __init__(self, store: str, workers: Workers) -> None:
        self._store, self.workers = store, workers
        self.changed = threading.Condition()
        self.is_on = False
        self.count = 0
        self._pause, self._pause_seconds = Deadline(0), 0.0
        self._began = 0.0
        self._saves_inline = 0
        self._writes_fail = self._is_on_trial = False

    def is_paused(self) -> bool:
        """Whether an attempt would now be refused."""
        return self.is_on and (self._is_on_trial or not self._pause.passed())

    def is_ripe(self) -> bool:
        """Whether the outcome of a request that starts now is news."""
        return self.is_on and self._pause.passed()

    def note(self, error: BaseException | None, is_write: bool, was_ripe: bool) -> None:
        """Take in the end of a request."""
        with self.changed:
            if means_outage(error):
                self._writes_fail = is_write or (self.is_on and self._writes_fail)
                if not self.is_on:
                    self._start(error)
                elif was_ripe and self._pause.passed():
                    self._pause_for(min(2 * self._pause_seconds, _LONGEST_PAUSE))
            # A full disk can still be read.
            elif self.is_on and was_ripe and (not self._writes_fail or (is_write and not error)):
                self._end()

    def count_inline(self) -> None:
        with self.changed:
            self._saves_inline += 1

    def attempt(self, call: Callable[[], R]) -> Attempt[R]:
        """Start a call that the caller can do without. After a pause, one at a time is tried."""
        if _is_attempting.get():
            return Attempt(self, call, lambda: None, is_nested=True)
        with self.changed:
            if self.is_paused():
                return Attempt(self, None, lambda: None)
            is_trial = self.is_on
            self._is_on_trial |= is_trial
        return Attempt(self, call, self._end_trial if is_trial else lambda: None)

    def refusal(self) -> StoreDownError:
        return StoreDownError(f"{self._store} is down.")

    def _end_trial(self) -> None:
        self._is_on_trial = False

    def _pause_for(self, seconds: float) -> None:
        self._pause, self._pause_seconds = Deadline(seconds), seconds

    def _start(self, error: BaseException | None) -> None:
        self.is_on, self._began, self._saves_inline = True, time.monotonic(), 0
        self.count += 1
        self._pause_for(_FIRST_PAUSE)
        self.changed.notify_all()
        _log.warning("%s is down, so saves go inline until it is back: %s", self._store, error)

    def _end(self) -> None:
        self.is_on, lasted = False, time.monotonic() - self._began
        message = "%s is back after %.0f seconds. %d save(s) went inline."
        _log.info(message, self._store, lasted, self._saves_inline)


class Attempt(Generic[R]):
    """On a remote store it runs in another thread, so that its caller can stop waiting."""

    def __init__(
        self,
        outage: Outage,
        call: Callable[[], R] | None,
        on_end: Callable[[], None],
        is_nested: bool = False,
    ) -> None:
        self._outage, self._on_end, self._outages = outage, on_end, outage.count
        self._outcome: list[R] | BaseException | None = None if call else outage.refusal()
        self._is_abandoned = False
        if call and (is_nested or not outage.workers.start(lambda: self._run(call)).has_thread):
            self._run(call)

    def result(self) -> R:
        """Raises `StoreDownError` as soon as an outage starts, or if a trial is not quick."""
        outage = self._outage

        def is_settled() -> bool:
            return self._outcome is not None or outage.count != self._outages

        with outage.changed:
            if not outage.changed.wait_for(is_settled, _TRIAL_PATIENCE * outage.is_on):
                outage.changed.wait_for(lambda: is_settled() or outage.is_on)
            self._is_abandoned = outage.count != self._outages  # it need not begin any more
        if isinstance(self._outcome, list):
            return self._outcome[0]
        raise self._outcome or outage.refusal()

    def _run(self, call: Callable[[], R]) -> None:
        token = _is_attempting.set(True)
        try:
            self._outcome = None if self._is_abandoned else [call()]
        except BaseException as error:
            self._outcome = error
        finally:
            _is_attempting.reset(token)
            with self._outage.changed:
                self._on_end()
                self._outage.changed.notify_all()
