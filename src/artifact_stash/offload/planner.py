"""Planning how a value is shared with its earlier and later versions. Nothing here stores.

A plan is the value with a `Pending` in the place of each large value, and an `Assembly` of blocks
in the place of each long list, large dict or JSON text. `layout.py` chooses the blocks.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby, repeat
from typing import Any, NamedTuple

from .. import labels, media
from ..backends.source import MIB
from . import document, jsontext
from .blocks import Block, Blocks
from .containers import plain_copy, with_content
from .document import Assembly
from .items import Item
from .layout import Layout, Limits, Measure, Run
from .marker import Pending, data_uri, is_marker
from .weighing import (
    DEEPEST_SHARED,
    LONGEST_INLINE_PICTURE,
    digest_of,
    is_exact,
    is_vector,
    json_keeps,
    needs_escape,
    weight,
)

_FEWEST_ITEMS = 5
_MOST_GROWING_ITEMS = 32  # a few items that each grow, such as agents' histories, stay in place
_LIGHTEST_DICT = 16_000
_MOST_FOR_ONE_ENTRY = 3000
_SHORTEST_JSON_TEXT = 8000
_SMALLEST_REMEMBERED = 256
_LONGEST_IN_STATE_BLOCK = MIB // 4
_DATA_URI = re.compile(r"data:([^,]{1,255});base64,")


@dataclass(frozen=True)
class Policy:
    """The longest string or bytes that stay in place, in each kind of place, and when lists go."""

    outside_lists: int
    in_tail: int
    in_block: int
    limits: Limits
    is_state: bool = True
    owner: str | None = None
    is_binary: bool = False
    """Whether a codec's bytes may stay in a snapshot or a block. If not, the plan is JSON."""

    @classmethod
    def for_state(cls, threshold: int) -> Policy:
        """Return the policy that takes few requests. Blocks take in all but the largest values."""
        return cls(threshold, 8000, _LONGEST_IN_STATE_BLOCK, Limits(tail=8000))

    @classmethod
    def for_traces(cls, threshold: int) -> Policy:
        """Return the policy that takes little space. No one trims a trace, so it copies little."""
        return cls(threshold, threshold, max(threshold, 16_000), Limits(tail=3000), is_state=False)


@dataclass
class Backlog:
    """What a plan leaves in the snapshot, though it is due to be stored."""

    weight: int = 0
    largest: int = 0
    is_due: bool = False

    def add(self, weight: int, largest: int) -> None:
        self.weight, self.largest = self.weight + weight, max(self.largest, largest)
        self.is_due = True


class _Place(NamedTuple):
    """Where a node stands in the value."""

    depth: int
    limit: int
    """The longest string that stays here."""
    is_raw: bool
    """Whether large values have still to be picked out, and nothing is a marker."""
    is_listed: bool = False
    is_written: bool = False
    """Whether it will be written as a document: in a block, or in a marker's parts."""
    is_in_block: bool = False

    def below(self) -> _Place:
        return self._replace(depth=self.depth + 1)


