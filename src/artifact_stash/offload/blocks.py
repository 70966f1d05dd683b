"""Finding the blocks and parts of a plan in a scope, and storing those that are not there."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import ids, labels
from ..model import ArtifactRef, ref_to_dict
from ..store.scope import Scope
from ..store.store import Upload
from ..store.writer import Content
from . import document
from .document import Assembly
from .marker import Pending, make
from .walker import Trail, rebuild

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # in PostgreSQL's jsonb
_SLACK = 2  # a dict's entries are a list of pairs, and so lie deeper than they did


class Source(NamedTuple):
    """What is known to be in a scope, and the way to add to it: a `Writer`'s or a `Ledger`'s."""

    lengths: Callable[[str], Iterable[int]]
    find: Callable[[list[tuple[str, int]]], list[str | None]]
    put: Callable[[Sequence[Content]], list[ArtifactRef]]


@dataclass(eq=False, slots=True, repr=False)
class Block(Pending):
    """A run of items. Its `value` plans them, which a block known by its `key` never needs."""

    key: bytes = b""
    items: list[Any] | None = None
    named: list[Pending] = field(default_factory=list)
    below: dict[str, Pending] = field(default_factory=dict)
    """Every artifact that it needs, at any depth, by id. They hold no values."""


class _Written(NamedTuple):
    """What a block was written as. It holds for as long as all that it names can be reused."""

    content_key: str
    size: int
    metadata: dict[str, Any]
    below: dict[str, Pending]


class Blocks:
    """The blocks and parts of one attempt at a save."""

    def __init__(self, scope: Scope, source: Source) -> None:
        self._scope, self._source = scope, source
        self.scope_key, self.cache = scope.scope_key, scope.cache
        self._asked: set[Pending] = set()
        self._contents: dict[Pending, Content] = {}
        self._replaced: list[Block] = []

    def lengths(self, digest: bytes) -> Iterable[int]:
        """Return the lengths of the stored blocks that may end with the item of this digest."""
        return self._source.lengths(labels.short_digest(digest))

    def is_stored(self, pending: Pending) -> bool:
        """Return True, and give it its ref, if it and all that it names are stored."""
        if pending.ref is None and pending not in self._asked:
            self._asked.add(pending)
            written = self._recall(pending) or self._describe(pending)
            (found,) = self._source.find([written[:2]]) if written else [None]
            if written and found:
                make_ref = self._scope.repository.make_ref
                pending.ref = make_ref(found, pending.media_type, written.size, written.metadata)
        return pending.ref is not None

    def note_replaced(self, blocks: Iterable[Block]) -> None:
        """Say which stored blocks a merge takes in, so that the cache can let them go first."""
        self._replaced += blocks

    def store(self, plans: Iterable[Any]) -> bool:
        """Store what the plans name and is missing, from the inside out. Return True if any was."""
        named, has_stored = named_in(plans), False
        while missing := [*dict.fromkeys(self._ready_to_store(named))]:
            contents = [self._contents.get(p) or self._content(p) for p in missing]
            for pending, ref in zip(missing, self._source.put(contents), strict=True):
                pending.ref, has_stored = ref, True
        self.cache.demote(block.ref.artifact_id for block in self._replaced if block.ref)
        return has_stored

    def _ready_to_store(self, pendings: list[Pending]) -> Iterable[Pending]:
        """Yield what is missing, and names nothing that is missing."""
        for pending in pendings:
            if not self.is_stored(pending):
                if isinstance(pending, Block) and pending.items is None:
                    self._write(pending)
                named = pending.named if isinstance(pending, Block) else []
                yield from [*self._ready_to_store(named)] or [pending]

    def _recall(self, pending: Pending) -> _Written | None:
        """Return how an earlier save wrote a block, which saves writing and hashing it again."""
        if not isinstance(pending, Block):
            return None
        written: _Written | None = self.cache.fact(pending.key)
        if written is None:
            return None
        wanted = [(ids.content_key_of(i), size) for i, size in sizes_of(written.below).items()]
        if wanted and self._source.find(wanted) != [*written.below]:
            return None
        pending.below = written.below
        return written

    def _describe(self, pending: Pending) -> _Written | None:
        """Write and hash it. Return None for a block that names something which is not stored."""
        written = self._write(pending) if isinstance(pending, Block) else None
        if written and not all(named.ref for named in written.named):
            return None
        content = self._contents[pending] = self._content(pending, written)
        return _Written(content.key, content.size, content.metadata, {})

    def _content(self, pending: Pending, written: document.Written | None = None) -> Content:
        if not isinstance(pending, Block):
            upload = Upload(pending.value, pending.media_type, pending.metadata)
            return self._scope.content_of(upload)
        payload = (written or self._write(pending)).payload(pending.media_type)
        content = Content.of_bytes(payload, pending.media_type, pending.metadata)
        pending.below = needed_by(pending.named)
        fact = _Written(content.key, content.size, content.metadata, pending.below)
        self.cache.keep_fact(pending.key, fact, weight=2 + 2 * len(pending.below))
        return content

    def _write(self, block: Block) -> document.Written:
        block.items = block.value() if block.items is None else block.items
        written = document.write(block.items, self.is_stored)
        block.named = written.named
        return written


def named_in(plans: Iterable[Any]) -> list[Pending]:
    """Return the blocks and parts that these plans name directly."""
    named: list[Pending] = []

    def note(leaf: Any, trail: Trail) -> None:
        if type(leaf) is Assembly:
            rebuild(leaf.parts, note, skip_chars=sys.maxsize, slack=_SLACK)
        elif isinstance(leaf, Pending):
            named.append(leaf)

    for plan in plans:
        rebuild(plan, note, skip_chars=sys.maxsize)
    return named


def needed_by(pendings: Iterable[Pending]) -> dict[str, Pending]:
    """Return these stored artifacts and all that they name, by id and without their values."""
    needed: dict[str, Pending] = {}
    for pending in pendings:
        if (ref := pending.ref) is not None:
            bare = Pending(pending.kind, None, pending.metadata, pending.media_type, ref=ref)
            needed[ref.artifact_id] = bare
        if isinstance(pending, Block):
            needed |= pending.below
    return needed


def sizes_of(needed: dict[str, Pending]) -> dict[str, int]:
    """Return the size of each stored artifact, by id."""
    return {i: pending.ref.size_bytes for i, pending in needed.items() if pending.ref}


def render(plan: Any, preview_chars: int) -> Any:
    """Return a stored plan as JSON-like data with markers."""

    def marker(leaf: Any, trail: Trail) -> Any:
        if type(leaf) is Assembly:
            written = document.write(leaf.parts, as_ascii=True)
            preview = storable(leaf.preview[:preview_chars])
            first = ref_to_dict(written.named[0].ref)
            return {**make(leaf.form, preview, first), "parts": written.text}
        if type(leaf) is Pending:
            leaf.preview = storable(leaf.value[:preview_chars]) if leaf.kind == "text" else ""
            return leaf.marker(preview_chars)
        return leaf

    return rebuild(plan, marker, skip_chars=sys.maxsize)


def storable(preview: str) -> str:
    """Return the preview with a question mark for each character that some database refuses."""
    return _UNSTORABLE.sub("?", preview)
