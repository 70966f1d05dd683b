"""Saving and deleting a name beside other writers, without a lock.

Each creates a record in the slot above the head. Only one writer can, and the others try again.
A record has a random nonce, by which a writer whose reply was lost knows its own.

A delete or a clear also frees slots. So a collector's notice names the slots that it will remove,
and writers start above them. After it has created its record, a save checks that what it built on
is still there. If not, it withdraws the record and starts again. Other saves wait two seconds for
such a record to go. docs/reference/protocols.md has the outline.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from .. import ids
from ..errors import ArtifactNotFoundError, IntegrityError, VersionConflictError
from ..model import ArtifactRef
from ..repository import History, Repository, Slot, VersionRecord
from ..store.scope import Scope
from ..store.writer import Content

_PAUSES_FOR_STRAY_HEAD = (0.02, 0.1, 0.4, 1.5)


class HistoryWriter:
    """Saves and deletes the versions of one name in a scope."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._name = scope, name
        self._repository, self._records = scope.repository, scope.repository.versions
        self._history = History(scope.repository, scope.scope_key, ids.key_for(name))

    def save(
        self,
        content_for: Callable[[str], Content],
        may_follow: Callable[[VersionRecord | None], bool],
    ) -> int:
        """Save the next version, and return its number.

        `content_for` takes a generation, and returns the payload with its content key for that one.
        `may_follow` takes the latest version, or None if there is none. If it returns False, this
        raises `VersionConflictError`.
        """
        self._prepare()
        new_generation = _new_generation()
        # By generation, since a delete may come between tries.
        payloads: dict[str, ArtifactRef] = {}
        for _ in self._history.attempts():
            head = self._settled_head()
            generation = head.generation if head else new_generation
            latest = None if head is None or head.is_tombstone else head
            if not may_follow(latest):
                # A running save of equal content may share this generation's payload. It stays
                # until the name is deleted.
                payloads.pop(generation, None)
                self._delete_unused({ref.artifact_id for ref in payloads.values()})
                raise self._conflict(latest)
            if generation not in payloads:
                payloads[generation] = self._scope.put_content(content_for(generation))
            record = self._next_record(head, generation, payloads[generation])
            if not self._records.create(record):
                continue
            if self._is_valid(record, head):
                break
            self._records.remove([record.slot])
            if not self._repository.exists(record.artifact_id):
                del payloads[generation]
                self._scope.cache.forget([record.artifact_id])
        if head is None:
            self._restore_scope_name()
        self._delete_unused({ref.artifact_id for ref in payloads.values()} - {record.artifact_id})
        return record.version

    def start_delete(self) -> tuple[list[Slot], list[VersionRecord]]:
        """Delete the name by a tombstone. Return the slots below it, and their sound records."""
        slots = self._ensure_tombstone()
        return slots, self._read_undamaged(slots)

    def _prepare(self) -> None:
        self._records.require_create(self._scope.name)
        self._scope.index.prepare_to_write()

    def _read_undamaged(self, slots: Sequence[Slot]) -> list[VersionRecord]:
        return list(filter(None, self._repository.workers.map(self._read_if_undamaged, slots)))

    def _read_if_undamaged(self, slot: Slot) -> VersionRecord | None:
        try:
            return self._records.read(slot)
        except IntegrityError:
            return None

    # Saving

    def _settled_head(self) -> VersionRecord | None:
        """Return the head, after waiting a moment if it is a stray.

        A save that slept through a clear can put a record of its old generation above the new
        ones. It withdraws that at once. To build on it would hide the versions below.
        """
        for pause in _PAUSES_FOR_STRAY_HEAD:
            slots = self._history.slots()
            head, below = self._repository.workers.both(
                partial(self._history.head, slots), partial(self._read_undamaged, slots[-2:-1])
            )
            if head is None or not below or not _is_stray(head, below[0]):
                return head
            time.sleep(pause)
        return self._history.head()

    def _next_record(
        self, head: VersionRecord | None, generation: str, ref: ArtifactRef
    ) -> VersionRecord:
        if head is None:
            slot, version = self._history.lowest_safe_slot(), 0
        else:
            slot, version = head.slot.moved(1), head.version + 1
        return VersionRecord.new(slot, version, generation, self._name, ref)

    def _is_valid(self, record: VersionRecord, previous: VersionRecord | None) -> bool:
        """Return True if a record that was just created still has its payload and its history.

        Winning a slot is not enough, since a clear or a delete also frees slots.
        """
        has_payload, follows_previous = self._repository.workers.both(
            partial(self._repository.exists, record.artifact_id), partial(self._is_intact, previous)
        )
        return has_payload and (follows_previous or self._fits_its_neighbours(record))

    def _is_intact(self, record: VersionRecord | None) -> bool:
        """Return True if this is a version whose record and payload are both still stored.

        That saves a listing, because a delete frees no slot before it has removed every payload.
        """
        if record is None or record.is_tombstone:
            return False
        stored, has_payload = self._repository.workers.both(
            partial(self._records.read, record.slot),
            partial(self._repository.exists, record.artifact_id),
        )
        return has_payload and stored == record

    def _fits_its_neighbours(self, record: VersionRecord) -> bool:
        """Return True if the record below and the head share its generation and its numbering."""
        slots = self._history.slots()
        below = [slot for slot in slots if slot < record.slot]
        above = [slot for slot in slots if slot > record.slot]
        neighbours = self._repository.workers.map(self._records.read, below[-1:] + above[-1:])
        return all(
            other.generation == record.generation and other.first_slot == record.first_slot
            for other in neighbours
            if other is not None
        )

    def _conflict(self, latest: VersionRecord | None) -> VersionConflictError:
        state = f"is at version {latest.version}, of {latest.created_at}" if latest else "is absent"
        return VersionConflictError(
            f"The name {self._name!r} {state}, which this save did not expect. Read it again."
        )

    def _restore_scope_name(self) -> None:
        """Record the scope's name again if a clear has just removed it."""
        signals = self._repository.signals
        if signals.read_name(self._scope.scope_key) is None:
            signals.write_new_name(self._scope.name)

    def _delete_unused(self, artifact_ids: set[str]) -> None:
        """Delete the payloads of this save's failed tries, unless another save has taken them."""
        if artifact_ids:
            taken = {record.artifact_id for record in self._read_undamaged(self._history.slots())}
            unused = {i: self._repository.find(i) for i in artifact_ids - taken}
            self._scope.delete_many(unused, lambda _: "no version took it")

    # Deleting

    def _ensure_tombstone(self) -> list[Slot]:
        """Make the head a tombstone, if the name has any record. Return the slots below it."""
        for _ in self._history.attempts():
            slots = self._history.slots()
            if not slots:
                break
            head = self._read_if_undamaged(slots[-1])  # a damaged name can be deleted too
            if head and head.is_tombstone:
                return slots[:-1]
            self._prepare()
            if self._records.create(VersionRecord.tombstone(slots[-1].moved(1), _new_generation())):
                return slots
        return []


