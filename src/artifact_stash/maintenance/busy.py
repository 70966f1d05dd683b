"""Copy's half of the gc protocol: it marks the store, and then reads the collectors' notices.

Copy alone uses an id again, so it alone could write what a collector is about to delete.
"""

from __future__ import annotations

import threading
from contextlib import suppress

from ..errors import ArtifactStoreError, BackendError
from ..repository import HEARTBEAT_TRUST, WHOLE_STORE, Repository
from ..runtime.deadline import Deadline


class BusyMark:
    def __init__(self, repository: Repository, force: bool) -> None:
        self._repository = repository
        self._force = force
        self._lock = threading.Lock()
        self._deadline = Deadline(0)
        self._marks: list[str] = []
        self._claimed: set[str] = set()

    def renew(self) -> Deadline:
        with self._lock:
            while self._deadline.passed():
                deadline = Deadline(HEARTBEAT_TRUST)
                self._marks.append(self._repository.signals.write_heartbeat(WHOLE_STORE))
                self._claimed = self._repository.signals.noticed_ids(WHOLE_STORE)
                self._deadline = deadline
            return self._deadline

    def protect(self, artifact_id: str) -> Deadline:
        """No collector will delete the id before the returned deadline."""
        deadline = self.renew()
        if artifact_id in self._claimed and not self._force:
            raise BackendError(
                f"A gc of {self._repository} is about to delete {artifact_id}. Copy again "
                "when it has ended. If it was killed and none is running, use force (--force)."
            )
        return deadline

    def close(self) -> None:
        with suppress(ArtifactStoreError):  # a mark that stays only delays gc, by two hours
            self._repository.signals.remove(self._marks)
