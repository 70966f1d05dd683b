"""Google ADK: an artifact service on any store."""

from __future__ import annotations

import functools
import inspect
import json
import logging
import re
from asyncio import gather
from contextlib import suppress
from datetime import datetime
from typing import Any

from artifact_stash import Artifact, ArtifactNotFoundError, NamedVersion, Scope, Store, open_store
from artifact_stash.aio import AsyncNamedArtifacts
from artifact_stash.integrations import Conversations

from ._extras import needs

with needs("adk"):
    from google.adk.artifacts import BaseArtifactService, artifact_util
    from google.adk.artifacts.base_artifact_service import ArtifactVersion, ensure_part
    from google.adk.errors.input_validation_error import InputValidationError
    from google.genai.types import Blob, Part

__all__ = ["ArtifactService"]

log = logging.getLogger("artifact_stash")
_USER = "user:"
_EMPTY_NAME = _USER  # ADK allows an empty filename, and no session's file can have this one
_MOST_HOPS = 5
_BINARY = "application/octet-stream"
_FITS_A_HEADER = re.compile("[!-~][ -~]{0,254}")
_RESERVED = re.compile(r"user(\Z|%2F|\\)")
_REWOUND = Part(inline_data=Blob(mime_type=_BINARY, data=b""))


class ArtifactService(BaseArtifactService):
    """Each session has a scope, and so do each user's own files.

    Give a whole store or its URL. `uri` and `agents_dir` are what `adk web` passes.
    """

    def __init__(
        self,
        store: Store | str | None = None,
        *,
        prefix: str = "",
        uri: str | None = None,
        agents_dir: object = None,
    ) -> None:
        if (store is None) == (uri is None):
            raise TypeError("Give a store or a URI, such as ArtifactService(open_store()).")
        self._prefix = prefix
        opened = store if isinstance(store, Store) else open_store(uri if store is None else store)
        self._conversations = Conversations(opened, "")

    def user_prefix(self, *, app_name: str, user_id: str) -> str:
        """What the names of this user's scopes start with, and no other user's do."""
        return f"{self._prefix}{_segment(app_name, 'app_name')}/{_segment(user_id, 'user_id')}/"

    def scope(self, *, app_name: str, user_id: str, session_id: str | None = None) -> Scope:
        """That of a session, or without one that of the user's own files."""
        start = self.user_prefix(app_name=app_name, user_id=user_id)
        end = "user" if session_id is None else f"sessions/{_segment(session_id, 'session_id')}"
        return self._conversations.scope(start + end)

    async def save_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        artifact: Part | dict[str, Any],
        session_id: str | None = None,
        custom_metadata: dict[str, Any] | None = None,
    ) -> int:
        is_in_session = session_id is not None and not filename.startswith(_USER)
        if is_in_session and _RESERVED.match(_segment(session_id or "", "session_id")):
            raise InputValidationError("ADK reserves 'user', so no session_id may start with it.")
        part, file = ensure_part(artifact), _File(self, app_name, user_id, session_id, filename)
        if part.inline_data is None and part.text is None:
            if part.file_data is None:
                raise InputValidationError("An artifact has inline_data, text or file_data.")
            if artifact_util.is_artifact_ref(part):
                _target(part, app_name, user_id, session_id, hops_left=1)
        data, media_type, metadata = _encode(part)
        if custom_metadata:
            metadata["custom_metadata"] = custom_metadata
        return await file.names.save(file.name, data, media_type=media_type, metadata=metadata)

    async def load_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        session_id: str | None = None,
        version: int | None = None,
    ) -> Part | None:
        hops_left = _MOST_HOPS
        while True:
            file = _File(self, app_name, user_id, session_id, filename)
            try:
                part = _decode(await file.names.load(file.name, version))
            except ArtifactNotFoundError:
                return None
            if not artifact_util.is_artifact_ref(part):
                return None if part == _REWOUND else part
            target = _target(part, app_name, user_id, session_id, hops_left)
            session_id, filename, version = target.session_id, target.filename, target.version
            hops_left -= 1

    async def list_artifact_keys(
        self, *, app_name: str, user_id: str, session_id: str | None = None
    ) -> list[str]:
        sessions = [None] if session_id is None else [None, session_id]
        scopes = [self.scope(app_name=app_name, user_id=user_id, session_id=s) for s in sessions]
        own, *others = await gather(*(AsyncNamedArtifacts(scope).names() for scope in scopes))
        return sorted(own + ["" if n == _EMPTY_NAME else n for names in others for n in names])

    async def delete_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> None:
        file = _File(self, app_name, user_id, session_id, filename)
        await file.names.delete(file.name)

    async def list_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[int]:
        file = _File(self, app_name, user_id, session_id, filename)
        return [found.version for found in await file.versions()]

    async def list_artifact_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[ArtifactVersion]:
        file = _File(self, app_name, user_id, session_id, filename)
        return [file.describe(found) for found in await file.versions()]

    async def get_artifact_version(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        session_id: str | None = None,
        version: int | None = None,
    ) -> ArtifactVersion | None:
        caller = (frame := inspect.currentframe()) and frame.f_back
        if caller and caller.f_globals.get("__name__", "").endswith(
            "save_files_as_artifacts_plugin"
        ):
            _warn_of_uploads()
        file = _File(self, app_name, user_id, session_id, filename)
        with suppress(ArtifactNotFoundError):
            return file.describe(await file.names.stat(file.name, version))
        return None


