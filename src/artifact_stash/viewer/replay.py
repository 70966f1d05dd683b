"""Applies writes to a list of messages in the page's form, as LangGraph's reducers for them do.

A message replaces the one with its id, or else is appended. A `RemoveMessage` removes one or all,
and an `Overwrite` takes the place of the whole list.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..errors import ArtifactNotFoundError, IntegrityError
from .sources import Load
from .state import ref_in

_REMOVE_ALL = "__remove_all__"
_OVERWRITE = "__overwrite__"
_SEVERAL = ("block", "slices")
_ROLES = ("user", "human", "assistant", "ai", "system", "developer")


def messages(snapshot: Any, writes: list[Any], load: Load) -> list[Any]:
    """Return the messages after the writes.

    An artifact in which no message is replaced or removed stays a ref, for the page to load.
    """
    reader = _Reader(load)
    written: list[Any] = []
    for write in writes:
        value = reader.loaded(write)
        if _is_overwrite(value):
            snapshot, written = value.get(_OVERWRITE, value.get("value")), []
        else:
            written += reader.as_list(write)
    earlier = reader.as_list(snapshot)

    new = reader.opened(written)
    counts = Counter(map(_id_of, [*reader.opened(earlier), *new]))
    touched = {_id_of(m) for m in new if _is_removal(m) or counts[_id_of(m)] > 1} - {None}
    by_id: dict[object, Any] = {}  # a dict keeps the place of a key whose value is replaced
    for message in reader.opened([*earlier, *written], only=touched):
        key = _id_of(message) if _id_of(message) in touched else object()
        if not _is_removal(message):
            by_id[key] = message
        elif key == _REMOVE_ALL:
            by_id.clear()
        else:
            by_id.pop(key, None)
    return [*by_id.values()]


class _Reader:
    """Loads each artifact once. A missing or damaged one stays a ref, for the page to name."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._values: dict[str, Any] = {}

    def loaded(self, value: Any) -> Any:
        """Return what a ref stands for, or any other value as it is."""
        ref = ref_in(value)
        if ref is None:
            return value
        if ref["id"] not in self._values:
            with suppress(ArtifactNotFoundError, IntegrityError):
                self._values[ref["id"]] = self._load(dict(ref))
        return self._values.get(ref["id"], value)

    def as_list(self, value: Any) -> list[Any]:
        """Return a write's messages. A (role, text) tuple is one, though it is stored as a list."""
        match self.loaded(value):
            case None:
                return []
            case [str() as role, content] if role in _ROLES:
                return [{"role": role, "content": content}]
            case list() as items:
                return items
        return [value]

    def opened(self, items: list[Any], only: Collection[str | None] | None = None) -> list[Any]:
        """Return the items with their refs loaded, or `only` those that hold one of these ids."""
        opened = []
        for item in items:
            ref, value = ref_in(item), self.loaded(item)
            if ref is None or value is item:
                opened.append(item)
                continue
            inner = self.opened(value if ref["kind"] in _SEVERAL else [value], only)
            is_wanted = only is None or any(_id_of(message) in only for message in inner)
            opened += inner if is_wanted else [item]
        return opened


def _id_of(message: Any) -> str | None:
    found = message.get("id") if isinstance(message, dict) else None
    return found if isinstance(found, str) else None


def _is_removal(message: Any) -> bool:
    return isinstance(message, dict) and message.get("type") == "remove"


def _is_overwrite(write: Any) -> bool:
    if not isinstance(write, dict):
        return False
    is_named = write.get("class") == "Overwrite" or write.get("type") == _OVERWRITE
    return is_named or write.keys() == {_OVERWRITE}
