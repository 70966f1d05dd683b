"""Planning how a value is shared with its earlier and later versions. Nothing here stores.

A list is cut where an item's hash says so. Equal runs of items therefore give equal blocks in any
process, and an edit or a trim changes only the blocks around it. The closed blocks are grouped in
the same way, level by level, and what is still open at each level stays in the result.
"""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

from .. import media
from . import document, jsontext
from .document import Assembly
from .marker import Pending, data_uri, is_marker
from .walker import MAX_DEPTH, like_tuple, tuple_items

# A weight is roughly the bytes that something takes if it stays in the result.
_MARKER_WEIGHT = 500
_SHORT_MARKER_WEIGHT = 130
_INEXACT = math.inf
"""The weight of what JSON would alter. It never goes into a block."""

_BLOCK_WEIGHT = 3000
_GROUP_WEIGHT = 6 * _SHORT_MARKER_WEIGHT
_LIGHTEST_LIST = 4000
_LIGHTEST_DICT = 16_000
_SHORTEST_JSON_TEXT = 8000
_MOST_BLOCKS = 5000
"""Past this many for one list, blocks are made larger: a scope is sized for 10,000 artifacts."""

_DEEPEST_SHARED = 24  # each assembly adds to the depth that JSON and hydration must descend
_LARGEST_INT = 10**600  # Python refuses to read longer ones, under its strictest setting
_HALVES = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_DATA_URI = re.compile(r"data:([^,]{1,255});base64,")

Planned = tuple[Any, float, int]
"""A node of the plan, its weight, and how many rounds of puts must come before it is written."""


class _Items(NamedTuple):
    """Planned nodes side by side, in the form that is quickest to cut and sum."""

    nodes: list[Any]
    weights: list[float]
    rounds: list[int]

    def add(self, node: Any, weight: float, rounds: int) -> None:
        self.nodes.append(node)
        self.weights.append(weight)
        self.rounds.append(rounds)

    def add_all(self, more: _Items) -> _Items:
        self.nodes.extend(more.nodes)
        self.weights.extend(more.weights)
        self.rounds.extend(more.rounds)
        return self

    def cut(self, start: int, end: int | None) -> _Items:
        return _Items(self.nodes[start:end], self.weights[start:end], self.rounds[start:end])

    def joined(self) -> Planned:
        return self.nodes, sum(self.weights) + 2, max(self.rounds, default=0)


