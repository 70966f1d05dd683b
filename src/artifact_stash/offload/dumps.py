"""What a codec has dumped or loaded, so that an unchanged object is not dumped again.

A history is saved several times a turn, and dumping its messages would be most of the work. An
object may also be changed in place, so being the same object is not enough. It is unchanged if
every reference that it holds, at any depth, is still the very same. Equality would not do: 1, 1.0
and True are equal, and dump differently. Objects are watched in groups, so that this check is a
few calls into C for each group.
"""

from __future__ import annotations

import dataclasses
import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from gc import get_referents
from itertools import chain, compress, filterfalse
from operator import is_
from typing import Any, NamedTuple
from uuid import UUID

from ..runtime.concurrency import ProcessLocal
from .items import Item
from .weighing import weight

_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_IMMUTABLE = (type, Enum, date, time, timedelta, Decimal, UUID)
_COLLECTIONS = frozenset({dict, list, tuple, set, frozenset})
_GROUP = 64
_MOST_WATCHED = 10_000
_OVERHEAD = 1000


class Batch(NamedTuple):
    """Objects, and the item of each."""

    objects: list[Any]
    items: list[Item]

    def add(self, value: Any, item: Item) -> Item:
        self.objects.append(value)
        self.items.append(item)
        return item


class Dumps:
    """Remembers up to about `capacity` bytes of objects, and drops the least recently used first.

    A finished run's objects often linger in a cycle, so their death alone would not make room.
    """

    def __init__(self, dump: Callable[[Any], Any]) -> None:
        self._dump = dump
        self._watches: dict[int, _Watch] = {}
        self._by_last_use: OrderedDict[_Watch, None] = OrderedDict()
        self._weight = 0
        # A finaliser may run while it is held, or in a forked child that has no other use for this.
        self._lock = ProcessLocal(threading.RLock)

    def dump_each(self, take_apart: Callable[[Callable[[Any], Item]], Any], capacity: int) -> Any:
        """Return what `take_apart` makes, with an item for each object that it asks for."""
        is_unchanged: dict[_Watch, bool] = {}
        missed = Batch([], [])

        def item_for(value: Any) -> Item:
            watch = self._watches.get(id(value))
            if watch is not None:
                if watch not in is_unchanged:
                    is_unchanged[watch] = watch.is_unchanged()
                item = watch.items[id(value)]
                if is_unchanged[watch] and (item.is_current or self._is_current(value, item)):
                    return item
                self._forget(watch)
            return missed.add(value, Item(None, is_current=True))

        tree = take_apart(item_for)
        # Watched before they are dumped, in case another thread changes one in between.
        watches = self._watch(missed)
        for value, item in zip(*missed, strict=True):
            item.data = self._dump(value)
        still_valid = [watch for watch, is_valid in is_unchanged.items() if is_valid]
        self._remember(still_valid, watches, capacity)
        return tree

    def note_loaded(self, loaded: Batch, capacity: int) -> None:
        """Remember new objects, each with the item that it was loaded from."""
        self._remember([], self._watch(loaded), capacity)

    def _is_current(self, value: Any, item: Item) -> bool:
        """Return True if a loaded object dumps as it was stored. Its class may have changed."""
        stored = bytes(item.data) if isinstance(item.data, memoryview) else item.data
        item.is_current = bool(self._dump(value) == stored)
        return item.is_current

    def _watch(self, batch: Batch) -> list[_Watch]:
        """Return watches for those of the objects that cannot change unseen."""
        kinds = [*map(type, batch.objects)]
        watchable = {*filter(_can_be_watched, set(kinds))}
        is_watched = [kind in watchable for kind in kinds]
        objects, items = (
            [*compress(batch.objects, is_watched)],
            [*compress(batch.items, is_watched)],
        )

        def watch(start: int, end: int) -> _Watch | None:
            return _Watch.of(Batch(objects[start:end], items[start:end]), self._forget)

        watches: list[_Watch | None] = []
        for start in range(0, len(objects), _GROUP):
            end = min(start + _GROUP, len(objects))
            together = watch(start, end)
            watches += [together] if together else [watch(n, n + 1) for n in range(start, end)]
        return [*filter(None, watches)]

    def _remember(self, used: list[_Watch], new: list[_Watch], capacity: int) -> None:
        """Add the new watches as far as they fit beside those that the same call has used."""
        for watch in new:
            sizes = (weight(item, math.inf, capacity) for item in watch.items.values())
            watch.weight = sum(sizes) + _OVERHEAD * len(watch.items)
        with self._lock.get():
            room = capacity
            for watch in used:
                if watch in self._by_last_use:
                    self._by_last_use.move_to_end(watch)
                    room -= watch.weight
            for watch in new:
                if watch.weight <= room:
                    room, self._weight = room - watch.weight, self._weight + watch.weight
                    self._by_last_use[watch] = None
                    self._watches.update(dict.fromkeys(watch.items, watch))
            while self._weight > capacity:
                self._forget(next(iter(self._by_last_use)))

    def _forget(self, watch: _Watch) -> None:
        with self._lock.get():
            if watch in self._by_last_use:
                del self._by_last_use[watch]
                self._weight -= watch.weight
            for key in watch.items:
                if self._watches.get(key) is watch:
                    del self._watches[key]


