"""What an artifact is: what its media type or its name says, or what a strict parse finds.

Anything else that can be read is text. Only raster images are ever sent as pictures.
"""

from __future__ import annotations

import json
import mimetypes
import re
from pathlib import PurePosixPath
from typing import Any

from .. import labels, media
from ..model import ArtifactRef
from ..reading import decoding, saved
from ..reading.text import shows_text
from ..repository import Repository

_HEAD = 4096
_ENCODED_IMAGE = re.compile(
    rb"(?:data:image/[^,]{1,200};base64,)?(?=(?P<start>(?:[\w+/-]{4}){6,16}))"
)
_LONGEST_CUT_TOKEN = len(r"\u0000")
_KIND_OF_TYPE = {
    "application/json": "json",
    "application/jsonl": "json",
    "application/x-ndjson": "json",
    "text/csv": "table",
    "text/tab-separated-values": "table",
    "text/markdown": "markdown",
    "text/x-markdown": "markdown",
    "text/x-diff": "diff",
    "text/x-patch": "diff",
}
_KIND_OF_SUFFIX = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".csv": "table",
    ".tsv": "table",
    ".md": "markdown",
    ".markdown": "markdown",
    ".diff": "diff",
    ".patch": "diff",
}
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\0-\x1f\x7f]")
_EXTENSIONS = {
    "text": ".txt",
    "json": ".json",
    "diff": ".diff",
    "table": ".csv",
    "binary": ".bin",
    "state": ".json",
    "markdown": ".md",
}


def is_state(ref: ArtifactRef) -> bool:
    """Return True for a piece of saved state, and nothing that a person or a tool made."""
    return labels.is_state(ref.metadata)


def summary(repository: Repository, ref: ArtifactRef, name: str | None = None) -> dict[str, Any]:
    """Return what a list shows of an artifact: its kind, tool, first line and file extension.

    The kind is image, state, json, markdown, table, diff, text or binary. `name` is the one that
    it was saved under, and defaults to the `filename` in its metadata.
    """
    head = b"".join(repository.stream_range(ref, 0, _HEAD))
    metadata, essence = ref.metadata, media.parse(ref.media_type).essence
    tool = next((metadata[key] for key in ("tool_name", "tool") if metadata.get(key)), None)
    found: dict[str, Any] = {"kind": "binary", "tool": tool and str(tool)[:100], "first_line": ""}
    image = image_in(head)
    if image and image[1] is None and media.is_text(ref.media_type) and decoding.is_text(head):
        image = None  # some signatures are letters, with which a text can start
    if image:
        extension = "." + image[0].removeprefix("image/").replace("jpeg", "jpg")
        if image[1] is None:
            return {**found, "kind": "image", "extension": extension}
        return {**found, "kind": "image", "extension": ".txt", "picture_extension": extension}
    is_item = ref.media_type == media.BINARY and is_state(ref) and saved.is_item(head)
    if is_item or ref.media_type == labels.BINARY_BLOCK:
        ending = labels.ending_in(metadata)
        count = f"{ending.length:,} items" if ending and ending.length > 1 else "1 item"
        return {**found, "kind": "state", "first_line": count, "extension": ".bin"}
    suffix = PurePosixPath(name or str(metadata.get("filename", ""))).suffix.lower()
    if shows_text(ref, head):
        text = decoding.decode_start(head, ref.media_type).removeprefix(decoding.BYTE_ORDER_MARK)
        if metadata.get("kind") in ("block", "span") or text.startswith("msgpack\n"):
            found["kind"] = "state"
        elif declared := _declared_kind(essence, suffix):
            found["kind"] = declared
        else:
            found["kind"] = "json" if _is_json(text, len(head) == ref.size_bytes) else "text"
        start = " ".join(text.split()) if found["kind"] in ("json", "state") else text
        lines = (_CONTROL.sub("", line).strip(" =") for line in start.splitlines())
        found["first_line"] = next(filter(None, lines), "")[:160]
    is_specific = essence not in ("text/plain", media.BINARY)
    extension = (is_specific and mimetypes.guess_extension(essence)) or suffix
    return {**found, "extension": extension or _EXTENSIONS[found["kind"]]}


def _declared_kind(essence: str, suffix: str) -> str | None:
    """Return the kind that a media type names, or else a file name's suffix."""
    if essence.endswith("+json"):
        return "json"
    return _KIND_OF_TYPE.get(essence) or _KIND_OF_SUFFIX.get(suffix)


def _is_json(text: str, is_whole: bool) -> bool:
    """Return True for JSON or JSON Lines, or for a start of them that breaks off without a fault.

    The page parses the whole before it shows a tree. A bare number or word counts as text.
    """
    rest = text.lstrip(" \t\r\n")
    if not rest.startswith(("{", "[", '"')):
        return False
    # Numbers stay text, since Python refuses very long ones.
    decoder = json.JSONDecoder(parse_int=str, parse_constant=_refuse_constant)
    try:
        while rest:
            after = rest[decoder.raw_decode(rest)[1] :]
            if after.partition("\n")[0].strip(" \t\r"):
                return False
            rest = after.lstrip(" \t\r\n")
    except json.JSONDecodeError as error:
        is_at_end = len(rest) - error.pos <= _LONGEST_CUT_TOKEN
        return not is_whole and (is_at_end or error.msg.startswith("Unterminated string"))
    except (ValueError, RecursionError):
        return False
    return True


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON.")


def image_in(head: bytes) -> tuple[str, int | None] | None:
    """Return a picture's media type, and where its base64 starts if it is encoded so."""
    if media_type := decoding.picture_type(head):
        return media_type, None
    encoded = _ENCODED_IMAGE.match(head)
    if encoded is None:
        return None
    media_type = decoding.picture_type(media.from_base64(encoded["start"]))
    return (media_type, encoded.end()) if media_type else None
