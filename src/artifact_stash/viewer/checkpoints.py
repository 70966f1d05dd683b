"""The tables of LangGraph's SQLite and PostgreSQL savers, read as data and without LangGraph."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import ConfigurationError, IntegrityError, UnsupportedError
from ..reading import saved
from .databases import Query

_PAGE = 50
_PLACE = "thread_id = ? AND checkpoint_ns = ?"
_USE_A_FUNCTION = "To see it, give create_app a saved_state function that asks your own saver."


class Write(NamedTuple):
    task: str
    channel: str
    value: Any


@dataclass
class Checkpoint:
    id: str
    parent_id: str | None
    fields: dict[str, Any]
    """As LangGraph names them: `ts`, `channel_values`, `channel_versions` and others."""
    metadata: dict[str, Any]
    writes: list[Write] = field(default_factory=list)
    """What the step that follows it wrote, in the order in which LangGraph applies that."""

    @property
    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = self.fields.setdefault("channel_values", {})
        return values


class Tables:
    """What the two layouts share. An instance lasts for one transaction."""

    _NAMES: tuple[str, ...]
    _COLUMNS_OF: str
    _WRITES: str
    _WRITTEN: str

    def __init__(self, query: Query) -> None:
        self._query = query

    def check(self, where: object) -> None:
        """Raise unless the database has the saver's tables."""
        for name in self._NAMES:
            if not {"thread_id", "checkpoint_ns"} <= self._columns(name):
                raise ConfigurationError(
                    f"{where} does not have LangGraph's table {name}. Is it the saver's "
                    "database, and has the saver been set up or used?"
                )

    def newest_ids(self, thread_id: str | None = None) -> dict[str, str]:
        """Return the id of the newest checkpoint of each thread, or of this one."""
        where, values = ("", []) if thread_id is None else ("WHERE thread_id = ?", [thread_id])
        statement = f"SELECT thread_id, max(checkpoint_id) FROM checkpoints {where} GROUP BY 1"
        return dict(self._query(statement, values))

    def namespaces(self, thread_id: str) -> list[str]:
        """Return the thread's namespaces, latest first. That of the top graph is ""."""
        rows = self._query(
            "SELECT checkpoint_ns FROM checkpoints WHERE thread_id = ? "
            "GROUP BY checkpoint_ns ORDER BY max(checkpoint_id) DESC",
            [thread_id],
        )
        return [namespace for (namespace,) in rows]

    def newest(self, place: tuple[str, str]) -> Checkpoint:
        """Return the newest checkpoint of a thread and namespace, which must have one."""
        statement = f"SELECT max(checkpoint_id) FROM checkpoints WHERE {_PLACE}"
        ((newest_id,),) = self._query(statement, place)
        return self._page(place, newest_id, 1, None)[newest_id]

    def ancestors(
        self, place: tuple[str, str], child: Checkpoint, channels: Collection[str]
    ) -> Iterator[Checkpoint]:
        """Yield a checkpoint's parent, its parent and so on, with at least these channels.

        It stops early at one that has been deleted.
        """
        page: dict[str, Checkpoint] = {}
        while child.parent_id:
            if child.parent_id not in page:
                page = self._page(place, child.parent_id, _PAGE, channels)
            if child.parent_id not in page or child.parent_id >= child.id:
                return
            child = page[child.parent_id]
            yield child

    def _page(
        self, place: tuple[str, str], up_to: str, limit: int, channels: Collection[str] | None
    ) -> dict[str, Checkpoint]:
        rows = self._query(
            "SELECT checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata "
            f"FROM checkpoints WHERE {_PLACE} AND checkpoint_id <= ? "
            f"ORDER BY checkpoint_id DESC LIMIT {limit}",
            [*place, up_to],
        )
        if not rows:
            return {}
        page = {row[0]: Checkpoint(row[0], row[1], *self._decode(*row[2:])) for row in rows}
        condition = f"{_PLACE} AND checkpoint_id BETWEEN ? AND ?"
        values = [*place, rows[-1][0], up_to]
        if channels is not None:
            condition += f" AND channel IN ({', '.join('?' * len(channels))})"
            values += channels
        self._add_values(page, condition, values)
        self._add_writes(page, condition, values)
        return page

    def _add_writes(self, page: dict[str, Checkpoint], condition: str, values: list[str]) -> None:
        path = "task_path" if "task_path" in self._columns(self._WRITES) else "''"
        rows = self._query(
            f"SELECT {path}, task_id, idx, checkpoint_id, channel, type, {self._WRITTEN} "
            f"FROM {self._WRITES} WHERE {condition}",
            values,
        )
        rows.sort(key=lambda row: row[:3])  # here, since a database may collate otherwise
        for task_path, task_id, _, checkpoint_id, channel, kind, data in rows:
            if checkpoint_id in page:
                write = Write(task_path or task_id, channel, _load(kind, data))
                page[checkpoint_id].writes.append(write)

    def _columns(self, table: str) -> set[str]:
        return {name for (name,) in self._query(self._COLUMNS_OF, [table])}

    def _decode(self, kind: str, checkpoint: Any, metadata: Any) -> tuple[Any, Any]:
        """Return a row's checkpoint and metadata as dicts."""
        return checkpoint, metadata

    def _add_values(self, page: dict[str, Checkpoint], condition: str, values: list[str]) -> None:
        """Add the channels' values that are kept apart from their checkpoints."""


class SqliteTables(Tables):
    _NAMES = ("checkpoints", "writes")
    _COLUMNS_OF = "SELECT name FROM pragma_table_info(?)"
    _WRITES, _WRITTEN = "writes", "value"

    def _decode(self, kind: str, checkpoint: Any, metadata: Any) -> tuple[Any, Any]:
        if kind == "pickle":
            raise UnsupportedError(
                f"This thread is pickled, and the viewer never loads a pickle. {_USE_A_FUNCTION}"
            )
        fields = _load(kind, checkpoint)
        if not isinstance(fields, dict):
            raise IntegrityError("A checkpoint of this thread is damaged.")
        return fields, _load("json", metadata or b"{}")


class PostgresTables(Tables):
    _NAMES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
    _COLUMNS_OF = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(?)"
    _WRITES, _WRITTEN = "checkpoint_writes", "blob"

    def _add_values(self, page: dict[str, Checkpoint], condition: str, values: list[str]) -> None:
        rows = self._query(
            "SELECT checkpoint_id, channel, type, blob FROM ("
            "SELECT thread_id, checkpoint_ns, checkpoint_id, key AS channel, value AS version "
            "FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions')) AS versions "
            "JOIN checkpoint_blobs USING (thread_id, checkpoint_ns, channel, version) "
            f"WHERE {condition} AND type <> 'empty'",
            values,
        )
        for checkpoint_id, channel, kind, data in rows:
            page[checkpoint_id].values[channel] = _load(kind, data)


def _load(kind: str, data: bytes | None) -> Any:
    """Return a serialized value as plain data. Of a pickle, that is its strings and numbers."""
    if "+" in kind:
        raise UnsupportedError(
            "This thread's rows were written by an encrypting serializer, whose key the viewer "
            f"does not have. {_USE_A_FUNCTION}"
        )
    item = f"{kind}\n".encode() + (data or b"")
    if not saved.is_item(item):
        raise UnsupportedError(
            f"This thread has a row of the type {json.dumps(kind)}, which the viewer cannot "
            f"decode. {_USE_A_FUNCTION}"
        )
    value = saved.load_item(item)
    if value is item:
        raise IntegrityError(f"A row of this thread is damaged: it is not valid {kind}.")
    return value
