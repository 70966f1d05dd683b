"""Artifact ids: how they are made, what they say, and how they are read from a ref.

A scoped id has a content key and a random part. The content key makes a scope's listing its index.
The random part means that no id is given to a second artifact: two racing writers only make a
harmless duplicate, and a delete that stalls can never hit a newer artifact.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from . import labels
from .errors import ArtifactNotFoundError
from .model import ArtifactRef

KEY_PATTERN = "[0-9a-f]{32}"
NONCE_PATTERN = "[0-9a-f]{16}"
GENERATED = re.compile(rf"artifact_{KEY_PATTERN}(?:_{KEY_PATTERN}_{NONCE_PATTERN})?")
"""The ids that we and aisuite generate. Nothing else in a store is ours."""

SCOPED_LENGTH = 91
UNSCOPED_LENGTH = 41
GENERATION_HINT = 4

_VALID = re.compile(r"(?!scopes\Z)[a-z0-9_-]{1,128}")
_SCOPED = re.compile(rf"artifact_({KEY_PATTERN})_{KEY_PATTERN}_{NONCE_PATTERN}")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def parse_ref(ref: object) -> tuple[str, str | None]:
    """Return the checked id in any form of ref, and the digest if the ref carries one."""
    metadata = None
    if isinstance(ref, str):
        artifact_id: object = ref.removeprefix("artifact://").removeprefix("memory://")
    elif isinstance(ref, Mapping):
        fields = ref.get("artifact_ref", ref)
        if not isinstance(fields, Mapping):
            return parse_ref(fields)
        artifact_id, metadata = fields.get("artifact_id"), fields.get("metadata")
    else:
        artifact_id, metadata = getattr(ref, "artifact_id", None), getattr(ref, "metadata", None)
    if not isinstance(artifact_id, str):
        raise TypeError(f"Expected a ref, URI or id; this {type(ref).__name__} has no artifact_id.")
    if not _VALID.fullmatch(artifact_id):
        raise ArtifactNotFoundError(f"{artifact_id[:140]!r} is not an artifact id.")
    return artifact_id, digest_in(metadata)


def size_and_type_in(ref: object) -> tuple[int, str] | None:
    """Return the size and media type that a ref or marker claims, or None if it has none."""
    if isinstance(ref, Mapping):
        ref = ref.get("artifact_ref", ref)
    fields = ref if isinstance(ref, Mapping) else getattr(ref, "__dict__", {})
    size, media_type = fields.get("size_bytes"), fields.get("media_type")
    if type(size) is int and isinstance(media_type, str):
        return size, media_type
    return None


def digest_in(metadata: object) -> str | None:
    """Return the SHA-256 in a ref's metadata, if it has one."""
    digest = metadata.get("sha256") if isinstance(metadata, dict) else None
    return digest if isinstance(digest, str) else None


def new_id() -> str:
    """Return a random id for an artifact outside any scope."""
    return f"artifact_{os.urandom(16).hex()}"


def new_scoped_id(scope_key: str, content_key: str, tag: str = "") -> str:
    """Return an id that shows its scope and content, and a random part after `tag`."""
    return f"artifact_{scope_key}_{content_key}_{(tag + os.urandom(8).hex())[:16]}"


def content_id(scope_key: str, content_key: str) -> str:
    """Return the id that stands for whichever artifact of the scope has this content.

    Nothing is stored under it. Unlike a real id, it is known before the put.
    """
    return f"artifact_{scope_key}_{content_key}_{'0' * 16}"


def content_id_of(artifact_id: str) -> str | None:
    """Return the content id that stands for a scoped artifact, or None if it is unscoped."""
    scope_key = scope_key_of(artifact_id)
    return content_id(scope_key, content_key_of(artifact_id)) if scope_key else None


def is_content_id(artifact_id: str) -> bool:
    return content_id_of(artifact_id) == artifact_id


def key_for(name: str) -> str:
    """Return the digest that stands for a scope's or a file's name in keys and ids."""
    return hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def content_key_for(media_type: str, metadata: dict[str, Any], generation: str = "") -> str:
    """Return the part of a scoped id that equal artifacts share.

    `metadata` is as JSON would give it back, and includes the payload's digest. The key of a
    named version's payload starts as its `generation` does, so that a listing finds it.
    That of saved state with an owner has a fixed start, for the same reason.
    """
    described = [media_type, metadata, generation] if generation else [media_type, metadata]
    digest = hashlib.sha256(_canonical(described).encode()).hexdigest()
    start = labels.OWNED_PREFIX if labels.owner_in(metadata) else ""
    return ((generation[:GENERATION_HINT] or start) + digest)[:32]


class ShortRef(ArtifactRef):
    """A ref whose metadata lacks the digest, for which its scoped id vouches instead."""


def short_ref(artifact_id: str, media_type: str, size: int, metadata: dict[str, Any]) -> ShortRef:
    """Return a `ShortRef`. Raises `ValueError` unless the id is a scoped one."""
    if not scope_key_of(artifact_id):
        raise ValueError(f"{artifact_id[:140]!r} is not a scoped id")
    return ShortRef(
        artifact_id=artifact_id, uri="", media_type=media_type, size_bytes=size, metadata=metadata
    )


def can_verify(ref: ArtifactRef) -> bool:
    """Return True if a payload can be checked against the ref alone, without the sidecar."""
    return type(ref) is ShortRef or digest_in(ref.metadata) is not None


def matches(ref: ArtifactRef, digest: str) -> bool:
    """Return True if a payload with this digest is the ref's, as far as the ref can tell."""
    if type(ref) is ShortRef:
        content_key = content_key_for(ref.media_type, {**ref.metadata, "sha256": digest})
        return content_key == content_key_of(ref.artifact_id)
    return digest_in(ref.metadata) in (None, digest)


def scope_key_of(artifact_id: str) -> str | None:
    """Return the key of the scope that an id belongs to, or None if it is unscoped."""
    found = _SCOPED.fullmatch(artifact_id)
    return found[1] if found else None


def content_key_of(scoped_id: str) -> str:
    """Return the content key in a scoped id."""
    return scoped_id.split("_")[2]
