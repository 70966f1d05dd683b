"""Replacing large values with markers."""

from __future__ import annotations

import json
import logging
import numbers
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from enum import Enum
from pathlib import PurePath
from typing import Any, cast
from weakref import WeakSet

from ..errors import ArtifactStoreError
from ..model import ArtifactStore
from ..store.foreign import adapt
from ..store.scope import Scope
from ..store.writer import Writer
from . import numerals
from .blocks import Blocks, Source, named_in, needed_by, render, sizes_of, storable
from .budget import Budget
from .hydrate import Loads, hydrate
from .marker import Pending, text_size
from .planner import Planner, Policy, plan_and_store
from .upload import OnError, Uploader
from .walker import Trail, place, rebuild, unshared


class _Default(int):
    """A default that `compact=True` lowers, as opposed to the same number from a caller."""


THRESHOLD_CHARS: int = _Default(20_000)
PREVIEW_CHARS: int = _Default(4_000)
COMPACT_THRESHOLD_CHARS = 2_000
COMPACT_PREVIEW_CHARS = 100

NEEDS_SCOPE = (
    "Compact markers need a scope, in which equal blocks are stored once. "
    "Give store.scope(name), or --scope NAME."
)

OVERRIDES_PUT = (
    "This scope's class overrides put, which could change a block's bytes or metadata, and "
    "compact markers rely on both. Give a plain store.scope(name)."
)

Select = Callable[[Any, Trail], dict[str, Any] | None]
"""Given a large string or some bytes: the metadata to store it with, or None to leave it."""

_NEVER_LARGE = (numbers.Number, date, time, timedelta, Enum, PurePath)
_BINARY = (bytes, bytearray, memoryview)
_warned_about: WeakSet[type] = WeakSet()
_log = logging.getLogger("artifact_stash")


def everything(leaf: Any, trail: Trail) -> dict[str, Any]:
    return {}  # no position, so that equal values are shared wherever they stand


def check_options(
    threshold_chars: int | None, preview_chars: int | None, max_bytes: int | None, on_error: OnError
) -> None:
    if min(threshold_chars or 0, preview_chars or 0, max_bytes or 0) < 0:
        raise ValueError("threshold_chars, preview_chars and max_bytes must not be negative.")
    if on_error not in ("raise", "inline"):
        raise ValueError(f'on_error is "raise" or "inline", not {on_error!r}.')
    if max_bytes is not None and on_error == "inline":
        raise ValueError('max_bytes cannot be guaranteed together with on_error="inline".')


