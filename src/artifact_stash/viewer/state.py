"""Turns saved state into plain JSON for the page, one artifact at a time.

What lies in another artifact becomes a ref, which the page fetches when the reader opens it.
No framework is imported, and no stored class is looked up.
"""

from __future__ import annotations

import ast
import base64
import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .. import labels, media
from ..backends.source import MIB
from ..errors import IntegrityError
from ..model import ArtifactRef
from ..offload import document, envelope, marker
from ..offload.document import Assembly, ShortMarker
from ..offload.items import Item
from ..reading import decoding, saved

REF, ENTRIES = "\0ref", "\0entries"
"""The keys that tell the page of a ref, and of a dict whose entries lie in other artifacts."""

_HEX = re.compile(r"(?:\\x|0x|[xX]')?((?:[0-9a-fA-F]{2}){20,})'?")
_START_OF_VALUE = re.compile(r'^["\']|[{]|\[\s*[{["\']')
_LARGEST_TAIL = 64 * MIB
_MOST_BYTES_SHOWN = MIB
_LARGEST_EXACT = 2**53


def pasted(text: str) -> Any:
    """Return the page's form of what a user pasted, or raise `ValueError`.

    That may be JSON, a Python literal, a log line that holds one, or a database's msgpack in hex.
    """
    try:
        return for_page(_parse(text.strip()))
    except IntegrityError as error:  # of what was pasted, and not of the store
        raise ValueError(str(error)) from None


def _parse(text: str) -> Any:
    if row := _HEX.fullmatch(text):
        return saved.unpack(bytes.fromhex(row[1]))
    is_row = text.startswith(("b'", 'b"'))
    found = None if is_row else _START_OF_VALUE.search(text)
    start = found.start() if found else 0
    with suppress(ValueError):
        return json.JSONDecoder().raw_decode(text, start)[0]
    try:
        value = ast.literal_eval(text[start:])
    except (SyntaxError, ValueError, TypeError, MemoryError):
        raise ValueError("This is not whole JSON.") from None
    return saved.unpack(value) if isinstance(value, bytes) else value


def stored(ref: ArtifactRef, data: bytes, kind: str | None) -> Any:
    """Return the page's form of an artifact's payload.

    `kind` is that of the marker which led here. Without one, the artifact says what it is.
    """
    is_block = kind == "block" or ref.metadata.get("kind") == "block"
    if kind == "slices":
        return _slices_for_page(document.read_block(ref, data).items if is_block else [Item(data)])
    if is_block:
        return for_page(document.read_block(ref, data).items)
    is_binary_part = ref.media_type == media.BINARY and labels.is_state(ref.metadata)
    if kind == "item" or (kind is None and is_binary_part and saved.is_item(data)):
        return for_page(saved.load_item(data))
    if kind == "bytes" or (kind is None and is_binary_part):
        with suppress(ValueError):
            return for_page(saved.load_untyped(data))
        return for_page(data)
    text = decoding.decode_start(data, ref.media_type, is_whole=True)
    if kind != "text" and not text.startswith("msgpack\n"):
        text = text.removeprefix(decoding.BYTE_ORDER_MARK)
        with suppress(ValueError):
            return for_page(json.loads(text))
        return for_page([json.loads(line) for line in text.split("\n") if line.strip()])
    return for_page(text)


def for_page(value: Any) -> Any:
    """Return any saved value as data that JSON holds exactly, with envelopes opened."""
    match value:
        case ShortMarker(kind, ref):
            return _ref(kind, ref.artifact_id, ref.size_bytes)
        case Item():
            return for_page(saved.load_item(bytes(value.data)))
        case Assembly("items", parts):
            return for_page(parts)
        case Assembly("entries", parts):
            return {ENTRIES: for_page(parts)}
        case Assembly(parts=[parsed_json, *_]):
            return for_page(parsed_json)
        case dict():
            return _dict_for_page(value)
        case list() | tuple():
            return _list_for_page(value)
        case str():
            return _text_for_page(value)
        case bytes():
            return _bytes_for_page(value)
        case int() | float() if not (abs(value) < _LARGEST_EXACT and math.isfinite(value)):
            return str(value)
    return value if isinstance(value, int | float | None) else _object_for_page(value)


def ref_in(value: Any) -> dict[str, Any] | None:
    """Return the `kind`, `id` and `size` of a value in the page's form that is a ref."""
    ref = value.get(REF) if isinstance(value, dict) else None
    return ref if isinstance(ref, dict) else None


