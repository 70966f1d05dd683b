"""The small objects beside artifacts: a scope's name, epoch and ancestors, heartbeats and notices.

A writer and a collector each write their signal first and look for the other's second, so at
least one of them sees the other. docs/reference/protocols.md has the outline.

A heartbeat's or a notice's handle is its key, which callers only pass back here.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .. import ids
from ..backends.contract import Backend
from ..errors import IntegrityError, ObjectLockedError, UnsupportedError
from ..runtime.concurrency import Workers
from ..runtime.deadline import HOUR
from . import layout, objects
from .layout import WHOLE_STORE

__all__ = ["HEARTBEAT_RESPECT", "HEARTBEAT_TRUST", "NO_EPOCH", "WHOLE_STORE", "Notice", "Signals"]

HEARTBEAT_TRUST = HOUR
"""How long a writer relies on its heartbeat."""

HEARTBEAT_RESPECT = 2 * HOUR
"""How long a collector yields to one. The difference allows for slow requests and clock skew."""

NO_EPOCH = b""


class Notice(NamedTuple):
    """What a collector may be about to delete: artifacts, and each name's records up to a slot."""

    artifact_ids: list[str]
    slots: dict[str, int]
    is_trim: bool = False
    """Whether the rest of the scope is meant to stay."""

    @classmethod
    def of(cls, artifact_ids: Iterable[str], slots: Iterable[layout.Slot] = ()) -> Notice:
        """Return a notice of these artifacts, and of each name's highest slot among `slots`."""
        highest = {slot.name_key: slot.number for slot in sorted(slots)}  # the last one wins
        return cls(list(artifact_ids), highest)


