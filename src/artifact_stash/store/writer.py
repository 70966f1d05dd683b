"""One call's writes to a scope: it reuses equal artifacts, stores the rest, and confirms both.

A put lists the scope if its listing is two seconds old, and otherwise reads the epoch while it
uploads. A save of state lists only once for each epoch and heartbeat. If the epoch has changed, the
call reads the notices, lists the scope and does its work again. So does one that outlasts its
heartbeat. A fork makes all its copies in one such call.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from .. import ids
from ..content import streams
from ..model import ArtifactRef
from ..repository import Repository
from ..runtime.concurrency import Task, catching
from ..runtime.deadline import Deadline
from .index import PendingUpload, ScopeIndex
from .lease import RECHECK_SECONDS, Grant


class Content(NamedTuple):
    """A value that a scope is asked to hold. Its metadata has the digest."""

    read: Callable[[], bytes | streams.Stream]
    size: int
    media_type: str
    metadata: dict[str, Any]
    key: str
    """The content key, which equal values share."""
    is_worth_caching: bool = True
    created_at: str | None = None

    @classmethod
    def of(
        cls, payload: streams.Measured, media_type: str, given: dict[str, Any], generation: str = ""
    ) -> Content:
        """Describe a payload. That of a named version is shared only within its `generation`."""
        metadata = {**given, "sha256": payload.digest}
        key = ids.content_key_for(media_type, metadata, generation)
        return cls(payload.read, payload.size, media_type, metadata, key, not generation)

    @classmethod
    def of_bytes(cls, data: bytes, media_type: str, given: dict[str, Any]) -> Content:
        """Describe a payload that is in memory."""
        payload = streams.Measured(lambda: data, len(data), hashlib.sha256(data).hexdigest())
        return cls.of(payload, media_type, given)


class Writer:
    """One attempt at a call. Its refs may be handed out only if `confirm` then returns True.

    The index may be stale, so the store is asked once whether anything has been deleted. That
    request runs beside the uploads, and is not needed if this attempt had to list the scope.
    """

    def __init__(
        self,
        repository: Repository,
        index: ScopeIndex,
        commit: Callable[[Content], str],
        needs_recent_listing: bool,
    ) -> None:
        self._repository, self._index, self._commit = repository, index, commit
        self._needs_recent_listing = needs_recent_listing
        self._grant: Grant | None = None
        self._check: Task[bool] | None = None
        self._check_expiry = Deadline(0)
        self._has_uploaded = False

    def begin(self) -> Grant:
        """Acquire the lease and start the check, unless that is done. The other methods call it."""
        if self._grant is None:
            self._grant, has_listed = self._index.prepare_to_write(self._needs_recent_listing)
            self._check_expiry = Deadline(RECHECK_SECONDS)
            if not has_listed:
                check = partial(self._index.lease.confirm, self._grant)
                self._check = self._repository.workers.start(check)
        return self._grant

    def lengths(self, last: str) -> list[int]:
        """Return the lengths of the stored blocks whose last item may have this short digest."""
        self.begin()
        return self._index.block_lengths(last)

    def find(self, wanted: Iterable[tuple[str, int]]) -> list[str | None]:
        """Return the id of a stored artifact for each content key and size, or None."""
        self.begin()
        return self._index.find(wanted)

    def put(
        self, contents: Sequence[Content], tolerated: Sequence[type[Exception]] = ()
    ) -> list[ArtifactRef]:
        """Return a ref for each content, storing those that have no equal in the scope.

        An error of a `tolerated` kind takes the place of its ref.
        """
        if not contents:
            return []
        self.begin()
        found = self._index.find_or_reserve((content.key, content.size) for content in contents)
        pairs = [*zip(contents, found, strict=True)]
        new = [(content, upload) for content, upload in pairs if isinstance(upload, PendingUpload)]
        uploaded = iter([*self._repository.workers.map(catching(self._upload, tolerated), new)])
        return [
            self.ref_for(content, reused) if isinstance(reused, str) else next(uploaded)
            for content, reused in pairs
        ]

    def ref_for(self, content: Content, artifact_id: str) -> ArtifactRef:
        return self._repository.make_ref(
            artifact_id, content.media_type, content.size, content.metadata
        )

    def confirm(self) -> bool:
        """Return True if all that was found or stored was in the store after this attempt began."""
        if self._grant is None:
            return True
        if self._check is not None and not self._check.result():
            return False
        # A whole clear may have passed during a slow upload, and taken the scope's name.
        is_late = self._has_uploaded and self._check_expiry.passed()
        if is_late and not self._index.lease.confirm(self._grant):
            return False
        return not self._grant.expiry.passed()  # or this process slept, and gc may have run

    def _upload(self, new: tuple[Content, PendingUpload]) -> ArtifactRef:
        content, upload = new
        with upload.lock:
            if upload.artifact_id is None:
                upload.artifact_id = self._commit(content)
                self._has_uploaded = True
                self._index.add({upload.artifact_id: content.size}, self._grant)
        return self.ref_for(content, upload.artifact_id)