def refs_in(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each ref within a value in the page's form."""
    if ref := ref_in(value):
        yield ref
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from refs_in(item)


def _object_for_page(value: Any) -> Any:
    """Return the fields of a framework's object, which a `saved_state` function may give."""
    if isinstance(value, Mapping):
        return for_page(dict(value))
    if hasattr(type(value), "model_dump"):
        return for_page(value.model_dump())
    if dataclasses.is_dataclass(value):
        return for_page({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    return str(value)


def _ref(kind: str | None, artifact_id: str, size: int | None) -> dict[str, Any]:
    return {REF: {"kind": kind, "id": artifact_id, "size": size}}


def _list_for_page(items: list[Any] | tuple[Any, ...]) -> list[Any]:
    shown = []
    for item in items:
        if _stands_for_several(item):
            shown.extend(for_page(item))
        else:
            shown.append(for_page(item))
    return shown


def _stands_for_several(item: Any) -> bool:
    """Return True for a marker whose parts take its place in the list around it."""
    if isinstance(item, Assembly):
        return item.form == "items"
    return marker.is_marker(item) and item.get("as") == "items"


def _dict_for_page(value: dict[Any, Any]) -> Any:
    if marker.is_marker(value):
        return _marker_for_page(value)
    if envelope.is_envelope(value):
        with suppress(ValueError):  # a form that this release cannot read is shown as it is
            return for_page(_open_envelope(value))
    if value.keys() == {"slices"} and _is_dumped(value["slices"]):
        return _slices_for_page(value["slices"])
    if value.keys() == {"dict"} and _has_dotted_keys(value["dict"]):
        return _without_dots(for_page(value["dict"]))
    return {
        envelope.unescaped_key(str(key)): _field_for_page(str(key), item)
        for key, item in value.items()
    }


def _open_envelope(fields: dict[str, Any]) -> Any:
    if envelope.is_item(fields):
        return envelope.read_item(fields).fields
    if "data" in fields and int(str(fields.get("size"))) > _LARGEST_TAIL:
        raise ValueError("Its tail is too large to decompress here.")
    return envelope.content_of(fields)


def _is_dumped(value: Any) -> bool:
    """Return True for a codec's items, their blocks, or a list of those. No user's data is."""
    match value:
        case ShortMarker(kind, ref):
            return kind == "item" or ref.media_type == labels.BINARY_BLOCK
        case Assembly(parts=[first, *_]) | [first, *_]:
            return _is_dumped(first)
    return isinstance(value, Item)


def _slices_for_page(slices: list[Any]) -> list[Any]:
    """Return the items of a list that was dumped in slices. A ref stands for several of them."""
    shown = []
    for piece in slices:
        if isinstance(piece, ShortMarker):
            shown.append(_ref("slices", piece.ref.artifact_id, piece.ref.size_bytes))
        elif isinstance(piece, Assembly):
            shown += _slices_for_page(piece.parts)
        else:
            items = for_page(piece)
            shown += items if isinstance(items, list) else [items]
    return shown


def _marker_for_page(value: dict[str, Any]) -> Any:
    kind = marker.kind_of(value)
    if kind in marker.FORMS:
        return for_page(Assembly(value["as"], document.read(value.get("parts"), "A marker")))
    ref = marker.ref_of(value)
    return _ref(kind, ref.artifact_id, ref.size_bytes)


def _has_dotted_keys(inner: Any) -> bool:
    """Return True if this may be a dict as the LangGraph codec writes it: a dot before each key."""
    if isinstance(inner, Assembly) or marker.is_marker(inner):
        return True
    return isinstance(inner, dict) and all(str(key).startswith(".") for key in inner)


def _without_dots(fields: dict[str, Any]) -> dict[str, Any]:
    if ENTRIES in fields:  # the page removes the dots once it has fetched the keys
        return {**fields, "is_marked": True}
    return {key.removeprefix("."): item for key, item in fields.items()}


def _field_for_page(key: str, value: Any) -> Any:
    """Return a dict's value for the page. The dict may be a span's attributes."""
    if artifact_id := envelope.span_ref_id(key, value):
        return _ref(None, artifact_id, None)
    if isinstance(value, str) and key.startswith("gen_ai.") and value.startswith("["):
        with suppress(ValueError):
            return for_page(json.loads(value))
    return for_page(value)


def _text_for_page(text: str) -> Any:
    """Return what a string encodes if it is a serialized value or holds refs, else the string."""
    may_hold_refs = "artifact_ref" in text or envelope.KEY in text[:30]
    if text.startswith("msgpack\n") and (item := saved.load_spelled(text)) is not text:
        return for_page(item)
    with suppress(ValueError):
        if may_hold_refs and text.startswith(("{", "[", '"')):
            return for_page(json.loads(text))
    if text == "null\n":  # as LangGraph serializes None
        return None
    return text.removeprefix("\0")  # which marks a number that is kept as it was spelled


def _bytes_for_page(data: bytes) -> str:
    if picture_type := decoding.picture_type(data):
        return marker.data_uri(picture_type, data)
    shown = base64.b64encode(data[:_MOST_BYTES_SHOWN]).decode()
    if len(data) > _MOST_BYTES_SHOWN:
        return f"{len(data):,} bytes, of which the first {_MOST_BYTES_SHOWN:,} in base64: {shown}"
    return f"{len(data):,} bytes in base64: {shown}"
