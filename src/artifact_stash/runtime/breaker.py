"""A circuit breaker, so that work which can do without the store does not wait for a dead one.

    CLOSED ---- a request fails ----> OPEN ---- the cool-down passes ----> HALF_OPEN
       ^                               ^---- a request fails: twice the cool-down ---|
       |------------------------- a request succeeds --------------------------------|

Every request to the backend reports here, but only optional calls are ever refused: a save that
can go inline, or a check that the cache can stand in for. A put or a get always tries the store.
"""

from __future__ import annotations

import enum
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Generic, TypeVar

from ..errors import AccessDeniedError, BackendError
from .concurrency import Workers
from .deadline import Deadline
from .observer import Observer

R = TypeVar("R")

_FIRST_COOL_DOWN = 5.0
_LONGEST_COOL_DOWN = 60.0
_HEAD_START = 0.002
_TRIAL_PATIENCE = 1.0
_is_in_optional_call = ContextVar("is_in_optional_call", default=False)
_log = logging.getLogger("artifact_stash")


class StoreDownError(BackendError):
    """A call was not made, or not waited for, because the store is down."""


class BreakerState(enum.Enum):
    CLOSED = "The store is up."
    OPEN = "The store is down, and optional calls are refused."
    HALF_OPEN = "The cool-down has passed. One optional call at a time is let through, as a trial."


def means_outage(error: BaseException | None) -> bool:
    """Return True if the store failed. A refusal or a missing object is an answer."""
    return isinstance(error, BackendError) and not isinstance(error, AccessDeniedError)


class CircuitBreaker:
    """The health of one store, as one process sees it. `workers` run the optional calls."""

    def __init__(self, store: str, workers: Workers, observer: Callable[[], Observer]) -> None:
        self._store, self._workers, self._observer = store, workers, observer
        self._changed = threading.Condition()
        self._outage: _Outage | None = None
        self._outage_count = 0
        self._recovered_at = -math.inf
        self._is_trial_running = False

    @property
    def state(self) -> BreakerState:
        outage = self._outage
        if outage is None:
            return BreakerState.CLOSED
        return BreakerState.HALF_OPEN if outage.cool_down.passed() else BreakerState.OPEN

    def is_refusing(self) -> bool:
        """Return True if an optional call would be refused now."""
        state = self.state
        if state is BreakerState.HALF_OPEN:
            return self._is_trial_running
        return state is BreakerState.OPEN

    def was_down_within(self, seconds: float) -> bool:
        """Return True if the store is down, or came back less than this long ago."""
        return self._outage is not None or time.monotonic() - self._recovered_at < seconds

    def refusal(self) -> StoreDownError:
        return StoreDownError(f"{self._store} is down.")

    # What requests report

    def record_failure(self, error: BaseException, is_write: bool, began_in: BreakerState) -> None:
        """Open the breaker, or open it again for longer if the request was a trial."""
        with self._changed:
            if self._outage is None:
                self._outage = _Outage()
                self._outage_count += 1
                self._changed.notify_all()
                message = "%s is down. Until it is back, each save that can go inline does: %s"
                _log.warning(message, self._store, error)
            elif began_in is self.state is BreakerState.HALF_OPEN:
                self._outage.double_cool_down()
            self._outage.has_failed_write |= is_write

    def record_answer(self, has_written: bool, began_in: BreakerState) -> None:
        """Close the breaker, if the request began when it was half-open. This ends an outage.

        If a write has failed, only a write can end it, since a full disk can still be read.
        """
        if began_in is not BreakerState.HALF_OPEN:
            return
        with self._changed:
            outage = self._outage
            if outage is None or (outage.has_failed_write and not has_written):
                return
            self._outage, self._recovered_at = None, time.monotonic()
            message = "%s is back after %.0f seconds. %d save(s) went inline."
            _log.info(message, self._store, time.monotonic() - outage.began, outage.inline_saves)

    # Optional calls

    def try_saving(
        self, what: str, save: Callable[[], R], tolerated: type[Exception] = Exception
    ) -> R | None:
        """Return what `save` returns, or None if it failed or the store is down.

        The caller then saves `what` inline. `save` may still be running in another thread.
        """
        try:
            with self._observer().operation("save"):
                return self.start(save).result()
        except tolerated as error:
            self.record_inline_save(what, error)
            return None

    def record_inline_save(self, what: str, error: Exception) -> None:
        """Count the save, and log it unless an outage has already had its one warning."""
        self._observer().inline(error)
        with self._changed:
            if self._outage is not None and means_outage(error):
                self._outage.inline_saves += 1
                return
        _log.warning("Saving %s inline, because offloading failed: %s", what, error)

    def start(self, function: Callable[[], R]) -> OptionalCall[R]:
        """Start an optional call. It runs in another thread if the store is remote."""
        future: Future[R] = Future()
        is_nested = _is_in_optional_call.get()  # the outer call has been let through already
        with self._changed:
            call = OptionalCall(self, future, self._outage_count)
            if self.is_refusing() and not is_nested:
                future.set_exception(self.refusal())
                return call
            is_trial = self._outage is not None and not is_nested
            self._is_trial_running |= is_trial

        def run() -> None:
            self._run(function, future, is_trial)

        if is_nested or not self._workers.start(run).has_thread:
            run()
        return call

    def wait_for(self, future: Future[R], outage_count: int) -> R:
        """Return the call's result. Raise `StoreDownError` if the store is found down first."""

        def is_settled() -> bool:
            return future.done() or self._outage_count != outage_count

        with self._changed:
            if self._outage is not None:  # a trial, which must not hold up its caller for long
                self._changed.wait_for(is_settled, _TRIAL_PATIENCE)
            self._changed.wait_for(lambda: is_settled() or self._outage is not None)
            if future.done():
                return future.result()
            if self._outage_count != outage_count:
                future.cancel()  # if it is still queued, it need not begin
        raise self.refusal()

    def _run(self, function: Callable[[], R], future: Future[R], is_trial: bool) -> None:
        token = _is_in_optional_call.set(True)
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
        finally:
            _is_in_optional_call.reset(token)
            with self._changed:
                if is_trial:
                    self._is_trial_running = False
                self._changed.notify_all()


class OptionalCall(Generic[R]):
    """A call that its caller can stop waiting for."""

    def __init__(self, breaker: CircuitBreaker, future: Future[R], outage_count: int) -> None:
        self._breaker, self._future, self._outage_count = breaker, future, outage_count

    def result(self) -> R:
        """Wait for the call. Raises `StoreDownError` if it was refused, or an outage starts."""
        return self._breaker.wait_for(self._future, self._outage_count)

    def give_head_start(self) -> None:
        """Pause for long enough that the call can send its request.

        A caller that goes on to compute holds the interpreter's lock. Each system call of the SDK
        would then wait 5 ms for it, and the request would leave only as the caller finishes.
        """
        wait([self._future], _HEAD_START)


class _Outage:
    """What is known of the time for which the breaker has not been closed."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.has_failed_write = False
        self.inline_saves = 0
        self._seconds = _FIRST_COOL_DOWN
        self.cool_down = Deadline(self._seconds)

    def double_cool_down(self) -> None:
        self._seconds = min(2 * self._seconds, _LONGEST_COOL_DOWN)
        self.cool_down = Deadline(self._seconds)
