"""The stored forms of saved state, which only this module reads and writes.

    an envelope       {"artifact_stash": 1, "value": ...}, or for a string the same as JSON text
    a binary one      {"artifact_stash": 2, "value": <a document>, "data": <its bytes, compressed>}
    a history         an envelope with "conversation_id" beside its "value"
    a session's item  the item, with markers for its long fields and an envelope that lists them
    a span's ref      an attribute "<name>_ref", with the URI of an artifact that holds an envelope

Nothing here does I/O or needs a framework. docs/reference/format.md specifies each form.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..content.scanning import ids_in
from ..errors import IntegrityError
from ..model import ArtifactRef
from ..repository import BadFrameError, pack, unpack
from . import document
from .marker import Pending
from .walker import rebuild

__all__ = [  # what integrations may use
    "KEY",
    "conversation_of",
    "field_text",
    "is_envelope",
    "is_item",
    "read_item",
    "seal",
    "span_ref_id",
    "with_conversation",
    "write_item",
]

KEY = "artifact_stash"
_TEXT_START = re.compile(rf'\{{"{KEY}":[0-9]+,"value":')
_VERSION = re.compile(r"[1-9][0-9]{0,2}(?:\.0)?")
_MARKER_KEY = re.compile("artifact_ref_*")
_SPAN_REF = re.compile(r"artifact://(artifact_\w+)")


# Envelopes


def seal(content: Any, as_text: bool) -> Any:
    """Return an envelope around `content`, as a dict or as JSON text."""
    fields = {KEY: 1, "value": content}
    if not as_text:
        return fields
    # Escapes would join the halves of a surrogate pair, in a string that is kept as it is.
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=not isinstance(content, str))


def seal_binary(plan: Any, prefetched: Sequence[Pending] = ()) -> dict[str, Any]:
    """Return an envelope around a stored plan whose tail is a codec's bytes.

    Those are compressed, so any id that they hold is also listed, where gc can see it. It is
    listed as a URI, which a trim takes for a mention that need not exist. `prefetched` are
    artifacts that the plan's blocks name. A load then reads them in the same round trip as those.
    """
    written = document.write([plan, *prefetched], as_ascii=True)
    raw = b"".join(written.raw)
    fields = {KEY: 2, "value": written.text, "data": pack(raw) if raw else b"", "size": len(raw)}
    links = [f"artifact://{artifact_id}" for artifact_id in sorted(ids_in(raw))]
    return {**fields, "links": links} if links else fields


def is_envelope(value: object) -> bool:
    """Return True if a saved value is an envelope.

    Data that only looks like one is always saved inside another, so the two are never confused.
    """
    if isinstance(value, str):
        return _TEXT_START.match(value) is not None
    if not isinstance(value, dict) or "value" not in value:
        return False
    version = value.get(KEY)  # some databases give numbers back as strings, floats or decimals
    return not isinstance(version, bool) and _VERSION.fullmatch(str(version)) is not None


def content_of(saved: str | dict[str, Any]) -> Any:
    """Return what an envelope holds. Raises `ValueError` if this release cannot read it."""
    return unseal(saved)[0]


def unseal(saved: str | dict[str, Any]) -> list[Any]:
    """Return an envelope's content, followed by a marker for each artifact to prefetch."""
    fields = json.loads(saved) if isinstance(saved, str) else saved
    version = float(fields[KEY])
    if version == 1:
        return [fields["value"]]
    if version != 2:
        raise ValueError("This was saved by a later release of artifact-stash. Upgrade it.")
    try:
        size = int(fields["size"])
        raw = b"".join(unpack([bytes(fields["data"])], size)) if size else b""
    except (BadFrameError, KeyError, TypeError) as error:
        raise IntegrityError(f"The tail of this saved state is damaged: {error}.") from error
    elements = document.read(fields["value"], "This saved state", raw=memoryview(raw))
    if not elements:
        raise IntegrityError("This saved state is damaged: it holds no value.")
    return elements


