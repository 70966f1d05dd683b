"""A page of artifacts, at a cost that does not grow with the store."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException

from .. import ids
from ..errors import AccessDeniedError, ArtifactNotFoundError, IntegrityError, UnsupportedError
from ..model import ArtifactStat
from ..repository import BadCursorError, Repository

Row = dict[str, Any]
Details = Callable[[ArtifactStat], Row]


def limit_in(query: Mapping[str, str]) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,2}|1000", limit := query.get("limit", "100")):
        raise HTTPException(400, "limit is a number from 1 to 1000.")
    return int(limit)


def scope_key_in(query: Mapping[str, str], own: str | None) -> str | None:
    """`key` is for a scope whose name is lost."""
    scope_key = ids.key_for(query["scope"]) if "scope" in query else query.get("key", own)
    if own not in (None, scope_key):
        raise HTTPException(404, "This viewer shows another scope.")
    if scope_key is not None and not re.fullmatch(ids.KEY_PATTERN, scope_key):
        raise HTTPException(400, "A scope's key is 32 hex digits.")
    return scope_key


def encrypted_folders(repository: Repository) -> list[str]:
    """Return the folders of this store that cannot be read without a key."""
    if not repository.is_encrypted:
        with suppress(AccessDeniedError):  # rights may end at a scope
            return sorted(repository.catalog.encrypted_folders())
    return []


def page(
    repository: Repository,
    scope_key: str | None,
    cursor: str | None,
    limit: int,
    details: Details = lambda stat: {},
) -> dict[str, Any]:
    try:
        committed, next_cursor = repository.catalog.page(scope_key, cursor, limit)
    except BadCursorError as error:
        raise HTTPException(400, str(error)) from None
    return {"artifacts": rows(repository, committed, details), "next_cursor": next_cursor}


def rows(repository: Repository, committed: dict[str, float], details: Details) -> list[Row]:
    describe = partial(_row, repository, details)
    found = list(filter(None, repository.workers.map(describe, committed.items())))
    names = repository.signals.read_names({row["scope_key"] for row in found} - {None})
    return [{**row, "scope": names.get(row["scope_key"])} for row in found]


def _row(repository: Repository, details: Details, listed: tuple[str, float]) -> Row | None:
    artifact_id, committed_at = listed
    row = {
        "artifact_id": artifact_id,
        "scope_key": ids.scope_key_of(artifact_id),
        "modified_at": datetime.fromtimestamp(committed_at, timezone.utc).isoformat(),
    }
    try:
        stat = repository.describe(artifact_id)
        ref, more = stat.ref, details(stat)
    except ArtifactNotFoundError:
        return None
    except (IntegrityError, UnsupportedError) as error:
        return {**row, "media_type": None, "size_bytes": None, "error": str(error)}
    return {**row, "media_type": ref.media_type, "size_bytes": ref.size_bytes, **more}
