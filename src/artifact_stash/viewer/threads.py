"""LangGraph's threads as conversations: the newest checkpoint, and what it takes from others."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, TypeVar

from ..errors import BackendError, ConfigurationError
from . import replay, state
from .checkpoints import Checkpoint, PostgresTables, SqliteTables, Tables
from .databases import Sqlite, open_database
from .sources import Conversation, Load

R = TypeVar("R")

_MESSAGES = "messages"
_DELTA_CHANNELS = "counters_since_delta_snapshot"
_UUID6 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-6([0-9a-f]{3})-.*")
_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=timezone.utc).timestamp()
_NOT_IN_A_THREAD_ID = re.compile("[\ud800-\udfff\0]")


@dataclass
class _Delta:
    """A `DeltaChannel`, whose value is its last snapshot and the writes since, oldest first."""

    snapshot: Any = None
    writes: list[Any] = field(default_factory=list)
    is_whole: bool = False


class Threads:
    """The threads in a saver's database. Each has the scope `prefix` + its id."""

    def __init__(self, address: str, prefix: str = "") -> None:
        """Raise `ConfigurationError` unless the database can be read and has the saver's tables."""
        self.database, self._prefix = open_database(address), prefix
        try:
            self._read(lambda tables: tables.check(self.database))
        except BackendError as error:
            raise ConfigurationError(str(error)) from None

    def scope_names(self, only: str | None) -> dict[str, float | None]:
        thread_id = None if only is None else self._thread_id(only)
        if only is not None and thread_id is None:
            return {}
        newest = self._read(lambda tables: tables.newest_ids(thread_id))
        return {self._prefix + thread: _time_of(found) for thread, found in newest.items()}

    def read(self, scope_name: str, subgraph: str, load: Load) -> Conversation | None:
        thread_id = self._thread_id(scope_name)
        if thread_id is None:
            return None
        rows = self._read(lambda tables: _rows_of(tables, thread_id, subgraph))
        if rows is None:
            return None
        namespaces, checkpoint, deltas = rows
        channels = {name: state.for_page(value) for name, value in checkpoint.values.items()}
        found = Conversation(channels, checkpoint.fields.get("ts"))
        found.subgraphs = [namespace for namespace in namespaces if namespace]
        found.pending = [state.for_page(write._asdict()) for write in checkpoint.writes]
        for name, delta in deltas.items():
            channels[name], found.notes[name] = _rebuild(name, delta, load)
        return found

    def why_none(self) -> str:
        return (
            f"{self.database} has no thread for this scope. The thread may have been deleted, or "
            "be in another database. If the saver has a prefix, give serve the same --prefix."
        )

    def _thread_id(self, scope_name: str) -> str | None:
        if not scope_name.startswith(self._prefix) or _NOT_IN_A_THREAD_ID.search(scope_name):
            return None
        return scope_name.removeprefix(self._prefix)

    def _read(self, reader: Callable[[Tables], R]) -> R:
        layout = SqliteTables if isinstance(self.database, Sqlite) else PostgresTables
        return self.database.read(lambda query: reader(layout(query)))


def _rows_of(
    tables: Tables, thread_id: str, namespace: str
) -> tuple[list[str], Checkpoint, dict[str, _Delta]] | None:
    """Return a thread's namespaces, and the newest checkpoint and the deltas of one of them."""
    namespaces = tables.namespaces(thread_id)
    if namespace not in namespaces:
        return None
    place = thread_id, namespace
    newest = tables.newest(place)
    # A delta channel has a version and no value. So has an emptied one, which no counter names.
    candidates = {_MESSAGES, *(newest.metadata.get(_DELTA_CHANNELS) or ())}
    absent = newest.fields.get("channel_versions", {}).keys() - newest.values.keys()
    names = sorted(candidates & absent)
    deltas = _deltas(names, newest, tables.ancestors(place, newest, names)) if names else {}
    return namespaces, newest, deltas


def _deltas(
    names: list[str], newest: Checkpoint, ancestors: Iterable[Checkpoint]
) -> dict[str, _Delta]:
    """Return each channel's writes, back to the nearest ancestor that has its value."""
    deltas = {name: _Delta() for name in names}
    unfinished, oldest = dict(deltas), newest
    for oldest in ancestors:
        for name, delta in [*unfinished.items()]:
            delta.writes[:0] = [write.value for write in oldest.writes if write.channel == name]
            if name in oldest.values:
                delta.snapshot, delta.is_whole = oldest.values[name], True
                del unfinished[name]
        if not unfinished:
            break
    for delta in unfinished.values():
        delta.is_whole = not oldest.parent_id
    return deltas


def _rebuild(name: str, delta: _Delta, load: Load) -> tuple[Any, str]:
    """Return a delta channel's value for the page, and a note on how it was made."""
    snapshot, writes = state.for_page(delta.snapshot), [*map(state.for_page, delta.writes)]
    if name == _MESSAGES:
        value: Any = replay.messages(snapshot, writes, load)
        note = (
            "This DeltaChannel was rebuilt from its writes by LangGraph's rule for messages. "
            "A reducer of your own may give another result."
        )
    else:
        value = {"snapshot": snapshot, "writes since": writes}
        note = (
            "This DeltaChannel is shown as its last snapshot and the writes since, because only "
            "the graph's own reducer can combine them."
        )
    if not delta.is_whole:
        note += " Older checkpoints have been deleted, so what they held is missing."
    return value, note


def _time_of(checkpoint_id: str) -> float | None:
    """Return the time in a version 6 UUID, which counts tenths of a microsecond."""
    found = _UUID6.fullmatch(checkpoint_id)
    return _UUID_EPOCH + int("".join(found.groups()), 16) / 10**7 if found else None
