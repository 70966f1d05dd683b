"""The JSON inside blocks and assembled markers. docs/reference/format.md specifies it.

It is plain JSON, but for objects of the form `{"$": [kind, ...]}`, which are called nodes.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .. import ids
from ..errors import IntegrityError, UnsupportedError
from .marker import FORMS, MEDIA_TYPES, TYPE, Form, Pending

KEY = "$"
BLOCK_METADATA = {"kind": "block"}
_SHORT_KINDS = ("text", "data-uri", "bytes", "block")


class NotStoredError(Exception):
    """A part of the document has no ref, because its put failed."""


@dataclass(eq=False, slots=True, repr=False)
class Assembly:
    """A value that is put together from `parts`.

    `items` are spliced into the list around them. `entries` are a dict's pairs. `json-text` is the
    arguments of `jsontext.close`. While dehydrating, `original` is what it stands for.
    """

    form: Form
    parts: list[Any]
    original: Any = None

    def is_worth_a_marker(self) -> bool:
        """A dict that is only escaped needs that inside a document, and not outside."""
        return self.form != "entries" or any(type(part) is Assembly for part in self.parts)

    def preview(self, chars: int) -> str:
        text = self.original if self.form == "json-text" else f"{len(self.original)} {self.form}"
        return text[:chars]

    def __repr__(self) -> str:
        """What an item's hash is taken from, so it holds no address and no id."""
        tail = self.original[-48:] if self.form == "json-text" else self.parts[-1:]
        return f"<{len(self.original)} {tail!a}>"


@dataclass(frozen=True, slots=True)
class ShortMarker:
    kind: str
    ref: ids.ShortRef


def _node(leaf: Assembly | Pending) -> dict[str, list[Any]]:
    if isinstance(leaf, Assembly):
        return {KEY: [leaf.form, leaf.parts]}
    if leaf.ref is None:
        raise NotStoredError
    fields = [leaf.kind, leaf.ref.artifact_id, leaf.ref.size_bytes]
    if leaf.kind == "data-uri" or (leaf.metadata and leaf.kind != "block"):
        fields += [leaf.media_type, leaf.metadata]
    return {KEY: fields}


write_block = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, check_circular=False, default=_node
).encode


def write_inline(parts: list[Any]) -> tuple[str, Pending | None]:
    """The text, and the first artifact that it names.

    A string of ASCII, since databases reorder keys, respell numbers and refuse some characters.
    """
    named: list[Pending] = []

    def noting(leaf: Assembly | Pending) -> Any:
        named.extend([leaf] if isinstance(leaf, Pending) else [])
        return _node(leaf)

    return json.dumps(parts, separators=(",", ":"), default=noting), next(iter(named), None)


def may_refer(block: str) -> bool:
    """False if it surely holds no node and no marker, as most blocks do not."""
    return f'"{KEY}"' in block or f'"{TYPE}"' in block


def read(text: object, where: str) -> list[Any]:
    """The items, with an `Assembly` or a `ShortMarker` for each node."""
    try:
        items = json.loads(text, object_hook=_from_node) if isinstance(text, str) else None
        if not isinstance(items, list):
            raise ValueError("it is no list")
    except (ValueError, RecursionError) as error:
        raise IntegrityError(f"{where} is damaged: {error}.") from error
    return items


def _from_node(fields: dict[str, Any]) -> Any:
    if len(fields) != 1 or not isinstance(fields.get(KEY), list):
        return fields  # the second release left some dicts with that key unescaped
    match fields[KEY]:
        case [form, list() as parts] if form in FORMS:
            return Assembly(form, parts)
        case ["text" | "bytes" | "block" as kind, str() as artifact_id, int() as size]:
            media_type, metadata = MEDIA_TYPES[kind], BLOCK_METADATA if kind == "block" else {}
        case [kind, str() as artifact_id, int() as size, str() as media_type, dict() as metadata]:
            pass
        case [str() as kind, *_] if kind not in (*FORMS, *_SHORT_KINDS):
            pass
        case _:
            raise ValueError("it holds a malformed node")
    if kind not in _SHORT_KINDS:
        raise UnsupportedError(
            f"A part restores as {kind!r}, which this release does not know. "
            "Upgrade artifact-stash."
        )
    return ShortMarker(kind, ids.short_ref(artifact_id, media_type, size, metadata))