def ids_named(saved: Any) -> set[str]:
    """Return the ids that stand in a saved value. One that is no envelope has none."""
    if not is_envelope(saved):
        return set()
    content = saved if isinstance(saved, str) else saved["value"]
    text = content if isinstance(content, str) else repr(content)
    return ids_in(text.encode(errors="replace"))


# Data inside an envelope


def escaped(value: Any) -> Any:
    """Return a copy in which nothing is a marker, so that hydration gives it back as it is."""
    if type(value) in (str, bytes):  # as most items of a codec are
        return value
    return rebuild(value, rename=lambda key: f"{key}_" if _needs_escape(key) else key)


def unescaped(value: Any) -> Any:
    """Return the value that `escaped` was given."""
    return rebuild(value, rename=unescaped_key)


def unescaped_key(key: Any) -> Any:
    """Return a dict's key as it was before `escaped`."""
    return key.removesuffix("_") if _needs_escape(key) else key


def _needs_escape(key: object) -> bool:
    if not isinstance(key, str) or not key.startswith("artifact_ref"):
        return False
    return _MARKER_KEY.fullmatch(key) is not None


# Histories, as Pydantic AI's are saved


def with_conversation(saved: Any, conversation_id: str | None) -> Any:
    """Return an envelope that also names its conversation. Inline data is returned as it is."""
    return {**saved, "conversation_id": conversation_id} if is_envelope(saved) else saved


def conversation_of(saved: Any) -> object:
    """Return the id that `with_conversation` recorded, or None."""
    return saved.get("conversation_id") if isinstance(saved, dict) else None


# Items, as a session of the Agents SDK saves them. They keep their shape, since some sessions
# index an item's role and type.


class StoredItem(NamedTuple):
    """An item as its row has it, with a marker in the place of each offloaded field."""

    fields: dict[str, Any]
    forms: dict[str, str]
    """For each offloaded field, "text" if it was a string and "json" if it was anything else."""

    def markers(self) -> list[Any]:
        """Return the markers of the offloaded fields."""
        return [self.fields[name] for name in self.forms]

    def restore(self, texts: Sequence[str]) -> dict[str, Any]:
        """Return the original item, given the text that each of its markers stands for."""
        item = dict(self.fields)
        for (name, form), text in zip(self.forms.items(), texts, strict=True):
            item[name] = text if form == "text" else json.loads(text)
        return item


def field_text(value: Any) -> str | None:
    """Return the text to store for an item's field, or None if JSON would change the value."""
    if type(value) is str:
        return value
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return None
    return text if json.loads(text) == value else None


def write_item(item: dict[str, Any], refs: Mapping[str, ArtifactRef]) -> dict[str, Any]:
    """Return the row for an item. `refs` has the stored `field_text` of each field to offload.

    An item that has our key is put whole inside one, and takes no refs.
    """
    if KEY in item:
        return {KEY: seal({"item": item}, as_text=False)}
    if not refs:
        return item
    row, forms = dict(item), {}
    for name, ref in refs.items():
        row[name] = {"type": "artifact_ref", "preview": "", "artifact_ref": ref.to_dict()}
        forms[name] = "text" if type(item[name]) is str else "json"
    return {**row, KEY: seal({"fields": forms}, as_text=False)}


def is_item(row: dict[str, Any]) -> bool:
    """Return True if `write_item` changed this row."""
    return isinstance(row.get(KEY), dict) and is_envelope(row[KEY])


def read_item(row: dict[str, Any]) -> StoredItem:
    """Take a row apart. One that `write_item` did not change has no offloaded field."""
    if not is_item(row):
        return StoredItem(row, {})
    match content_of(row[KEY]):
        case {"item": dict() as item}:
            return StoredItem(item, {})
        case {"fields": dict() as forms} if forms.keys() <= row.keys():
            return StoredItem({name: row[name] for name in row if name != KEY}, forms)
    raise ValueError("This saved item is damaged: it does not match its list of fields.")


# Spans


def span_ref_id(name: str, value: object) -> str | None:
    """Return the id of the artifact that a span's attribute refers to, or None if it is no ref."""
    if not name.endswith("_ref") or not isinstance(value, str):
        return None
    found = _SPAN_REF.fullmatch(value)
    return found[1] if found else None
