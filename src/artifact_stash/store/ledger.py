"""The blocks and parts of one owner that a process knows of, and which of them it may name.

A thread's saves never list its scope. They go by what the process has loaded or uploaded. A save
may name such an artifact without waiting if either of two things keeps it from gc and trim:

- the thread's newest checkpoint names it, or
- it was uploaded or confirmed under the lease that is still held.

Any other must first be confirmed, and so must all of them after any sign of a delete. An answer
from the store may be older than such a sign by the time that it arrives, so both are given a tick
of a counter. docs/reference/protocols.md has the outline.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from .. import ids, labels
from ..errors import ArtifactStoreError
from ..model import ArtifactRef
from ..runtime.deadline import Deadline
from .erasing import is_ephemeral
from .index import PendingUpload
from .lease import RECHECK_SECONDS, Grant
from .owners import new_owner
from .writer import Content

if TYPE_CHECKING:
    from .scope import Scope

_MOST_KNOWN = 20_000


class ErasedError(ArtifactStoreError):
    """The thread or its scope was deleted during an upload, which has been withdrawn."""


@dataclass(slots=True)
class _Known:
    artifact_id: str
    size: int
    seen_at: int
    """The tick from just before the store last showed it."""
    grant: Grant | None
    """The one under which it was uploaded or confirmed."""


class Ledger:
    """One owner's artifacts in one scope. Like a `Writer`, it can be a planner's source."""

    def __init__(self, scope: Scope, owner: str, on_growth: Callable[[Ledger], None]) -> None:
        self.scope, self.owner = scope, owner
        self.successor: str | None = None
        """The owner under which the thread goes on, once this one's tombstone has been seen."""
        self._repository, self._on_growth = scope.repository, on_growth
        self._lock = threading.Lock()  # never held during a request
        self._by_content: dict[str, _Known] = {}
        self._lengths: dict[str, set[int]] = {}
        # Shared only under one grant, since an upload under an earlier one may have been deleted.
        self._uploads = WeakValueDictionary[tuple[Grant, str], PendingUpload]()
        self._withdrawn: set[str] = set()

        self._ticks = count(1)
        self._deleted_at = 0  # nothing vouches for what was last seen before this tick
        self._doubted_at = 0  # only a checkpoint does for what was last seen before this one
        self._doubted_checkpoint: str | None = None

        # What the next check goes by. A delete shows as a new epoch, or as a missing probe.
        self._epoch: bytes | None = None
        self._probe: str | None = None
        self._probed_under: Grant | None = None
        self._next_check = Deadline(RECHECK_SECONDS)

    def __len__(self) -> int:
        return len(self._by_content)

    # What is known, without I/O

    def note(self, refs: Iterable[ArtifactRef]) -> None:
        """Record artifacts that were loaded."""
        with self._lock:
            if len(self._by_content) > _MOST_KNOWN:  # most are long merged
                self._by_content, self._lengths = {}, {}
        self._record(refs, next(self._ticks), None)

    def forget(self, artifact_id: str) -> None:
        """Drop an artifact that is gone or damaged. Others may have gone with it."""
        if self._drop(artifact_id):
            self._suspect_all(next(self._ticks))

    def doubt(self, checkpoint_id: str) -> None:
        """Take in a newest checkpoint that does not show that the thread was never deleted.

        The lease then no longer vouches for what was stored before that checkpoint was first seen.
        """
        with self._lock:
            if checkpoint_id != self._doubted_checkpoint:
                self._doubted_checkpoint, self._doubted_at = checkpoint_id, next(self._ticks)

    def lengths(self, last: str) -> list[int]:
        """Return the lengths of the known blocks whose last item has this short digest."""
        with self._lock:
            return [*self._lengths.get(last, ())]

    def find(self, wanted: Iterable[tuple[str, int]]) -> list[str | None]:
        """Return a known artifact's id for each content key and size, or None."""
        found = [(self._by_content.get(content_key), size) for content_key, size in wanted]
        return [k.artifact_id if k and k.size == size else None for k, size in found]

    def needs_confirming(self, artifact_id: str, is_in_checkpoint: bool) -> bool:
        """Return True unless the artifact may be named now."""
        known, grant = self._known(artifact_id), self.scope.index.lease.grant
        if known is None or known.seen_at < self._deleted_at:
            return True
        if grant is None:
            return not is_in_checkpoint
        is_leased = known.grant is grant and known.seen_at > self._doubted_at
        return artifact_id in grant.noticed_ids or not (is_in_checkpoint or is_leased)

    # Requests. One with a `deadline` is background work, which gives way to any delete.

    def confirm(self, artifact_ids: Collection[str], deadline: Deadline | None = None) -> bool:
        """Take the lease, and return True if all are stored. Those that are going are forgotten.

        If the thread may have been deleted, this also looks for its tombstone, since the deleter
        may not have reached them yet. It raises `ErasedError` if there is one.
        """
        grant = self._acquire(deadline)
        seen_at, repository = next(self._ticks), self._repository
        asked = [i for i in artifact_ids if i not in grant.noticed_ids]
        answers, has_tombstone = repository.workers.both(
            lambda: [*repository.workers.map(repository.exists, asked)],
            lambda: any(map(self._may_be_erased, asked)) and self._has_tombstone(),
        )
        stored = {i for i, is_stored in zip(asked, answers, strict=True) if is_stored}
        gone = set(artifact_ids) - stored
        if gone:
            for artifact_id in gone:
                self._drop(artifact_id)
            self._suspect_all(seen_at)
            self.scope.cache.forget(gone)
        if has_tombstone or (gone and deadline is not None):
            raise self._withdraw([])
        with self._lock:
            for known in filter(None, map(self._known, asked)):
                known.seen_at, known.grant = seen_at, grant
                self._probe = self._probe or known.artifact_id
            self._epoch = self._epoch or grant.epoch
        return not gone

    def put(
        self, contents: Sequence[Content], deadline: Deadline | None = None
    ) -> list[ArtifactRef]:
        """Upload the contents, and then look for a delete that may have missed them.

        If the owner has a tombstone, they are deleted again and this raises `ErasedError`.
        Background work does the same after any other delete in the scope.
        """
        began_at, grant = next(self._ticks), self._acquire(deadline)
        with self._lock:
            uploads = [self._uploads.setdefault((grant, c.key), PendingUpload()) for c in contents]
        pairs = [*zip(contents, uploads, strict=True)]
        refs = [*self._repository.workers.map(lambda pair: self._upload(*pair), pairs)]
        seen_at = next(self._ticks)
        has_tombstone, _ = self._repository.workers.both(
            self._has_tombstone, partial(self._look_for_delete, grant)
        )
        is_intact = self._deleted_at < began_at
        with self._lock:
            for content in contents:
                self._uploads.pop((grant, content.key), None)
        if has_tombstone or (deadline is not None and not is_intact):
            raise self._withdraw([ref.artifact_id for ref in refs])
        self._record(refs, seen_at if is_intact else began_at, grant)
        return refs

    def is_check_due(self) -> bool:
        return self._probe is not None and self._next_check.passed()

    def check(self) -> None:
        """Ask whether the scope was cleared. If so, each artifact must be confirmed before use."""
        self._next_check = Deadline(RECHECK_SECONDS)
        self._look_for_delete(self.scope.index.lease.grant)

    def _acquire(self, deadline: Deadline | None) -> Grant:
        """Return the lease's grant, or raise `ErasedError` if the work is too old to be of use."""
        if deadline is not None and deadline.passed():
            raise ErasedError(f"An upload to {self.scope.name!r} is too old to be of use.")
        grant = self.scope.index.lease.acquire()
        if deadline is not None and deadline.passed():
            raise self._withdraw([])
        self._compare_epoch(grant.epoch)
        return grant

    def _upload(self, content: Content, upload: PendingUpload) -> ArtifactRef:
        with upload.lock:
            if upload.artifact_id is None:
                upload.artifact_id = self.scope.commit(content)
        return self._repository.make_ref(
            upload.artifact_id, content.media_type, content.size, content.metadata
        )

    def _has_tombstone(self) -> bool:
        """Return True, and choose the owner's successor, if the thread was erased."""
        is_erased = self._repository.signals.has_tombstone(self.scope.scope_key, self.owner)
        if is_erased:
            successor = new_owner(not is_ephemeral(self.owner))
            with self._lock:
                self.successor = self.successor or successor
        return is_erased

    def _look_for_delete(self, grant: Grant | None) -> None:
        """Suspect every known artifact if the store shows a delete.

        The epoch shows any delete since it was first read. For the time before that, one artifact
        is asked for in place of all, since blocks that are in use go only with their whole scope.
        """
        repository, probe = self._repository, self._probe
        if grant is None and self._epoch is not None:  # the lease has run out
            self._compare_epoch(repository.signals.read_epoch(self.scope.scope_key))
            return
        if grant is not None:
            self._compare_epoch(grant.epoch)
        lease = self.scope.index.lease
        needs_probe = grant is None or grant.epoch is None or grant is not self._probed_under
        signs_of_life = repository.workers.both(
            lambda: grant is None or (lease.confirm(grant) and not grant.expiry.passed()),
            lambda: probe is None or not needs_probe or repository.exists(probe),
        )
        if all(signs_of_life):
            self._probed_under, self._next_check = grant, Deadline(RECHECK_SECONDS)
        else:
            self._suspect_all(next(self._ticks))

    def _withdraw(self, artifact_ids: list[str]) -> ErasedError:
        """Delete uploads that no one has named, and the scope's name if nothing else is left.

        Returns the error to raise.
        """
        with self._lock:  # another thread may share the upload, and must not note it afterwards
            unnamed = [artifact_id for artifact_id in artifact_ids if not self._known(artifact_id)]
            self._withdrawn.update(unnamed)
        listed = {artifact_id: self._repository.find(artifact_id) for artifact_id in unnamed}
        self.scope.delete_many(listed, lambda _: "its thread was erased during its upload")
        left = self._repository.catalog.scope(self.scope.scope_key)
        if not (left.artifacts or left.slots):
            self._repository.scopes.remove_signals(self.scope.scope_key, left)
            self.scope.index.reset()
        return ErasedError(f"The scope {self.scope.name!r} was erased during a save.")

    # The records

    def _known(self, artifact_id: str) -> _Known | None:
        known = self._by_content.get(ids.content_key_of(artifact_id))
        return known if known and known.artifact_id == artifact_id else None

    def _record(self, refs: Iterable[ArtifactRef], seen_at: int, grant: Grant | None) -> None:
        with self._lock:
            for ref in [ref for ref in refs if ref.artifact_id not in self._withdrawn]:
                if grant is not None or self._known(ref.artifact_id) is None:
                    known = _Known(ref.artifact_id, ref.size_bytes, seen_at, grant)
                    self._by_content[ids.content_key_of(ref.artifact_id)] = known
                if ending := labels.ending_in(ref.metadata):
                    self._lengths.setdefault(ending.last, set()).add(ending.length)
                self._probe = ref.artifact_id
        self._on_growth(self)

    def _drop(self, artifact_id: str) -> bool:
        """Remove an artifact's record, and return True if it had one."""
        with self._lock:
            known = self._known(artifact_id)
            if known is not None:
                del self._by_content[ids.content_key_of(artifact_id)]
            return known is not None

    def _may_be_erased(self, artifact_id: str) -> bool:
        known = self._known(artifact_id)
        return known is None or known.seen_at < max(self._deleted_at, self._doubted_at)

    def _compare_epoch(self, epoch: bytes | None) -> None:
        """Suspect every known artifact if the scope's epoch is not the one last seen."""
        if self._epoch not in (None, epoch):
            self._suspect_all(next(self._ticks))
        self._epoch = epoch or None

    def _suspect_all(self, tick: int) -> None:
        """Record a sign of a delete, so that all that was last seen before `tick` is confirmed."""
        with self._lock:
            self._deleted_at = max(self._deleted_at, tick)
            self._epoch = self._probe = self._probed_under = None