class _Watch:
    """A snapshot of every reference within a group of objects.

    It ends when the group's first object dies, and keeps the others alive until then. A weak
    reference to each would make Python's garbage collector run far more often.
    """

    def __init__(self, group: Batch, holders: list[Any], on_end: Callable[[_Watch], None]) -> None:
        self.items = dict(zip(map(id, group.objects), group.items, strict=True))
        self.weight = 0
        first, *others = group.objects
        self._first = weakref.ref(first, partial(_on_death, weakref.ref(self), on_end))
        # Most of a message's collections are empty, and for those one quick look is enough.
        collections = [holder for holder in holders if type(holder) in _COLLECTIONS]
        records = [holder for holder in holders if type(holder) not in _COLLECTIONS]
        self._empty = [*filterfalse(None, collections)]
        self._collections = [*filter(None, collections)]
        self._holders = others + records + self._collections
        self._dicts = [holder for holder in self._collections if type(holder) is dict]
        self._seen = get_referents(first, *self._holders)
        self._shape = self._current_shape()

    @classmethod
    def of(cls, group: Batch, on_end: Callable[[_Watch], None]) -> _Watch | None:
        """Return a watch, or None if some part of these objects could change unseen."""
        if sum(value is group.objects[0] for value in group.objects) > 1:
            return None  # the watch would keep its first object alive
        holders = _holders_within(group.objects)
        return None if holders is None else cls(group, holders, on_end)

    def is_unchanged(self) -> bool:
        now = get_referents(self._first(), *self._holders)
        return (
            len(now) == len(self._seen)
            and not any(self._empty)
            and all(map(is_, now, self._seen))
            and self._current_shape() == self._shape
        )

    def _current_shape(self) -> tuple[list[int], list[Any]]:
        """Return what the references do not show: which holder has each, and the string keys."""
        return [*map(len, self._collections)], [*chain.from_iterable(self._dicts)]


def _on_death(reference: weakref.ref[_Watch], on_end: Any, _: object) -> None:
    watch = reference()
    if watch is not None:
        on_end(watch)


def _holders_within(records: list[Any]) -> list[Any] | None:
    """Return every collection and record below these, or None if there is any other holder."""
    tops = set(map(id, records))
    holders: list[Any] = []
    level = _held_by(records)
    while nodes := [node for node in level if type(node) not in _ATOMS]:
        collections = [node for node in nodes if type(node) in _COLLECTIONS]
        others = [node for node in nodes if type(node) not in _COLLECTIONS]
        inner = [node for node in others if not isinstance(node, _IMMUTABLE)]
        if any(id(node) in tops or not _is_record(node.__class__) for node in inner):
            return None
        holders += collections + inner
        if len(holders) > _MOST_WATCHED:
            return None
        level = get_referents(*collections) + _held_by(inner)
    return holders


def _held_by(records: list[Any]) -> list[Any]:
    for record in records:
        getattr(record, "__dict__", None)  # Python makes it on demand, which moves the references
    return get_referents(*records)


def _can_be_watched(kind: type) -> bool:
    return _is_record(kind) and bool(kind.__weakrefoffset__)


@lru_cache(1000)
def _is_record(kind: Any) -> bool:
    """Return True for a pydantic model or a dataclass, whose state is all in its attributes."""
    is_plain = not issubclass(kind, (dict, list, set, bytearray))
    return is_plain and (hasattr(kind, "__pydantic_fields__") or dataclasses.is_dataclass(kind))
