"""Saved state as plain JSON for the page, one artifact at a time.

What lies in another artifact becomes a ref, which the page asks for once it is looked at.
"""

from __future__ import annotations

import ast
import base64
import json
import math
import re
from contextlib import suppress
from typing import Any

from .. import ids, media
from ..model import ArtifactRef
from ..offload import document, marker
from ..offload.document import Assembly, ShortMarker

REF, ENTRIES = "\0ref", "\0entries"
_ENVELOPE = "artifact_stash"
_URI = re.compile(rf"artifact://({ids.GENERATED.pattern})")
_HEX = re.compile(r"(?:\\x|0x|[xX]')?((?:[0-9a-fA-F]{2}){20,})'?")
_ESCAPED_KEY = re.compile("artifact_ref_+")
_LARGEST_EXACT = 2**53


def pasted(text: str) -> Any:
    """JSON, a Python literal, a log line that holds one, or a database's msgpack in hex."""
    if row := _HEX.fullmatch(text := text.strip()):
        return shown(_unpacked(bytes.fromhex(row[1])))
    start = found.start() if (found := re.search(r'^["\']|[{]|\[\s*[{["\']', text)) else 0
    with suppress(ValueError):
        return shown(json.JSONDecoder().raw_decode(text, start)[0])
    try:
        return shown(ast.literal_eval(text[start:]))
    except (SyntaxError, ValueError, TypeError, MemoryError):
        raise ValueError("This is not whole JSON.") from None


def stored(ref: ArtifactRef, data: bytes, kind: str | None) -> Any:
    """`kind` is as a marker has it. Without one, the artifact says what it is."""
    if kind == "bytes":
        with suppress(ValueError):
            return shown(_unpacked(data))
        return shown(data)
    text = media.lenient_decoder(media.as_marked(ref.media_type, data)).decode(data, True)
    if kind == "block" or (kind is None and ref.metadata.get("kind") == "block"):
        return shown(document.read(text, f"Block {ref.artifact_id}"))
    if kind != "text" and not text.startswith("msgpack\n"):
        text = text.removeprefix("\ufeff")
        with suppress(ValueError):
            return shown(json.loads(text))
        return shown([json.loads(line) for line in text.split("\n") if line.strip()])
    return shown(text)


def shown(value: Any) -> Any:
    match value:
        case ShortMarker(kind, ref):
            return _ref(kind, ref)
        case Assembly("items", parts):
            return shown(parts)
        case Assembly("entries", parts):
            return {ENTRIES: shown(parts)}
        case Assembly(parts=[opened, *_]):
            return shown(opened)
        case dict():
            return _dict(value)
        case list() | tuple():
            items = [(item, _is_spliced(item)) for item in value]
            return [
                x
                for item, is_spliced in items
                for x in (shown(item) if is_spliced else [shown(item)])
            ]
        case str():
            return _text(value)
        case bytes():
            picture = media.raster_type(value)
            start = base64.b64encode(value[:30]).decode()
            return (
                marker.data_uri(picture, value) if picture else f"{len(value):,} bytes: {start}..."
            )
        case int() | float() if not (abs(value) < _LARGEST_EXACT and math.isfinite(value)):
            return str(value)
    return value if isinstance(value, int | float | None) else repr(value)


def _is_spliced(item: Any) -> bool:
    if isinstance(item, Assembly):
        return item.form == "items"
    return marker.is_marker(item) and item.get("as") == "items"


def _ref(kind: str | None, ref: ArtifactRef) -> dict[str, Any]:
    return {REF: {"kind": kind, "id": ref.artifact_id, "size": ref.size_bytes}}


def _dict(value: dict[Any, Any]) -> Any:
    if marker.is_marker(value):
        if (kind := marker.kind_of(value)) not in marker.FORMS:
            return _ref(kind, marker.ref_of(value))
        return shown(Assembly(value["as"], document.read(value.get("parts"), "A marker")))
    match value:
        case {"artifact_stash": 1 | "1", "value": content}:
            return shown(content)
        case {"artifact_stash": {"value": dict() as note}}:  # an item of an Agents SDK session
            return shown(note.get("item") or {k: v for k, v in value.items() if k != _ENVELOPE})
        case {"dict": inner} if len(value) == 1 and _is_marked(inner):  # LangGraph's
            return _unmarked(shown(inner))
    return {
        str(key)[: -1 if _ESCAPED_KEY.fullmatch(str(key)) else None]: _field(str(key), item)
        for key, item in value.items()
    }


def _is_marked(inner: Any) -> bool:
    if isinstance(inner, Assembly) or marker.is_marker(inner):
        return True
    return isinstance(inner, dict) and all(str(key).startswith(".") for key in inner)


def _unmarked(fields: dict[str, Any]) -> dict[str, Any]:
    if ENTRIES in fields:
        return {**fields, "is_marked": True}
    return {key.removeprefix("."): item for key, item in fields.items()}


def _field(key: str, value: Any) -> Any:
    if isinstance(value, str) and key.endswith("_ref") and (uri := _URI.fullmatch(value)):
        return {REF: {"kind": None, "id": uri[1], "size": None}}  # a span's
    if isinstance(value, str) and key.startswith("gen_ai.") and value.startswith("["):
        with suppress(ValueError):
            return shown(json.loads(value))
    return shown(value)


def _text(text: str) -> Any:
    with suppress(ValueError):
        if text.startswith("msgpack\n"):
            return shown(_unpacked(text.partition("\n")[2].encode("latin-1")))
        if text.startswith(("{", "[", '"')) and ("artifact_ref" in text or _ENVELOPE in text[:30]):
            return shown(json.loads(text))
    return None if text == "null\n" else text.removeprefix("\0")


def _unpacked(data: bytes) -> Any:
    """As data. An object is its fields and the name of its class, which is never looked up."""
    import msgpack

    def as_data(code: int, packed: bytes) -> Any:
        match inner := _unpacked(packed):
            case [str(), str() as name, dict() as fields, *_]:
                return {"class": name, **fields}
            case [str(), str() as name, arguments, *_]:
                return {"class": name, "arguments": arguments}
        return inner

    try:
        return msgpack.unpackb(data, ext_hook=as_data, strict_map_key=False)
    except (TypeError, msgpack.UnpackException) as error:
        raise ValueError(f"This is not msgpack: {error}") from None