class Dehydrator:
    """Offloads values with one set of options, storing each distinct payload once.

    A value is checked and planned in full before anything is stored.
    """

    def __init__(
        self,
        store: ArtifactStore,
        select: Select = everything,
        threshold_chars: int | None = None,
        preview_chars: int | None = None,
        on_error: OnError = "raise",
        max_bytes: int | None = None,
        compact: bool = False,
        default: Callable[[Any], Any] | None = None,
        loads: Loads = json.loads,
    ) -> None:
        if threshold_chars is None or threshold_chars is THRESHOLD_CHARS:
            threshold_chars = COMPACT_THRESHOLD_CHARS if compact else int(THRESHOLD_CHARS)
        if preview_chars is None or preview_chars is PREVIEW_CHARS:
            preview_chars = COMPACT_PREVIEW_CHARS if compact else int(PREVIEW_CHARS)
        check_options(threshold_chars, preview_chars, max_bytes, on_error)
        if default is not None and not callable(default):
            raise TypeError("default is a function, as it is for json.dumps.")
        self._store, self._target = store, adapt(store)
        if compact and not self._target.shares_equal_values:
            raise ValueError(OVERRIDES_PUT if isinstance(store, Scope) else NEEDS_SCOPE)
        self._threshold = threshold_chars
        self._preview = preview_chars
        # With such options a marker could hold the whole text as its preview, and then some.
        self._must_not_grow = threshold_chars < preview_chars and not compact
        self._max_bytes = max_bytes
        self._compact, self._default = compact, default
        self._select, self._loads = select, loads
        self._on_error = on_error
        self.uploader = Uploader(self._target, on_error)

    def __call__(self, value: Any) -> Any:
        plan, chosen, holds_lists = self._plan(value)
        if self._compact:
            plan, chosen = self._compacted(self._reopened(value) if holds_lists else plan), []
        if self._max_bytes is not None:
            plan = self._within(plan, self._max_bytes)
        elif chosen:
            self._upload(chosen)
            plan = self._render(plan, self._preview)
        self._target.record_use()
        return plan

    def _plan(self, value: Any) -> tuple[Any, list[Pending], bool]:
        """The plan, what it offloads, and whether its markers may hide a list's earlier items."""
        chosen: list[Pending] = []
        holds_lists = False

        def choose(leaf: Any, trail: Trail) -> Any:
            nonlocal holds_lists
            if pending := self._choose(leaf, trail):
                chosen.append(pending)
                return pending
            holds_lists = holds_lists or (isinstance(leaf, dict) and _may_hold_items(leaf, trail))
            return unshared(leaf)

        plan = rebuild(value, choose, default=self._default, skip_chars=self._threshold)
        return plan, chosen, holds_lists

    def _reopened(self, value: Any) -> Any:
        """The plan for a history that was extended without being hydrated.

        Its marker would go into a block, and that block's into the next: a chain without end.
        """
        value = rebuild(value, default=self._default)
        try:
            value = hydrate(value, self._store, wanted=_may_hold_items, loads=self._loads)
        except ArtifactStoreError:
            if self._on_error == "raise":
                raise
        return self._plan(value)[0]

    def _compacted(self, plan: Any) -> Any:
        scope = cast(Scope, self._target)

        def store(writer: Writer) -> Any:
            blocks = Blocks(scope, Source(writer.lengths, writer.find, writer.put))
            # A copy, since the refs that an attempt finds are of no use unless it is confirmed.
            own = rebuild(plan, lambda leaf, _: replace(leaf) if type(leaf) is Pending else leaf)
            planner = Planner(own, Policy.for_traces(self._threshold), is_raw=False)
            (shared,) = plan_and_store([planner], blocks)
            self.uploader.sizes |= sizes_of(needed_by(named_in([shared])))
            return shared

        shared = self.uploader.attempt(lambda: scope.write(store)) or plan
        result = render(shared, self._preview)
        if self._max_bytes is not None and len(numerals.dumps(result)) > self._max_bytes:
            return render(shared, 0)
        return result

    def _render(self, plan: Any, preview_chars: int) -> Any:
        def marker(leaf: Any, trail: Trail) -> Any:
            return leaf.marker(preview_chars) if type(leaf) is Pending else leaf

        return rebuild(plan, marker, skip_chars=self._threshold)

    def _choose(self, leaf: Any, trail: Trail) -> Pending | None:
        if isinstance(leaf, str):
            if len(leaf) <= self._threshold or (metadata := self._select(leaf, trail)) is None:
                return None
            pending = Pending("text", leaf, metadata)
            if self._must_not_grow:
                size = text_size(leaf)
                return pending if self.uploader.marker_size(pending, size) <= size else None
            return pending
        if isinstance(leaf, _BINARY):
            metadata = self._select(leaf, trail)
            return None if metadata is None else Pending("bytes", bytes(leaf), metadata)
        if not isinstance(leaf, dict):
            self._pass_over(leaf, trail)
        elif not self._admits(leaf["artifact_ref"]["artifact_id"]):
            raise ValueError(
                f"The marker at {place(trail)} belongs to another scope, so this one could not "
                "read it. Hydrate the value first."
            )
        return None

    def _pass_over(self, leaf: object, trail: Trail) -> None:
        kind, advice = type(leaf), "Give default= a function that converts it, as for json.dumps."
        if leaf is None or isinstance(leaf, int | float | numerals.Numeral):
            return
        if self._max_bytes is not None:
            raise TypeError(f"The {kind.__name__} at {place(trail)} has no size as JSON. {advice}")
        is_news = kind not in _warned_about and not isinstance(leaf, _NEVER_LARGE)
        if is_news and kind.__module__ != "uuid" and self._select is everything:
            _warned_about.add(kind)
            _log.warning(
                "Nothing inside a %s is offloaded, as at %s. %s",
                kind.__name__,
                place(trail),
                advice,
            )

    def _admits(self, artifact_id: str) -> bool:
        try:
            return self._target.can_reach(artifact_id)
        except ArtifactStoreError:  # a fork's ancestors cannot be read, and the marker is inline
            if self._on_error == "raise":
                raise
            return True

    def _upload(self, pendings: Sequence[Pending]) -> None:
        self.uploader.upload(pendings)
        for pending in pendings:
            if pending.kind in ("text", "json"):
                pending.preview = self._storable(pending.value[: self._preview])
            if pending.ref and pending.kind == "text" and self._must_not_grow:
                room = text_size(pending.value) - len(json.dumps(pending.marker(0)))
                pending.preview = pending.preview[: _longest_preview([pending], room)]
                if room < 0:
                    pending.ref = None

    def _storable(self, preview: str) -> str:
        return storable(preview) if self._compact else preview

    def _within(self, plan: Any, max_bytes: int) -> Any:
        while True:
            cut = Budget(self.uploader.marker_size).fit(plan, max_bytes)
            shown = _pendings(cut)
            subtrees = [pending for pending in shown if pending.kind == "json"]
            leaves = [pending for pending in shown if pending.kind != "json"]
            self._upload(leaves + [p for subtree in subtrees for p in _pendings(subtree.value)])
            for subtree in subtrees:
                rendered = self._render(subtree.value, 0)
                subtree.value = numerals.dumps(rendered, ensure_ascii=False, separators=(",", ":"))
            self._upload(subtrees)

            room = max_bytes - len(numerals.dumps(self._render(cut, 0)))
            if room >= 0:
                return self._render(cut, _longest_preview(shown, room))
            if not shown:
                raise ValueError(
                    f"The value cannot be made to fit max_bytes={max_bytes}: a container's class "
                    "gives JSON more than the container holds. Convert it to a plain dict or list."
                )
            # Another library's store made longer refs than predicted. Plan again, knowing that.
            self.uploader.extra_size += -(room // len(shown))


def _pendings(plan: Any) -> list[Pending]:
    leaves: list[Any] = []
    rebuild(plan, lambda leaf, _: leaves.append(leaf))
    return [leaf for leaf in leaves if isinstance(leaf, Pending)]


def _may_hold_items(marker: dict[str, Any], trail: Trail) -> bool:
    return marker.get("as") in ("items", "entries", "json")


def _longest_preview(pendings: Sequence[Pending], room: int) -> int:
    """The length to which every preview must be cut, for all to fit in `room` bytes of JSON."""

    def cost(length: int) -> int:
        return sum(text_size(pending.preview[:length]) - 2 for pending in pendings)

    longest = max((len(pending.preview) for pending in pendings), default=0)
    return bisect_right(range(1, longest + 1), room, key=cost)
