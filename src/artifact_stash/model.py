"""Refs, artifacts, and the three-method contract that aisuite defines.

Pickled refs and LangGraph's rows name this module, so it must never move.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from . import media

_METADATA_DEPTH = 100
_METADATA_BYTES = 1024 * 1024
_strict_json = json.JSONEncoder(allow_nan=False).encode
_REF_FIELDS = {
    "artifact_id": str,
    "uri": str,
    "media_type": str,
    "size_bytes": int,
    "metadata": dict,
}


@dataclass(kw_only=True)
class ArtifactRef:
    """What stands in for a stored value. It names no location, so it survives a move."""

    artifact_id: str
    uri: str
    media_type: str
    size_bytes: int
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the ref as JSON-ready data that shares nothing with it."""
        return ref_to_dict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> ArtifactRef:
        """Return the ref that `to_dict` gave. A missing or mistyped field raises `ValueError`."""
        fields = {"metadata": {}, **data}
        if bad := bad_ref_field(fields):
            raise ValueError(f"Not an artifact ref: {bad!r} is missing or has the wrong type.")
        return ref_in({**fields, "metadata": _copy_json(fields["metadata"])}, cls)


@dataclass(kw_only=True)
class Artifact:
    """A stored value. `created_at` is an ISO 8601 time."""

    ref: ArtifactRef
    data: bytes = field(repr=False)
    created_at: str = ""

    def text(self, encoding: str | None = None) -> str:
        """Return the data as text: in `encoding`, else the media type's charset, else UTF-8."""
        if encoding is None:
            return media.decode(self.data, self.ref.media_type)
        return self.data.decode(encoding, "surrogatepass")


@dataclass(frozen=True, kw_only=True)
class ArtifactStat:
    """An artifact without its payload."""

    ref: ArtifactRef
    created_at: str


@dataclass(frozen=True, kw_only=True)
class ArtifactEntry:
    """One row of a listing. `modified_at` is when this store got it, by the backend's clock."""

    artifact_id: str
    size_bytes: int
    modified_at: datetime


@runtime_checkable
class ArtifactStore(Protocol):
    """All that the offload helpers need of a store. aisuite's stores satisfy it."""

    def put(
        self, data: bytes | str, *, media_type: str, metadata: dict[str, Any] | None = None
    ) -> Any:
        """Store `data`, and return an object with the fields of an `ArtifactRef`."""

    def get(self, ref: str) -> Any:
        """Return an object with the fields of an `Artifact`, or raise `KeyError`."""

    def delete(self, ref: str) -> None:
        """Remove the artifact if it is there."""


def bad_ref_field(fields: Mapping[str, Any]) -> str | None:
    """Return the name of the first field of a ref that is missing or mistyped, if any is."""
    for name, kind in _REF_FIELDS.items():
        value = fields.get(name)
        if not isinstance(value, kind) or isinstance(value, bool):
            return name
    return None


def ref_in(fields: Mapping[str, Any], kind: type[ArtifactRef] = ArtifactRef) -> ArtifactRef:
    """Return a ref made of fields that are already checked. It shares their metadata."""
    return kind(
        artifact_id=fields["artifact_id"],
        uri=fields["uri"],
        media_type=fields["media_type"],
        size_bytes=fields["size_bytes"],
        metadata=fields["metadata"],
    )


def ref_to_dict(ref: Any) -> dict[str, Any]:
    """Return any store's ref as `ArtifactRef.to_dict` would."""
    return {
        "artifact_id": ref.artifact_id,
        "uri": ref.uri,
        "media_type": ref.media_type,
        "size_bytes": ref.size_bytes,
        "metadata": _copy_json(ref.metadata),
    }


def _copy_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy_json(item) for item in value]
    return value


def normalise_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return a copy of the caller's metadata, as it will read back from JSON."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}.")
    for key, value in metadata.items():
        _check_item(key, value)
    text = _strict_json(dict(metadata))
    if len(text) > _METADATA_BYTES:
        raise ValueError("The metadata is over 1 MiB as JSON. Store it as an artifact instead.")
    normalised: dict[str, Any] = json.loads(text)
    return normalised


def _check_item(key: Any, value: Any) -> None:
    """Raise an error that names the key, if this item cannot be stored as JSON."""
    try:
        _check_depth(value, 1)
        _strict_json({key: value})
    except TypeError as error:
        raise TypeError(f"The metadata key {key!r} is not JSON serializable: {error}.") from None
    except ValueError as error:
        raise ValueError(f"The metadata key {key!r} cannot be stored: {error}.") from None


def _check_depth(value: Any, depth: int) -> None:
    if isinstance(value, dict | list | tuple):
        if depth > _METADATA_DEPTH:
            raise ValueError(f"it holds itself, or is nested more than {_METADATA_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)