class Planner:
    """Plans one value, again after each upload. The value is not changed."""

    def __init__(self, value: Any, policy: Policy, is_raw: bool = True) -> None:
        self._value, self._policy = value, policy
        self._top = _Place(0, policy.outside_lists, is_raw, is_written=policy.is_binary)
        self._label = labels.for_part(policy.owner) if policy.is_state else {}
        self._worked_out: dict[tuple[str, int, int], tuple[Any, Any]] = {}
        self._planned: dict[tuple[int, _Place], tuple[Any, Any]] = {}
        self._blocks: Blocks
        self._backlog: Backlog | None = None

    def plan(self, blocks: Blocks, backlog: Backlog | None = None) -> Any:
        """Return the plan. With a `backlog` it names only what is stored, and notes the rest."""
        self._blocks, self._backlog, self._planned = blocks, backlog, {}
        return self._plan(self._value, self._top)

    def _plan(self, node: Any, place: _Place) -> Any:
        kind = type(node)
        if kind is Item:
            return self._item(node, place)
        if kind is str:
            is_large = place.is_raw and len(node) > self._policy.outside_lists
            return self._text(Pending("text", node, self._label), place) if is_large else node
        if kind is Pending:
            # One with other metadata is stored so to be shared with aisuite's copy, which is whole.
            is_ours = node.kind == "text" and node.metadata == self._label
            return self._text(node, place) if is_ours else node
        if kind is bytes and place.is_raw:
            return self._part(Pending("bytes", node, self._label), node, place)
        if isinstance(node, dict):
            return self._dict(node, place)
        if kind is list:
            return self._list(node, place)
        if isinstance(node, list | tuple):
            return with_content(node, self._each(plain_copy(node), place.below()))
        return node

    def _each(self, nodes: Iterable[Any], place: _Place) -> list[Any]:
        return [*map(self._plan, nodes, repeat(place))]

    # Single values

    def _item(self, item: Item, place: _Place) -> Any:
        if not self._policy.is_binary:
            return self._plan(item.data, place)
        if len(item.data) <= place.limit:
            return item
        return self._part(Pending("item", bytes(item.data), self._label), item, place)

    def _text(self, pending: Pending, place: _Place) -> Any:
        text = pending.value
        is_picture = len(text) > LONGEST_INLINE_PICTURE and text.startswith("data:")
        if len(text) <= place.limit and not is_picture and json_keeps(text):
            return text
        shortest = self._policy.in_block if place.is_listed else _SHORTEST_JSON_TEXT
        if text[0] in "[{" and len(text) > shortest:
            assembly = self._once(self._json_text, text, place)
            if assembly is not None:
                return assembly
        return self._part(_as_decoded_picture(pending) or pending, text, place)

    def _part(self, pending: Pending, inline: Any, place: _Place) -> Any:
        """Return the part, or else its `inline` form if storing it is left for later."""
        if self._backlog is None or place.is_in_block or self._blocks.is_stored(pending):
            return pending
        can_wait = type(inline) is Item or (type(inline) is str and json_keeps(inline))
        size = len(pending.value) if can_wait else MIB
        self._backlog.add(size, size)
        return inline

    def _json_text(self, text: str, place: _Place) -> Assembly | None:
        opened = self._work_out("opened", text, place, self._open_json)
        if opened is None:
            return None
        value, style, ending = opened
        limit = self._policy.in_tail if place.is_listed else place.limit
        inner = place.below()._replace(limit=limit, is_raw=True, is_written=True)
        parts = [self._plan(value, inner), [*style], ending]
        written = document.write(parts, as_ascii=True)
        is_shorter = written.named and len(written.text) < len(text)
        return Assembly("json-text", parts, text) if is_shorter else None

    def _open_json(self, text: str, place: _Place) -> tuple[Any, jsontext.Style, str] | None:
        opened = jsontext.open_exactly(text) if place.depth < DEEPEST_SHARED else None
        if opened and is_exact(opened[0], place.depth + 1, self._policy.outside_lists):
            return opened
        return None

    # Containers

    def _dict(self, node: dict[Any, Any], place: _Place) -> Any:
        if not place.is_raw and "artifact_ref" in node and is_marker(node):
            return node
        is_cut = type(node) is dict and self._is_cut(node, place) and {*map(type, node)} == {str}
        if is_cut and (entries := self._once(self._entries, node, place)):
            return entries
        content = plain_copy(node)
        values = [*map(self._plan, content.values(), repeat(place.below()))]
        pairs = zip(content, values, strict=True)
        if place.is_written and needs_escape(content):
            return Assembly("entries", [*map(list, pairs)])
        return with_content(node, dict(pairs))

    def _list(self, node: list[Any], place: _Place) -> list[Any]:
        if place.is_in_block and is_vector(node):
            return node
        if self._is_cut(node, place):
            return [*self._once(self._items, node, place)]
        return [*map(self._plan, node, repeat(self._in_tail(place)))]  # one frame fewer a level

    def _items(self, node: list[Any], place: _Place) -> list[Any]:
        return self._cut(node, self._work_out("measures", node, place, self._measures), place)

    def _entries(self, node: dict[str, Any], place: _Place) -> Assembly | None:
        pairs = self._work_out("pairs", node, place, lambda *_: [*map(list, node.items())])
        measures = self._work_out("measures", pairs, place, self._measures)
        if not all(measures):
            return None
        parts = self._cut(pairs, measures, place._replace(is_written=True))
        is_shared = any(type(part) is Assembly for part in parts)
        return Assembly("entries", parts, f"{len(node)} entries") if is_shared else None

    def _in_tail(self, place: _Place) -> _Place:
        """Return the place of an item that stays in its list."""
        limit = max(place.limit, self._policy.in_tail)
        return place.below()._replace(limit=limit, is_listed=True)

    def _is_cut(self, node: list[Any] | dict[Any, Any], place: _Place) -> bool:
        """Return True if the container is heavy enough for some of it to go into blocks."""
        if place.depth >= DEEPEST_SHARED or not node:
            return False
        is_dumped = self._policy.is_binary and type(node) is list and type(node[-1]) is Item
        if len(node) < _FEWEST_ITEMS and not is_dumped:
            return False
        lightest = place.limit if place.is_in_block else self._policy.limits.tail
        limit = self._policy.in_block if place.is_in_block else self._longest_weighed()
        if weight(node, limit, lightest) <= lightest:
            return False
        if len(node) < _MOST_GROWING_ITEMS and not place.is_in_block and self._has_history(node):
            return False
        if isinstance(node, list):
            return True
        entries = (weight(entry, limit, _MOST_FOR_ONE_ENTRY) for entry in node.items())
        return sum(min(entry, _MOST_FOR_ONE_ENTRY) for entry in entries) > _LIGHTEST_DICT

    def _has_history(self, node: list[Any] | dict[Any, Any], depth: int = 0) -> bool:
        """Return True if a heavy list of dicts or objects lies a little way inside."""
        heavy = 4 * self._policy.limits.tail
        for child in node.values() if isinstance(node, dict) else node:
            if type(child) is list and len(child) >= _FEWEST_ITEMS:
                is_history = type(child[0]) in (dict, Item)
                if is_history and weight(child, self._longest_weighed(), heavy) > heavy:
                    return True
            elif type(child) in (dict, list) and depth < 2 and self._has_history(child, depth + 1):
                return True
        return False

    def _longest_weighed(self) -> int:
        """Return the longest string that counts in full. In state, it goes straight to a block."""
        return self._policy.in_block if self._policy.is_state else self._policy.in_tail

    # Lists as blocks

    def _measures(self, nodes: list[Any], place: _Place) -> list[Measure | None]:
        """Return each item's measure, or None for an item that JSON would alter."""
        context = self._context(place)
        return [
            (type(node) is Item and node.measure) or self._measure(node, place, context)
            for node in nodes
        ]

    def _measure(self, node: Any, place: _Place, context: bytes) -> Measure | None:
        policy, cache = self._policy, self._blocks.cache
        digest = digest_of(node)
        if digest is None:
            return None
        if policy.is_binary and type(node) is Item:
            size = weight(node, policy.in_block, MIB)
            node.measure = measure = Measure(digest, size, size)
            return measure
        known: Measure | None = cache.fact(key := (context, digest))
        longest = policy.outside_lists if place.is_raw else None
        if known or not (policy.is_binary or is_exact(node, place.depth + 1, longest)):
            return known
        size = weight(node, policy.in_block, MIB)
        in_tail = size if policy.is_state else weight(node, policy.in_tail, MIB)
        if size >= _SMALLEST_REMEMBERED:
            cache.keep_fact(key, Measure(digest, in_tail, size))
        return Measure(digest, in_tail, size)

    def _cut(self, nodes: list[Any], measures: list[Measure | None], place: _Place) -> list[Any]:
        """Return the list's plan. An item that JSON would alter stays, between two layouts."""
        parts: list[Any] = []
        start = 0
        for is_shared, group in groupby(measures, bool):
            found = [*group]
            items, start = nodes[start : start + len(found)], start + len(found)
            if is_shared:
                parts += self._lay_out(items, [*filter(None, found)], place)
            else:
                parts += self._each(items, self._in_tail(place))
        return parts

    def _lay_out(self, items: list[Any], measures: list[Measure], place: _Place) -> Iterator[Any]:
        """Yield the items that stay, and an assembly for each series of blocks between them."""
        blocks, policy = self._blocks, self._policy
        inner = _Place(place.depth + 1, policy.in_block, place.is_raw, True, True, True)
        digests = b"".join([measure.digest for measure in measures])
        context = self._context(inner)

        @cache
        def block(start: int, end: int) -> Block:
            key = context + hashlib.sha256(digests[32 * start : 32 * end]).digest()
            ending = labels.Ending(labels.short_digest(measures[end - 1].digest), end - start)
            metadata = labels.for_block(ending, policy.owner)
            media_type = labels.BINARY_BLOCK if policy.is_binary else media.JSON
            return Block("block", partial(content, start, end), metadata, media_type, key=key)

        def content(start: int, end: int) -> list[Any]:
            if not layout.is_index(start, end):
                return self._each(items[start:end], inner)
            parts: list[Any] = []
            for run in layout.below_index(start, end):
                loose = [] if run.is_block else self._each(items[run.start : run.end], inner)
                parts += loose or [block(run.start, run.end)]
            return parts

        layout = Layout(
            measures, policy.limits, blocks.lengths, lambda *run: blocks.is_stored(block(*run))
        )
        stored = layout.stored()
        runs = layout.improved(stored)
        if runs != stored and self._backlog is not None and not place.is_in_block:
            self._backlog.add(*_loose_weights(stored, measures))
            runs = stored
        blocks.note_replaced(block(r.start, r.end) for r in {*stored} - {*runs} if r.is_block)
        for is_block, group in groupby(runs, lambda run: run.is_block):
            series = [*group]
            start, end = series[0].start, series[-1].end
            if is_block:
                named = [block(run.start, run.end) for run in series]
                yield Assembly("items", named, f"{end - start} items")
            else:
                yield from self._each(items[start:end], self._in_tail(place))

    def _context(self, place: _Place) -> bytes:
        """Return all but the items that decides how they are written, and in which scope."""
        return f"{self._blocks.scope_key}{self._policy}{place.depth}{place.is_raw}".encode()

    # Memory within this planner. It keeps each node alive, so that no id is used again.

    def _once(self, plan: Callable[[Any, _Place], Any], node: Any, place: _Place) -> Any:
        """Plan a node once. Each block that could hold it asks, which doubles with each level."""
        if (key := (id(node), place)) not in self._planned:
            self._planned[key] = node, plan(node, place)
        return self._planned[key][1]

    def _work_out(
        self, what: str, node: Any, place: _Place, work: Callable[[Any, _Place], Any]
    ) -> Any:
        """Return something about a node that no upload changes, working it out only once."""
        if (key := (what, id(node), place.depth)) not in self._worked_out:
            self._worked_out[key] = node, work(node, place)
        return self._worked_out[key][1]


def plan_and_store(planners: list[Planner], blocks: Blocks) -> list[Any]:
    """Return the plans, having stored all that they name.

    After an upload it plans again. So saving the same value once more gives the same result.
    """
    for _ in range(3):
        plans = [planner.plan(blocks) for planner in planners]
        if not blocks.store(plans):
            break
    return plans


def _loose_weights(runs: list[Run], measures: list[Measure]) -> tuple[int, int]:
    """Return the weight of all the items that are in no block, and that of the heaviest."""
    loose = [m.weight for run in runs if not run.is_block for m in measures[run.start : run.end]]
    return sum(loose), max(loose, default=0)


def _as_decoded_picture(pending: Pending) -> Pending | None:
    """Return a data URI as its bytes, if encoding those gives the same string."""
    text = pending.value
    if not (head := _DATA_URI.match(text)) or media.as_header(head[1]) != head[1]:
        return None
    try:
        data = base64.b64decode(text[head.end() :])
    except ValueError:
        return None
    is_same = data_uri(head[1], data) == text
    return Pending("data-uri", data, pending.metadata, head[1]) if is_same else None
