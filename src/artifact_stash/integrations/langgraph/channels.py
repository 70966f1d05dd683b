"""LangGraph's channel values as data that snapshots can share. docs/reference/format.md has it."""

from __future__ import annotations

import copy
import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from artifact_stash.integrations import Codec

from .quirks import DeltaSnapshot, TranscriptRef, TranscriptWrite

_DEEPEST = 6
_USUAL = "msgpack"
_LONG_LIST = 5
_MOST_ITEMS = 20_000
_SLICE = 1000


class _Pickled(NamedTuple):
    """A piece of a value that the saver would pickle as a whole."""

    piece: Any


class _Alone(NamedTuple):
    """A channel's whole value, which the saver would not put inside a container."""

    value: Any


class ChannelCodec(Codec):
    """The saver's own serializer makes each item's bytes, which keeps its allowlist in force.

    Of one that encrypts, that is the serializer inside: ciphertext could not be shared. With
    `pickles`, every piece is pickled, as it is within a whole checkpoint that the saver pickles.
    """

    is_binary = True

    def __init__(self, serde: SerializerProtocol, *, pickles: bool = False) -> None:
        self._outer, self._pickles = serde, pickles
        self._serde = serde.serde if isinstance(serde, EncryptedSerializer) else serde

    def dump(self, item: Any) -> bytes:
        if type(item) is _Pickled:
            return b"pickle\n" + pickle.dumps(item.piece)
        value = item.value if type(item) is _Alone else self.as_nested(item)
        kind, data = self._serde.dumps_typed(value)
        return b"%b\n%b" % (kind.encode(), data)

    def as_text(self, item: Any) -> str:
        """Return a value's bytes as text, in which to search for ids."""
        return self._serde.dumps_typed(item)[1].decode("latin-1")

    def load(self, data: bytes | str) -> Any:
        spelled = data.encode("latin-1") if isinstance(data, str) else data  # before version 0.4
        name, _, payload = spelled.partition(b"\n")
        kind = name.decode()
        # Version 0.2 encrypted a value that it had to escape.
        return (self._outer if "+" in kind else self._serde).loads_typed((kind, payload))

    def take_apart(self, value: Any, dump: Callable[[Any], Any]) -> Any:
        """Return a tree of what `dump` gives, whose pieces load as they would in the whole."""
        if self._pickles or self.would_pickle(value):
            return _tree(value, lambda piece: dump(_Pickled(piece)), 0)
        if type(value) is bytearray:  # which it keeps apart from bytes only at the top
            return dump(_Alone(value))
        return _tree(value, dump, 0)

    def would_pickle(self, value: Any) -> bool:
        """Return True if some part of the value makes the serializer pickle all of it."""
        may_pickle = getattr(self._serde, "pickle_fallback", False)
        return may_pickle and self._serde.dumps_typed(value)[0] == "pickle"

    def as_nested(self, value: Any) -> Any:
        """Return the value that loads alone as this one would from inside a container."""
        if type(value) is not bytearray:
            return value
        return self._serde.loads_typed(self._serde.dumps_typed([value]))[0]

    def put_together(self, data: Any, load: Callable[[Any], Any]) -> Any:
        match data:
            case list():
                return [self.put_together(x, load) if type(x) in _TREES else load(x) for x in data]
            case {"dict": entries}:
                return {key[1:]: self.put_together(tree, load) for key, tree in entries.items()}
            case {"slices": slices}:
                return [item for items in slices for item in load(items)]
            case {"send": shell_and_argument}:
                send, argument = self.put_together(shell_and_argument, load)
                send.arg = argument
                return send
            # Before version 0.4, a long item was bytes without their type in front.
            case bytes():
                return load(f"{_USUAL}\n".encode() + data)
            case {"bytes": by_type}:
                ((kind, payload),) = by_type.items()
                return load(f"{kind}\n".encode() + payload)
        return load(data)


_TREES = (list, dict, bytes)


def _tree(value: Any, dump: Callable[[Any], Any], depth: int) -> Any:
    """Take lists, dicts and each `Send` apart, down to the pieces that are dumped whole."""
    kind = value.__class__
    if depth < _DEEPEST and kind is list and len(value) > _MOST_ITEMS and _are_plain(value):
        starts = range(0, len(value), _SLICE)  # since each dump costs more than such an item
        return {"slices": [dump(value[start : start + _SLICE]) for start in starts]}
    if depth < _DEEPEST and kind is list and value and _are_objects(value):
        whole = {kind for kind in {item.__class__ for item in value} if not _may_open(kind)}
        return [dump(x) if x.__class__ in whole else _item(x, dump, depth + 1) for x in value]
    if depth < _DEEPEST and kind is dict and all(type(key) is str for key in value):
        # Its keys are marked, so that none can make it look like a marker.
        return {"dict": {f".{key}": _tree(item, dump, depth + 1) for key, item in value.items()}}
    if _is_send(kind):
        shell = copy.copy(value)  # its argument is often the whole state
        shell.arg = None
        return {"send": [dump(shell), _tree(value.arg, dump, depth + 1)]}
    return dump(value)


def _item(item: Any, dump: Callable[[Any], Any], depth: int) -> Any:
    """Return the tree of a list's item. A dict or a list is taken apart only if it may grow."""
    is_opened = _is_send(item.__class__) or _holds_a_long_list(item, _DEEPEST - depth)
    return _tree(item, dump, depth) if is_opened else dump(item)


def _may_open(kind: Any) -> bool:
    return kind in (dict, list) or _is_send(kind)


def _are_plain(items: list[Any]) -> bool:
    return items[0].__class__ in (dict, list, tuple, str, int, float)


def contents(values: Sequence[Any]) -> list[Any]:
    """What the values hold. Savers know some wrappers by their class, so those must stay."""
    found: list[Any] = []
    for value in values:
        _replaced(value, found.append)
    return found


def with_contents(values: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    """The inverse of `contents`."""
    following: Iterator[Any] = iter(new)
    return [_replaced(value, lambda _: next(following)) for value in values]


def _replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, DeltaSnapshot):
        return DeltaSnapshot(change(value.value))
    if isinstance(value, TranscriptWrite):
        return value._replace(entries=[e._replace(value=change(e.value)) for e in value.entries])
    return value if is_transcript(value) else change(value)


def is_transcript(value: Any) -> bool:
    """Whether it stands for entries that the saver keeps apart."""
    return isinstance(value, TranscriptRef)


def _holds_a_long_list(value: Any, depth: int) -> bool:
    """Such as one agent's history, in a list of agents."""
    if depth <= 0 or value.__class__ not in (dict, list) or not value:
        return False
    if value.__class__ is list and len(value) >= _LONG_LIST:
        return _are_objects(value)
    items = value.values() if value.__class__ is dict else value
    return any(_holds_a_long_list(item, depth - 1) for item in items)


@functools.lru_cache(1000)
def _is_send(kind: Any) -> bool:
    """By name, since a saver can be used without the package that has it."""
    return bool(kind.__name__ == "Send" and kind.__module__ == "langgraph.types")


def _are_objects(items: list[Any]) -> bool:
    """An embedding is not worth taking apart."""
    return not isinstance(items[0], int | float)