class Signals:
    """Reads and writes the signals of a store's scopes."""

    def __init__(self, backend: Backend, workers: Workers) -> None:
        self._backend = backend
        self._workers = workers

    def write_name(self, name: str) -> None:
        """Record the scope's name, replacing any record of it."""
        self._write(layout.name_key(ids.key_for(name)), name=name)

    def write_new_name(self, name: str) -> None:
        """Record the scope's name, unless it is on record."""
        self._write_if_absent(layout.name_key(ids.key_for(name)), objects.document(name=name))

    def read_name(self, scope_key: str) -> str | None:
        """Return the scope's name, or None if its record is absent or damaged."""
        raw = objects.read_leniently(self._backend, layout.name_key(scope_key))
        return _name_in(raw, scope_key)

    def remove_name(self, scope_key: str) -> str | None:
        """Delete the record of the scope's name, and return the name.

        If there is no record, no delete is sent, because a writer may be about to make one.
        """
        key = layout.name_key(scope_key)
        raw = objects.read_leniently(self._backend, key)
        if raw is not None:
            self._backend.delete(key)
        return _name_in(raw, scope_key)

    def read_names(self, scope_keys: Iterable[str]) -> dict[str, str | None]:
        """Return `read_name` of each scope, by its key."""
        keys = list(scope_keys)
        return dict(zip(keys, self._workers.map(self.read_name, keys), strict=True))

    def describe_scope(self, artifact_id: str) -> dict[str, str | None]:
        """Return the name and key of an artifact's scope, as the command and viewer show them."""
        scope_key = ids.scope_key_of(artifact_id)
        return {"scope": scope_key and self.read_name(scope_key), "scope_key": scope_key}

    def write_ancestors(self, scope_key: str, ancestors: Iterable[str]) -> None:
        """Record the keys of the scopes from which this one was forked."""
        self._workers.each(self._write, [layout.new_ancestor_key(scope_key, a) for a in ancestors])

    def read_epoch(self, scope_key: str) -> bytes:
        """Return the scope's epoch, which differs after any delete, or else `NO_EPOCH`."""
        return objects.read_leniently(self._backend, layout.epoch_key(scope_key)) or NO_EPOCH

    def start_epoch(self, scope_key: str) -> bytes:
        """Start an epoch and return it, or return that of a writer who was quicker."""
        epoch = objects.document(token=os.urandom(16).hex())
        if self._write_if_absent(layout.epoch_key(scope_key), epoch):
            return epoch
        return self.read_epoch(scope_key) or epoch  # which then confirms nothing

    def end_epochs(self, scope_keys: Iterable[str]) -> None:
        """Tell the writers of these scopes that something has been deleted."""
        # A retention rule may hold an epoch that is newer than the deleted artifacts.
        with suppress(ObjectLockedError):
            objects.delete(self._backend, [*map(layout.epoch_key, scope_keys)])

    def write_tombstone(self, scope_key: str, owner: str) -> None:
        """Record that an owner's thread is about to be erased, for its uploaders to find."""
        self._write(layout.tombstone_key(scope_key, owner))

    def has_tombstone(self, scope_key: str, owner: str) -> bool:
        """Return True if the owner's thread was erased within the last day, or is about to be."""
        return self.exists(layout.tombstone_key(scope_key, owner))

    def remove_tombstones(self, scope_key: str, owners: Iterable[str]) -> None:
        self.remove([layout.tombstone_key(scope_key, owner) for owner in owners])

    def write_intent(self, scope_key: str, database_key: str) -> None:
        """Record that a database has begun to erase its thread in the scope."""
        self._write(layout.intent_key(scope_key, database_key))

    def remove_intents(self, scope_key: str, database_keys: Iterable[str]) -> None:
        self.remove([layout.intent_key(scope_key, key) for key in database_keys])

    def write_heartbeat(self, scope_key: str) -> str:
        """Write a new heartbeat, and return its handle."""
        return self._write(layout.new_signal_key(scope_key, layout.HEARTBEATS))

    def exists(self, handle: str) -> bool:
        """Return True if the heartbeat or notice is still there."""
        return objects.read_leniently(self._backend, handle) is not None

    def heartbeats(self, scope_key: str) -> dict[str, float]:
        """Return when each of the scope's heartbeats was written, by its handle."""
        return self._list(scope_key, layout.HEARTBEATS)

    def new_notice(self, scope_key: str) -> str:
        """Return a handle for `write_notice`, so that a write which raised can be undone."""
        return layout.new_signal_key(scope_key, layout.NOTICES)

    def write_notice(self, handle: str, notice: Notice) -> None:
        fields: dict[str, Any] = {"artifact_ids": sorted(notice.artifact_ids)}
        if notice.slots:
            fields["slots"] = notice.slots
        if notice.is_trim:
            fields["trim"] = True
        self._write(handle, **fields)

    def notices(self, scope_key: str) -> dict[str, float]:
        """Return when each of the scope's notices was written, by its handle."""
        return self._list(scope_key, layout.NOTICES)

    def read_notice(self, handle: str) -> Notice:
        """Return the notice, or an empty one if it has been removed."""
        raw = objects.read_leniently(self._backend, handle)
        if raw is None:
            return Notice([], {})
        try:
            fields = json.loads(raw)
            artifact_ids = list(fields["artifact_ids"])
            slots = {key: int(number) for key, number in dict(fields.get("slots", {})).items()}
            return Notice(artifact_ids, slots, is_trim=fields.get("trim") is True)
        except (ValueError, KeyError, TypeError) as error:
            raise IntegrityError(
                f"The closing notice {handle} in {self._backend} is damaged. "
                "Delete that object while no gc is running."
            ) from error

    def noticed_ids(self, scope_key: str) -> set[str]:
        """Return the ids that a collector may be about to delete."""
        notices = map(self.read_notice, self.notices(scope_key))
        return {artifact_id for notice in notices for artifact_id in notice.artifact_ids}

    def noticed_slots(self, scope_key: str) -> dict[str, int]:
        """Return the highest slot that a collector may be about to delete, by name key."""
        highest: dict[str, int] = {}
        for handle in self.notices(scope_key):
            for name_key, number in self.read_notice(handle).slots.items():
                highest[name_key] = max(number, highest.get(name_key, number))
        return highest

    def remove(self, handles: Sequence[str]) -> None:
        """Delete the signals that have these handles."""
        objects.delete(self._backend, handles)

    def _list(self, scope_key: str, kind: str) -> dict[str, float]:
        found = objects.walk(self._backend, layout.signal_prefix(scope_key, kind))
        return {info.key: info.modified for _, info in found}

    def _write_if_absent(self, key: str, document: bytes) -> bool:
        """Write the document unless it is there, and return True if this call wrote it.

        Several writers may race here, and some services throttle a second write of one key.
        """
        try:
            return self._backend.create(key, document, media_type=objects.DOCUMENT_TYPE)
        except UnsupportedError:
            objects.write_document(self._backend, key, document)
            return True

    def _write(self, key: str, **fields: Any) -> str:
        objects.write_document(self._backend, key, objects.document(**fields))
        return key


def _name_in(raw: bytes | None, scope_key: str) -> str | None:
    """Return the name in a scope's record, if it is intact and belongs to that key."""
    try:
        name = json.loads(raw or b"{}")["name"]
    except (ValueError, KeyError, TypeError):
        return None
    return name if isinstance(name, str) and ids.key_for(name) == scope_key else None
