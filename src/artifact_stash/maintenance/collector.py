"""The collector's half of the gc protocol. docs/reference/guarantees.md explains it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from .. import ids
from ..driver.backend import Leftover
from ..errors import ArtifactStoreError, BackendError, ObjectLockedError
from ..repository import DELETE_BATCH, WHOLE_STORE, Inventory
from ..runtime.deadline import HOUR, Deadline
from ..runtime.progress import Progress
from .garbage import Cutoffs, Garbage
from .marking import Marking
from .selection import Selection

TIME_ALLOWED = 12 * HOUR  # well under the day after which others may remove our signals
_MOST_LOOKS = 3
_log = logging.getLogger("artifact_stash")


class Collector:
    """Removes the garbage that the `first` listing showed, as far as that is still safe."""

    def __init__(
        self,
        selection: Selection,
        cutoffs: Cutoffs,
        deadline: Deadline,
        first: Inventory,
        garbage: Garbage,
        marking: Marking,
        progress: Progress | None,
    ) -> None:
        self._selection, self._repository = selection, selection.repository
        self._signals = selection.repository.signals
        self._cutoffs, self._deadline = cutoffs, deadline
        self._first = self._latest = first
        self._garbage, self._marking = garbage, marking
        self._progress = progress
        self._notices: dict[str, str] = {}  # our own, by scope key

    def collect(self, leftovers: list[Leftover], names: Mapping[str, str | None]) -> str | None:
        """Returns why nothing was removed, if the run was deferred."""
        heartbeats, notices = self._old_heartbeats(), self._others_notices()
        try:
            if self._garbage or leftovers or heartbeats or notices:
                self._give_notice()
                self._check_clock()
            if self._copy_is_running():
                obstacle: str | None = "a copy into this store is running"
            else:
                obstacle = self._look_again() if self._garbage or notices else None
        except BaseException:
            with suppress(ArtifactStoreError):
                self._withdraw_notices()
            raise
        if obstacle:
            self._withdraw_notices()
            self._garbage.spare_all(obstacle)
            return obstacle

        # From here a failure leaves our notices up: a delete that raised may yet take effect.
        self._repository.workers.each(self._delete_versions, [*self._garbage.scopes])
        deleted = self._delete(names)
        self._repository.workers.each(
            lambda key: self._repository.close_scope(key, self._garbage.scopes[key]),
            self._garbage.scopes,
        )
        self._withdraw_notices()
        self._repository.workers.each(self._discard, leftovers)
        spent = [handle for handle, at in notices.items() if self._is_spent(handle, at, deleted)]
        self._signals.remove(heartbeats + spent)
        return None

    def _give_notice(self) -> None:
        """To each scope's writers, and to copy."""
        named = {key: ([*s.artifacts], [*s.slots]) for key, s in self._garbage.scopes.items()}
        named[WHOLE_STORE] = ([*self._garbage.artifacts()], [])
        self._notices = {key: self._signals.new_notice(key) for key in named}
        self._repository.workers.each(
            lambda key: self._signals.write_notice(self._notices[key], *named[key]), named
        )

    def _withdraw_notices(self) -> None:
        self._signals.remove([*self._notices.values()])

    def _check_clock(self) -> None:
        written = self._signals.notices(WHOLE_STORE).get(self._notices[WHOLE_STORE])
        if written is not None and written < self._cutoffs.now - HOUR:
            raise BackendError(
                f"This machine's clock is over an hour ahead of {self._repository}, "
                "so fresh artifacts would look old. Nothing was deleted. Set the clock."
            )

    def _copy_is_running(self) -> bool:
        # Before the second listing: a copy whose mark is gone by now has finished, and shows there.
        marks = self._signals.heartbeats(WHOLE_STORE).values()
        return any(written > self._cutoffs.heartbeat for written in marks)

    def _look_again(self) -> str | None:
        for _ in range(_MOST_LOOKS):
            self._latest = self._repository.catalog.inventory([None], self._progress)
            self._garbage.spare_changed(self._latest)
            if self._marking.spare(self._latest):
                return None
        return "artifacts that may refer to others are replaced faster than they can be read"

    def _delete_versions(self, scope_key: str) -> None:
        """Before their payloads, so that no version is ever without one."""
        if slots := self._garbage.scopes[scope_key].slots:
            self._check_deadline()
            try:
                self._repository.versions.remove(slots)
            except ObjectLockedError as error:
                self._garbage.spare_scope(scope_key, f"a part of it is locked: {error}")

    def _check_deadline(self) -> None:
        if self._deadline.passed():
            raise BackendError("This gc began over 12 hours ago, so it stopped. Run it again.")

    def _delete(self, names: Mapping[str, str | None]) -> set[str]:
        def why(artifact_id: str) -> str:
            if artifact_id in self._garbage.debris:
                return "gc found data without a sidecar, over a day old"
            scope_key = ids.scope_key_of(artifact_id)
            what = f"its scope {names[scope_key] or scope_key!r}" if scope_key else "it"
            return f"gc found {what} idle and unreferenced"

        def delete(batch: list[str]) -> None:
            """One object that is locked must not keep the rest, so it is found by halving."""
            try:
                self._selection.namespace.delete_many({i: doomed[i] for i in batch}, why)
            except ObjectLockedError as error:
                if len(batch) == 1:
                    locked[batch[0]] = str(error)
                else:
                    delete(batch[::2])
                    delete(batch[1::2])

        doomed, locked = self._garbage.artifacts(), dict[str, str]()
        remaining, done = iter(sorted(doomed)), 0
        while batch := [*islice(remaining, DELETE_BATCH)]:
            self._check_deadline()
            delete(batch)
            if self._progress:
                self._progress("Deleting", done := done + len(batch), len(doomed))
        self._garbage.spare_locked(locked)
        return doomed.keys() - locked

    def _discard(self, leftover: Leftover) -> None:
        self._repository.discard(leftover)
        _log.info(
            "Deleted what a write of %s left in %s: gc found it over a day old.",
            leftover.key,
            self._repository,
        )

    def _old_heartbeats(self) -> list[str]:
        spent: list[str] = []
        for scope_key, scope in self._first.scopes.items():
            if self._selection.covers(scope_key):
                old = sorted(
                    (t, h) for h, t in scope.heartbeats.items() if t < self._cutoffs.debris
                )
                # A scope keeps the last of them, for a collector that is still between its looks.
                spent += [handle for _, handle in (old if scope_key == WHOLE_STORE else old[:-1])]
        return spent

    def _others_notices(self) -> dict[str, float]:
        """One to copy stays for a day: copy could bring its ids back while its writer lives."""
        return {
            handle: written
            for scope_key, scope in self._first.scopes.items()
            if self._selection.covers(scope_key)
            for handle, written in scope.notices.items()
            if scope_key != WHOLE_STORE or written <= self._cutoffs.debris
        }

    def _is_spent(self, handle: str, written: float, deleted: set[str]) -> bool:
        """One that names slots stays for a day too, since a save could take them again."""
        notice = self._signals.read_notice(handle)
        if notice.slots and written > self._cutoffs.debris:
            return False
        return all(i in deleted or not self._latest.find(i) for i in notice.artifact_ids)