class _File:
    """Where ADK's four coordinates lead."""

    def __init__(
        self, service: ArtifactService, app: str, user: str, session: str | None, filename: str
    ) -> None:
        if session is None or filename.startswith(_USER):
            session, filename = None, _USER + filename.removeprefix(_USER)
        self.session_id, self.name = session, filename or _EMPTY_NAME
        self.names = AsyncNamedArtifacts(
            service.scope(app_name=app, user_id=user, session_id=session)
        )
        self._address = (app, user, filename)

    async def versions(self) -> list[NamedVersion]:
        with suppress(ArtifactNotFoundError):
            return await self.names.versions(self.name)
        return []

    def describe(self, found: NamedVersion) -> ArtifactVersion:
        uri = artifact_util.get_artifact_uri(*self._address, found.version, self.session_id)
        metadata = found.ref.metadata
        return ArtifactVersion(
            version=found.version,
            canonical_uri=uri,
            custom_metadata=metadata.get("custom_metadata", {}),
            create_time=datetime.fromisoformat(found.created_at).timestamp(),
            mime_type=metadata["adk"]["mime_type"] if "adk" in metadata else found.ref.media_type,
        )


def _segment(value: str, field: str) -> str:
    if validate := getattr(artifact_util, "validate_path_segment", None):  # older versions take any
        validate(value, field)
    return value.replace("%", "%25").replace("/", "%2F")


def _target(
    reference: Part, app_name: str, user_id: str, session_id: str | None, hops_left: int
) -> artifact_util.ParsedArtifactUri:
    uri = (reference.file_data and reference.file_data.file_uri) or ""
    if hops_left <= 0:
        raise InputValidationError(f"The references are too deep, or form a loop, at {uri}.")
    if not (target := artifact_util.parse_artifact_uri(uri)):
        raise InputValidationError(f"This is no valid reference to an artifact: {uri}")
    if (target.app_name, target.user_id) != (app_name, user_id) or target.session_id not in (
        None,
        session_id,
    ):
        raise InputValidationError(f"The reference leads outside its user and session: {uri}")
    return target


@functools.cache
def _warn_of_uploads() -> None:
    log.warning(
        "SaveFilesAsArtifactsPlugin attaches an upload only from Google's or a web URI, so the "
        "model gets a placeholder. Give the agent the tool load_artifacts."
    )


def _encode(part: Part) -> tuple[bytes | str, str, dict[str, Any]]:
    """The content is the payload, so that the viewer shows it. The rest of a Part is metadata."""
    blob, link = part.inline_data, part.file_data
    if blob is None and part.text is not None:
        rest = _as_json(part, {"text"})
        return part.text, "text/plain; charset=utf-8", _described("text", "text/plain", rest)
    if blob is not None and blob.data is not None and part.text is None:
        rest = _as_json(part, {"inline_data": {"data"}})
        media_type = given if _FITS_A_HEADER.fullmatch(given := blob.mime_type or "") else _BINARY
        return blob.data, media_type, _described("inline_data", blob.mime_type, rest)
    typed = blob or (None if artifact_util.is_artifact_ref(part) else link)
    return (
        _as_json(part),
        "application/json",
        _described("part", typed.mime_type if typed else None),
    )


def _described(payload: str, mime_type: str | None, rest: str = "{}") -> dict[str, Any]:
    return {"adk": {"payload": payload, "mime_type": mime_type, "part": json.loads(rest)}}


def _as_json(part: Part, without: Any = None) -> str:
    return part.model_dump_json(exclude_none=True, exclude=without)


def _decode(artifact: Artifact) -> Part:
    """A file that was saved without ADK, as by `artifact-stash put`, is inline data."""
    if (how := artifact.ref.metadata.get("adk")) is None:
        return Part(inline_data=Blob(mime_type=artifact.ref.media_type, data=artifact.data))
    if how["payload"] == "part":
        return Part.model_validate_json(artifact.data)
    part = Part.model_validate_json(json.dumps(how["part"]))
    if part.inline_data is None:
        part.text = artifact.text()
    else:
        part.inline_data.data = artifact.data
    return part