class Planner:
    """Changes a plan's containers in place. `pendings` has all to store, each with its round."""

    def __init__(self, threshold_chars: int) -> None:
        self._threshold = threshold_chars
        self.pendings: list[tuple[int, Pending]] = []

    def plan(self, node: Any, depth: int = 0, in_text: bool = False) -> Planned:
        """`in_text` says that it came out of a string, where a marker is data like any other."""
        kind = type(node)
        if kind is str:
            if in_text and len(node) > self._threshold:
                return self._leaf(Pending("text", node), depth)
            return node, _text_weight(node), 0
        if kind is Pending:
            return self._leaf(node, depth)
        if depth > MAX_DEPTH:
            return node, _INEXACT, 0
        if isinstance(node, dict):
            return self._dict(node, depth, in_text)
        if isinstance(node, list | tuple):
            return self._list(node, depth, in_text)
        if kind is int or kind is float:
            return node, 8 if kind is int and -1e6 < node < 1e6 else _number_weight(node), 0
        return node, 6 if node is None or kind is bool else _INEXACT, 0

    def _leaf(self, pending: Pending, depth: int) -> Planned:
        text = pending.value
        # One with metadata is stored so to be shared with aisuite's copy, which is whole.
        if pending.kind == "text" and not pending.metadata and text[0] in "d[{":
            if assembled := self._json_text(text, depth):
                return assembled
            pending = _decoded(text) or pending
        self.pendings.append((0, pending))
        return pending, _MARKER_WEIGHT, 1

    def _json_text(self, text: str, depth: int) -> Planned | None:
        worthwhile = len(text) >= _SHORTEST_JSON_TEXT and depth < _DEEPEST_SHARED
        if not (opened := worthwhile and jsontext.open_exactly(text)):
            return None
        value, style, ending = opened
        before = len(self.pendings)
        value, weight, rounds = self.plan(value, depth + 1, in_text=True)
        if rounds and weight < len(text):
            assembly = Assembly("json-text", [value, [*style], ending], text)
            return assembly, weight + _MARKER_WEIGHT, rounds
        del self.pendings[before:]
        return None

    def _dict(self, node: dict[Any, Any], depth: int, in_text: bool) -> Planned:
        looks_like_marker = "artifact_ref" in node and is_marker(node)
        if looks_like_marker and not in_text:
            return node, _marker_weight(node), 0
        plain, threshold = type(node) is dict, self._threshold
        weight, rounds = 2.0 if plain else _INEXACT, 0
        heavy: dict[Any, Planned] = {}
        for key, item in node.items():
            plain = plain and type(key) is str
            weight += _text_weight(key) + 2 if plain else _INEXACT
            if type(item) is str and len(item) <= threshold:  # most of all that there is
                weight += _text_weight(item)
            else:
                node[key], added, needed = heavy[key] = self.plan(item, depth + 1, in_text)
                weight, rounds = weight + added, max(rounds, needed)
        needs_escape = looks_like_marker or document.KEY in node
        if not plain or depth >= _DEEPEST_SHARED or weight == _INEXACT:
            return node, _INEXACT if needs_escape else weight, rounds
        if not needs_escape and weight <= _LIGHTEST_DICT:
            return node, weight, rounds
        pairs = _Items([], [], [])
        for key, item in node.items():
            _, added, needed = heavy.get(key) or (item, len(item), 0)
            pairs.add([key, item], added + len(key) + 8, needed)
        parts, weight, rounds = self._shared(pairs).joined()
        return Assembly("entries", parts, node), weight, rounds

    def _list(self, node: list[Any] | tuple[Any, ...], depth: int, in_text: bool) -> Planned:
        nodes = tuple_items(node) if isinstance(node, tuple) else node
        items = _Items(nodes, [0.0] * len(nodes), [0] * len(nodes))
        _, weights, rounds = items
        for n, item in enumerate(nodes):
            if type(item) is str and len(item) <= self._threshold:
                weights[n] = _text_weight(item)
            else:
                nodes[n], weights[n], rounds[n] = self.plan(item, depth + 1, in_text)
        if type(node) is not list:
            whole = like_tuple(node, nodes) if isinstance(node, tuple) else node
            return whole, _INEXACT, 0
        is_shared = depth < _DEEPEST_SHARED and sum(weights) > _LIGHTEST_LIST
        return (self._shared(items) if is_shared else items).joined()

    def _shared(self, items: _Items) -> _Items:
        """With each run of exact items as blocks and an open tail."""
        result, start = _Items([], [], []), 0
        breaks = [n for n, weight in enumerate(items.weights) if weight == _INEXACT]
        for end in [*breaks, len(items.nodes)]:
            self._add_run(items.cut(start, end), result)
            result.add_all(items.cut(end, end + 1))
            start = end + 1
        return result

    def _add_run(self, items: _Items, result: _Items) -> None:
        total, target = sum(items.weights), _BLOCK_WEIGHT
        while total > target * _MOST_BLOCKS:
            target *= 16
        tail = items
        if total > _LIGHTEST_LIST:
            blocks, hashes, tail = self._close(items, list(map(_hash, items.nodes)), target)
            spine = _Items([], [], [])
            while blocks.nodes:
                blocks, hashes, still_open = self._close(blocks, hashes, _GROUP_WEIGHT)
                spine = still_open.add_all(spine)
            if spine.nodes:
                parts, weight, rounds = spine.joined()
                closed = items.nodes[: len(items.nodes) - len(tail.nodes)]
                result.add(Assembly("items", parts, closed), weight + _MARKER_WEIGHT, rounds)
        result.add_all(tail)

    def _close(
        self, items: _Items, hashes: list[int], target: int
    ) -> tuple[_Items, list[int], _Items]:
        """The closed blocks, their hashes, and the items that are left over."""
        blocks, block_hashes, start = _Items([], [], []), [], 0
        for end in _cuts(items.weights, hashes, target):
            block = Pending("block", items.nodes[start:end], document.BLOCK_METADATA)
            rounds = max(items.rounds[start:end])
            self.pendings.append((rounds, block))
            blocks.add(block, _SHORT_MARKER_WEIGHT, rounds + 1)
            # Of its last item alone, so that an edit inside a block moves no cut above it.
            block_hashes.append(crc32(b"%d" % hashes[end - 1]))
            start = end
        return blocks, block_hashes, items.cut(start, None)


def _hash(item: Any) -> int:
    return crc32((item if type(item) is str else ascii(item)).encode("utf-8", "replace"))


def _cuts(weights: list[float], hashes: list[int], target: int) -> Iterator[int]:
    """Where blocks end. Each weighs `target` on average: from half of it, up to three times."""
    least, filled = target / 2, 0.0
    for end, weight in enumerate(weights, 1):
        filled += weight
        if filled >= least and (hashes[end - 1] < weight / least * 2**32 or filled >= 3 * target):
            yield end
            filled = 0


def _text_weight(text: str) -> float:
    """JSON would join the two halves of a surrogate pair into one character."""
    return len(text) + 4 if text.isascii() or not _HALVES.search(text) else _INEXACT


def _number_weight(number: float) -> float:
    return 20 if -_LARGEST_INT < number < _LARGEST_INT else _INEXACT  # nor are NaN and infinity


def _marker_weight(marker: dict[str, Any]) -> float:
    try:
        text = json.dumps(marker, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return _INEXACT
    return _INEXACT if f'"{document.KEY}":' in text else len(text)


def _decoded(text: str) -> Pending | None:
    """A data URI as its bytes, if encoding those gives the same string."""
    if not (head := _DATA_URI.match(text)) or media.as_header(head[1]) != head[1]:
        return None
    try:
        data = base64.b64decode(text[head.end() :])
    except ValueError:
        return None
    return Pending("data-uri", data, {}, head[1]) if data_uri(head[1], data) == text else None
