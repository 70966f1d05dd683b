"""What an artifact is, told from its first bytes. Only raster images are ever sent as such."""

from __future__ import annotations

import base64
import mimetypes
import re
from typing import Any

from .. import media
from ..model import ArtifactRef
from ..reading.table import layout_of
from ..reading.text import starts_as_text
from ..repository import Repository

_HEAD = 4096
_ENCODED_IMAGE = re.compile(rb"(?:data:image/[^,]{1,200};base64,)?(?=[A-Za-z0-9+/]{24})")
_DIFF = re.compile(r"^(?:\x1b\[[0-9;]*m)*(?:diff --git |@@ -\d.* \+\d.* @@)", re.MULTILINE)
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{"]|-?[\d.]+\s*,|true|false|null)|".*\\n)')
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\0-\x1f\x7f]")
_EXTENSIONS = {"text": ".txt", "json": ".json", "diff": ".diff", "table": ".csv", "binary": ".bin"}


def summary(repository: Repository, ref: ArtifactRef) -> dict[str, Any]:
    """`kind` is image, json, table, diff, text or binary."""
    head = b"".join(repository.stream_range(ref, 0, _HEAD))
    metadata, essence = ref.metadata, ref.media_type.partition(";")[0].strip().lower()
    tool = next((metadata[key] for key in ("tool_name", "tool") if metadata.get(key)), None)
    found: dict[str, Any] = {"kind": "binary", "tool": tool and str(tool)[:100], "first_line": ""}
    if image := image_in(head):
        extension = "." + image[0].removeprefix("image/").replace("jpeg", "jpg")
        return {**found, "kind": "image", "extension": extension}
    if media.is_text(ref.media_type) or (
        not media.is_opaque(ref.media_type) and starts_as_text(head)
    ):
        text = media.lenient_decoder(ref.media_type).decode(head).removeprefix("\ufeff")
        if "diff" in essence or "patch" in essence or _DIFF.search(text):
            found["kind"] = "diff"
        elif "json" in essence or _JSON.match(text):
            found["kind"] = "json"
        elif delimiter := ((layout := layout_of(text)) and layout.delimiter) or (
            "," if "csv" in essence else None
        ):
            found |= {"kind": "table", "delimiter": delimiter}
        else:
            found["kind"] = "text"
        start = " ".join(text.split()) if found["kind"] == "json" else text
        lines = (_CONTROL.sub("", line).strip(" =") for line in start.splitlines())
        found["first_line"] = next(filter(None, lines), "")[:160]
    is_specific = essence not in ("text/plain", media.BINARY)
    extension = (is_specific and mimetypes.guess_extension(essence)) or _EXTENSIONS[found["kind"]]
    return {**found, "extension": extension}


def image_in(head: bytes) -> tuple[str, int | None] | None:
    """A picture's media type, and where its base64 starts if it is encoded so."""
    if media_type := media.raster_type(head):
        return media_type, None
    if start := _ENCODED_IMAGE.match(head):
        media_type = media.raster_type(base64.b64decode(head[start.end() : start.end() + 24]))
    return (media_type, start.end()) if start and media_type else None
