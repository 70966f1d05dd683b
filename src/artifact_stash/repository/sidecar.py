"""`metadata.json`: an artifact's commit record."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .. import media
from ..content import scanning
from ..errors import IntegrityError, UnsupportedError
from ..model import ArtifactRef, ArtifactStat, bad_ref_field, ref_in
from .payloads import Form

PLAIN_FORMAT, ZSTD_FORMAT = 1, 2
_parse = json.JSONDecoder().raw_decode
MOST_LINKS = 1000


class Record(NamedTuple):
    """A sidecar, both as it reads and as it is stored."""

    ref: ArtifactRef
    created_at: str
    raw: bytes
    has_links: bool
    """Whether it names every id that the payload holds."""
    form: Form
    stored_size: int

    @property
    def stat(self) -> ArtifactStat:
        return ArtifactStat(ref=self.ref, created_at=self.created_at)

    def ids_in_text(self) -> set[str]:
        """Its own id, those in its metadata, and its links."""
        return scanning.ids_in(self.raw)

    def for_copy(self, form: Form, stored_size: int, links: set[str]) -> Record:
        """The same, keys that we do not know included, for data in this form."""
        if self.has_links and (form, stored_size) == (self.form, self.stored_size):
            return self
        fields = _parse(_text(self.raw))[0]
        fields.pop("stored_bytes", None)
        return _encode(self.ref, self.created_at, fields, form, stored_size, links)


def new(ref: ArtifactRef, created_at: str, form: Form, stored_size: int, links: set[str]) -> Record:
    fields = {"created_at": created_at, "format": PLAIN_FORMAT, "ref": vars(ref)}
    return _encode(ref, created_at, fields, form, stored_size, links)


def _encode(
    ref: ArtifactRef,
    created_at: str,
    fields: dict[str, Any],
    form: Form,
    stored_size: int,
    links: set[str],
) -> Record:
    fields["format"] = ZSTD_FORMAT if form.compressed else PLAIN_FORMAT
    if form.compressed:
        fields["stored_bytes"] = stored_size
    if has_links := len(links) <= MOST_LINKS:  # complete or absent, and never cut short
        fields["links"] = sorted(links)
    raw = f"{json.dumps(fields)}\n".encode()
    return Record(ref, created_at, raw, has_links, form, stored_size)


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogatepass").strip("\ufeff \t\r\n")


def decode(raw: bytes, artifact_id: str) -> Record:
    try:
        text = _text(raw)
        record, end = _parse(text)
        if end < len(text) or not isinstance(record, dict):
            raise ValueError("it is not one JSON object")
        version = record.get("format", PLAIN_FORMAT)
        if type(version) is int and version > ZSTD_FORMAT:
            raise UnsupportedError(
                f"Artifact {artifact_id} is in format {version}, and this release reads up to "
                f"format {ZSTD_FORMAT}. Upgrade artifact-stash."
            )
        fields = record.get("ref")
        if version not in (PLAIN_FORMAT, ZSTD_FORMAT) or not isinstance(fields, dict):
            raise ValueError("it has no valid format and ref")
        if fields.get("media_type", "") is None:  # aisuite does not check it
            fields["media_type"] = media.BINARY
        fields.setdefault("metadata", {})
        if bad := bad_ref_field(fields):
            raise ValueError(f"its ref has no valid {bad}")
        ref = ref_in(fields)
        if ref.artifact_id != artifact_id:
            raise ValueError(f"it names {ref.artifact_id[:140]!r}")
    except (ValueError, RecursionError) as error:
        raise IntegrityError(f"The sidecar of {artifact_id} is damaged: {error}") from error
    created_at, has_links = str(record.get("created_at") or ""), type(record.get("links")) is list
    form = Form(ref.size_bytes, version == ZSTD_FORMAT)
    return Record(ref, created_at, raw, has_links, form, record.get("stored_bytes", form.size))
