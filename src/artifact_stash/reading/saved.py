"""Decoding the blocks and parts of saved state, for the search and the viewer.

All of it is read as data. No class is imported, and no pickle is loaded.
"""

from __future__ import annotations

import json
import pickletools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgpack

from .. import ids, labels, media
from ..backends.source import MIB
from ..errors import IntegrityError
from ..model import ArtifactRef
from ..offload import document, envelope, marker
from ..offload.document import Assembly, ShortMarker
from ..offload.items import Item

LARGEST_DECODED = 16 * MIB
"""Decoding needs the whole payload in memory, so a larger one is searched as it is."""

_TYPED = re.compile(rb"(msgpack|pickle|json|bytes|bytearray|null)\n")
_SPELLED = ("msgpack\n", "pickle\n")
_LARGEST_SPELLED = MIB  # version 0.3 stored any item over 256 KB as bytes
_DELTA_SNAPSHOT = 7
_DEEPEST_OBJECT = 50  # each level takes about 40 KB of the thread's stack
_PICKLED_VALUES = re.compile("UNICODE|STRING|BYTE|INT|LONG[14]?$|FLOAT")


def may_be_encoded(ref: ArtifactRef) -> bool:
    """Return True if the artifact may be saved state, whose payload is not the text it holds."""
    if media.is_opaque(ref.media_type):
        return False
    if ref.media_type == media.TEXT:
        is_earlier = labels.is_state(ref.metadata) and "state" not in ref.metadata
        return is_earlier and ref.size_bytes <= _LARGEST_SPELLED
    return is_labelled(ref) or _may_be_an_unlabelled_item(ref)


def is_labelled(ref: ArtifactRef) -> bool:
    """Return True if the metadata says that this is a block, a part or a span's envelope."""
    return labels.is_state(ref.metadata) or ref.metadata.get("kind") == "span"


def _may_be_an_unlabelled_item(ref: ArtifactRef) -> bool:
    """Return True for scoped bytes without metadata, as version 0.2 stored a long message."""
    is_bare = ref.media_type == media.BINARY and ref.metadata.keys() <= {"sha256"}
    return is_bare and bool(ids.scope_key_of(ref.artifact_id))


def text_of(ref: ArtifactRef, payload: bytes) -> str | None:
    """Return the text of saved state, in which each string, key and number starts a line.

    What cannot be decoded is read as UTF-8. The result is None if the payload has no label and
    turns out to be an ordinary artifact.
    """
    try:
        return "".join(f"{text}\n" for text in _texts(_value_of(ref, payload)))
    except (ValueError, IntegrityError, RecursionError):
        return payload.decode(errors="replace") if is_labelled(ref) else None


def _value_of(ref: ArtifactRef, payload: bytes) -> Any:
    if ref.metadata.get("kind") == "block":
        return document.read_block(ref, payload).items
    if ref.metadata.get("kind") == "span":
        return json.loads(payload)
    if ref.media_type == media.TEXT:
        return media.decode(payload, media.TEXT)
    if ref.metadata.get("state"):
        return load_item(payload)
    return load_untyped(payload)


# A serializer's bytes


def is_item(start: bytes) -> bool:
    """Return True if bytes start as LangGraph's codec writes an item, with a line for its type."""
    return _TYPED.match(start) is not None


def load_item(data: bytes) -> Any:
    """Return an item as plain data, or else its bytes if they cannot be decoded."""
    if not (typed := _TYPED.match(data)):
        return data
    payload = data[typed.end() :]
    try:
        match typed[1]:
            case b"msgpack":
                return unpack(payload)
            case b"pickle":
                return _pickled_values(payload)
            case b"json":
                return json.loads(payload)
            case b"null" if not payload:
                return None
    except (ValueError, RecursionError):
        return data
    return payload


def load_spelled(text: str) -> Any:
    """Return the item that versions before 0.4 spelled as Latin-1, or any other text as it is."""
    with suppress(UnicodeError):
        if text.startswith("bytes\n"):
            return text.encode("latin-1").decode()
        if text.startswith(_SPELLED):
            data = text.encode("latin-1")
            value = load_item(data)
            return text if value is data else value
    return text


def load_untyped(data: bytes) -> Any:
    """Return a long item that a version before 0.4 stored as bytes, or raise `ValueError`."""
    if len(data) < 2:
        raise ValueError("One byte is no long item, though it may be valid msgpack.")
    try:
        return unpack(data)
    except ValueError:
        if not data.startswith(b"\x80"):
            raise
    return _pickled_values(data)


def unpack(data: bytes, depth: int = 0) -> Any:
    """Return msgpack as plain data, or raise `ValueError`.

    An object becomes its fields and the name of its class.
    """

    def unpack_object(code: int, packed: bytes) -> Any:
        inner = unpack(packed, depth + 1)
        if code == _DELTA_SNAPSHOT:  # which wraps a channel's value, and names no class
            return inner
        match inner:
            case [str(), str() as name, dict() as fields, *_]:
                return {"class": name, **fields}
            case [str(), str() as name, arguments, *_]:
                return {"class": name, "arguments": arguments}
        return inner

    if depth > _DEEPEST_OBJECT:
        raise ValueError(f"Its objects are nested more than {_DEEPEST_OBJECT} deep.")
    try:
        return msgpack.unpackb(data, ext_hook=unpack_object, strict_map_key=False)
    except (TypeError, msgpack.UnpackException) as error:
        raise ValueError(f"This is not msgpack: {error}") from None


def _pickled_values(data: bytes) -> dict[str, list[Any]]:
    """Return the strings, bytes and numbers in a pickle, whose opcodes are listed and never run."""
    opcodes = pickletools.genops(data)
    return {"pickle": [value for code, value, _ in opcodes if _PICKLED_VALUES.search(code.name)]}


# Values as text


def _texts(value: Any) -> Iterator[str]:
    """Yield each string, key and number. What lies in another artifact is only its id."""
    match value:
        case str():
            yield from _texts_in_string(value)
        case dict() if marker.is_marker(value) and value.get("as") in marker.FORMS:
            yield from _texts(Assembly(value["as"], document.read(value.get("parts"), "A marker")))
        case dict():
            for key, item in value.items():
                yield from _texts(key)
                yield from _texts(item)
        case Assembly("json-text", [parsed_json, *_]):
            yield from _texts(parsed_json)
        case Assembly(parts=items) | (list() as items):
            for item in items:
                yield from _texts(item)
        case Item():
            yield from _texts(load_item(bytes(value.data)))
        case ShortMarker():
            yield value.ref.artifact_id
        case bytes() | bytearray():
            yield value.decode(errors="replace")
        case bool() | None:
            yield json.dumps(value)
        case _:
            yield str(value)


def _texts_in_string(text: str) -> Iterator[str]:
    value = load_spelled(text)
    if envelope.is_envelope(text):
        with suppress(ValueError):
            value = json.loads(text)
    if isinstance(value, str):
        # A NUL marks a number that is kept as it was spelled.
        yield value.removeprefix("\0").removesuffix("\n")
    else:
        yield from _texts(value)
