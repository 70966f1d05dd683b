"""What gc and trim both do before they delete. docs/reference/protocols.md explains it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ..errors import ArtifactStoreError, BackendError
from ..repository import WHOLE_STORE, Notice, Repository
from ..runtime.deadline import HOUR, Deadline
from .garbage import Cutoffs

_TIME_ALLOWED = 12 * HOUR  # well under the day after which others may remove our signals


class Notices:
    """One run's own. Its time counts from when this is made."""

    def __init__(self, repository: Repository, cutoffs: Cutoffs, run: str) -> None:
        self._repository, self._signals = repository, repository.signals
        self._cutoffs, self._run, self._deadline = cutoffs, run, Deadline(_TIME_ALLOWED)
        self._handles: dict[str, str] = {}

    def give(self, by_scope: Mapping[str, Notice], artifact_ids: list[str]) -> None:
        """To each scope's writers. Copy is told all the `artifact_ids`."""
        notices = {**by_scope, WHOLE_STORE: Notice(artifact_ids, {})}
        self._handles = {key: self._signals.new_notice(key) for key in notices}
        self._repository.workers.each(
            lambda key: self._signals.write_notice(self._handles[key], notices[key]), notices
        )
        written = self._signals.notices(WHOLE_STORE).get(self._handles[WHOLE_STORE])
        if written is not None and written < self._cutoffs.now - HOUR:
            raise BackendError(
                f"This machine's clock is over an hour ahead of {self._repository}, "
                "so fresh artifacts would look old. Nothing was deleted. Set the clock."
            )

    def running_copy(self) -> str | None:
        """Ask before the second listing: a copy whose mark is gone by now shows there."""
        marks = self._signals.heartbeats(WHOLE_STORE).values()
        is_running = any(written > self._cutoffs.heartbeat for written in marks)
        return "a copy into this store is running" if is_running else None

    def check_deadline(self) -> None:
        if self._deadline.passed():
            raise BackendError(
                f"This {self._run} began over 12 hours ago, so it stopped. Run it again."
            )

    def withdraw(self) -> None:
        self._signals.remove([*self._handles.values()])

    @contextmanager
    def withdrawn_on_failure(self) -> Iterator[None]:
        """Only until the first delete: one that raised may yet take effect."""
        try:
            yield
        except BaseException:
            with suppress(ArtifactStoreError):
                self.withdraw()
            raise
