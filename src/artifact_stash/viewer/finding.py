"""The routes that lead to an artifact: scopes, their names, and their artifacts in order."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import ids
from ..maintenance.selection import Selection
from ..maintenance.usage import measure_selection
from ..model import ArtifactEntry, ArtifactStat
from ..repository import History
from ..store.store import Store
from ..versions.listing import latest_versions
from . import kinds, listing
from .replies import json_reply

_SHOWN_OF_A_VERSION = ("artifact_id", "media_type", "size_bytes")
_MOST_SORTED = 5000
"""A whole store with more is shown in its own order, since sorting means listing it all."""


class Finding:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._repository = store.repository
        self._scope_key = store.scope_key
        self._names: dict[str, str | None] = {}

    def routes(self) -> list[Route]:
        return [
            Route("/api/health", self.health),
            Route("/api/scopes", self.scopes),
            Route("/page/rows", self.rows),
            Route("/page/names", self.names),
        ]

    def health(self, request: Request) -> Response:
        is_empty = not self._repository.catalog.holds_anything(self._scope_key)
        return json_reply({"status": "ok", "store": str(self._repository), "empty": is_empty})

    def scopes(self, request: Request) -> Response:
        """Names cost a request each, once. Only the scopes on the page are listed."""
        query = request.query_params
        keys = [self._scope_key] if self._scope_key else self._repository.catalog.scope_keys()
        known = self._names
        names = {key: known[key] for key in keys if known.get(key) is not None}
        names = self._names = names | self._repository.signals.read_names(set(keys) - names.keys())
        wanted, after = query.get("q", "").strip().casefold(), query.get("cursor", "")
        labels = {key: f"key {key}" if name is None else name for key, name in names.items()}
        matching = sorted((label, k) for k, label in labels.items() if wanted in label.casefold())
        start = next((n + 1 for n, (_, key) in enumerate(matching) if key == after), 0)
        shown = [key for _, key in matching[start : start + listing.limit_in(query)]]

        selection = Selection(self._store)
        selection.scope_keys = set(shown)
        usage = {found.scope_key: found for found in measure_selection(selection).by_scope}
        return json_reply(
            {
                "scopes": [asdict(usage[key]) for key in shown if key in usage],
                "next_cursor": shown[-1] if start + len(shown) < len(matching) else None,
            }
        )

    def rows(self, request: Request) -> Response:
        """Latest or largest first; or with `ending`, those whose ids end so.

        Without `pieces`, blocks and parts are only counted, so a page may be short.
        """
        query, repository = request.query_params, self._repository
        scope_key, limit = listing.scope_key_in(query, self._scope_key), listing.limit_in(query)
        entries, cursor = repository.catalog.entries([scope_key]), query.get("cursor", "")
        if ending := query.get("ending"):
            entries = (entry for entry in entries if entry.artifact_id.endswith(ending))
        details = partial(self._details, "pieces" in query or bool(ending))
        is_sorted = not cursor or cursor.startswith("@")
        found = list(islice(entries, None if scope_key else _MOST_SORTED + 1)) if is_sorted else []
        if not is_sorted or (len(found) > _MOST_SORTED and not (scope_key or ending)):
            page = listing.page(repository, scope_key, cursor, limit, details)
            return json_reply({**page, **_without_pieces(page["artifacts"]), "total": None})

        by_size, total = query.get("sort") == "size", len(found)

        def place(entry: ArtifactEntry) -> tuple[float, str]:
            return entry.size_bytes if by_size else entry.modified_at.timestamp(), entry.artifact_id

        if cursor:
            last = _place_in(cursor)
            found = [entry for entry in found if place(entry) < last]
        found.sort(key=place, reverse=True)
        times = {entry.artifact_id: entry.modified_at.timestamp() for entry in found[:limit]}
        rows = listing.rows(repository, times, details)
        if not by_size:  # a bucket's times are whole seconds
            rows.sort(
                key=lambda row: (row["modified_at"][:19], row.get("created_at", "")), reverse=True
            )
        following = "@{} {}".format(*place(found[limit - 1])) if len(found) > limit else None
        return json_reply({**_without_pieces(rows), "next_cursor": following, "total": total})

    def names(self, request: Request) -> Response:
        """The latest version of each name in a scope; or with `name`, all of its versions."""
        query, repository = request.query_params, self._repository
        if (scope_key := listing.scope_key_in(query, self._scope_key)) is None:
            records = []
        elif "name" not in query:
            records = [*latest_versions(repository, scope_key).values()]
        elif not (records := History(repository, scope_key, ids.key_for(query["name"])).versions()):
            raise HTTPException(404, "This scope has no such name.")
        rows = [
            {
                **{field: getattr(record, field) for field in ("name", "version", "created_at")},
                **{field: getattr(record.ref, field) for field in _SHOWN_OF_A_VERSION},
            }
            for record in records
        ]
        return json_reply({"versions": rows})

    def _details(self, with_pieces: bool, stat: ArtifactStat) -> dict[str, Any]:
        if not with_pieces and kinds.is_state(stat.ref):
            return {"is_hidden": True}
        return {"created_at": stat.created_at, **kinds.summary(self._repository, stat.ref)}


def _without_pieces(rows: list[listing.Row]) -> dict[str, Any]:
    shown = [row for row in rows if "is_hidden" not in row]
    return {"artifacts": shown, "hidden": len(rows) - len(shown)}


def _place_in(cursor: str) -> tuple[float, str]:
    try:
        measure, artifact_id = cursor[1:].split()
        return float(measure), artifact_id
    except ValueError:
        raise HTTPException(400, "The cursor is not one that this server gave.") from None