def delete_names(scope: Scope, names: Iterable[str]) -> None:
    """Delete each name by writing a tombstone. Then remove the payloads, and the records last.

    Those two steps only free space, and a repeat finishes them.
    """
    writers = [HistoryWriter(scope, name) for name in set(names)]
    slots: list[Slot] = []
    records: list[VersionRecord] = []
    for below, readable in scope.repository.workers.map(HistoryWriter.start_delete, writers):
        slots += below
        records += readable
    if not slots:
        return
    listing = scope.repository.catalog.scope(scope.scope_key)
    name_of = _find_payloads(scope.repository, listing.artifacts, records)
    payloads = {artifact_id: listing.artifacts[artifact_id] for artifact_id in name_of}
    scope.delete_many(payloads, lambda i: f"its name {name_of[i]!r} was deleted")
    scope.repository.versions.remove(slots)


def _find_payloads(
    repository: Repository, artifact_ids: Iterable[str], records: Sequence[VersionRecord]
) -> dict[str, str | None]:
    """Return the name of each payload of the records' generations, even one that no record names.

    A failed or refused save leaves such payloads, and so does a lost record.
    """
    named = {record.artifact_id: record.name for record in records}
    generations_by_hint: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for record in records:
        hint = record.generation[: ids.GENERATION_HINT]
        generations_by_hint[hint][record.generation] = record.name
    found = {}
    for artifact_id in artifact_ids:
        if artifact_id in named:
            found[artifact_id] = named[artifact_id]
            continue
        hint = ids.content_key_of(artifact_id)[: ids.GENERATION_HINT]
        for generation, name in generations_by_hint[hint].items():
            if _is_payload_of(repository, generation, artifact_id):
                found[artifact_id] = name
    return found


def _is_payload_of(repository: Repository, generation: str, artifact_id: str) -> bool:
    try:
        ref = repository.describe(artifact_id).ref
    except (ArtifactNotFoundError, IntegrityError):
        return False
    content_key = ids.content_key_for(ref.media_type, ref.metadata, generation)
    return content_key == ids.content_key_of(artifact_id)


def _is_stray(head: VersionRecord, below: VersionRecord) -> bool:
    """Return True if the head is a version that does not continue the record below it."""
    if head.is_tombstone or head.generation == below.generation:
        return False
    is_copy_after_delete = below.is_tombstone and below.first_slot == head.first_slot
    return not is_copy_after_delete


def _new_generation() -> str:
    return os.urandom(16).hex()
