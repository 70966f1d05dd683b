"""The routes that lead to an artifact: scopes, their names, and their artifacts in order."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime, timezone
from functools import partial
from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import ids
from ..errors import BackendError
from ..maintenance.selection import Selection
from ..maintenance.usage import Usage, measure_selection
from ..model import ArtifactEntry, ArtifactStat
from ..repository import History
from ..store.scope import Scope
from ..store.store import Store
from ..versions.listing import latest_versions
from . import kinds, listing
from .replies import json_reply
from .sources import Source

_SHOWN_OF_A_VERSION = ("artifact_id", "media_type", "size_bytes")
_MOST_SORTED = 5000
"""A whole store with more is sorted only on request, since that means listing it all."""


class Finding:
    def __init__(self, store: Store, source: Source | None) -> None:
        self._store, self._source = store, source
        self._repository = store.repository
        self._scope_key = store.scope_key
        self._names: dict[str, str | None] = {}

    def routes(self) -> list[Route]:
        return [
            Route("/api/health", self.health),
            Route("/api/scopes", self.scopes),
            Route("/page/scope", self.scope),
            Route("/page/rows", self.rows),
            Route("/page/names", self.names),
        ]

    def health(self, request: Request) -> Response:
        is_empty = not self._repository.catalog.holds_anything(self._scope_key)
        return json_reply({"status": "ok", "store": str(self._repository), "empty": is_empty})

    def scopes(self, request: Request) -> Response:
        """Reply with a page of scopes: by name, or largest or last used first.

        By name, only the scopes on the page are listed. The other orders list all that match.
        """
        query = request.query_params
        order, limit = query.get("sort", "name"), listing.limit_in(query)
        if order not in ("name", "size", "used"):
            raise HTTPException(400, "sort is name, size or used.")
        wanted = query.get("q", "").strip().casefold()
        threads, warning = self._threads(
            self._store.name if isinstance(self._store, Scope) else None
        )
        names = self._scope_names() | {key: row["scope"] for key, row in threads.items()}
        labels = {key: f"key {key}" if name is None else name for key, name in names.items()}
        names = {key: name for key, name in names.items() if wanted in labels[key].casefold()}

        rows = {} if order == "name" else self._scope_rows(names, threads)
        ranks = dict.fromkeys(names, 0.0) if order == "name" else _ranks(rows.values(), order)
        places = sorted((rank, labels[key], key) for key, rank in ranks.items())
        if cursor := query.get("cursor"):
            last = _scope_place_in(cursor)
            places = [place for place in places if place > last]
        keys = [key for _, _, key in places[:limit]]
        if order == "name":
            rows = self._scope_rows({key: names[key] for key in keys}, threads)
        following = json.dumps(places[limit - 1]).encode().hex() if len(places) > limit else None
        shown = [rows[key] for key in keys if key in rows]
        return json_reply({"scopes": shown, "next_cursor": following, **warning})

    def scope(self, request: Request) -> Response:
        """Reply with one scope's row, as `scopes` has it, or with 404."""
        query = request.query_params
        key = listing.scope_key_in(query, self._scope_key)
        if key is None:
            raise HTTPException(400, "Give a scope or a key.")
        name = query["scope"] if "scope" in query else self._repository.signals.read_name(key)
        threads = {} if name is None else self._threads(name)[0]
        rows = self._scope_rows({key: name}, threads)
        if key not in rows:
            raise HTTPException(404, "Nothing is stored in this scope.")
        return json_reply(rows[key])

    def _scope_names(self) -> dict[str, str | None]:
        """Return the name of every scope by its key. A name costs a request, once."""
        keys = [self._scope_key] if self._scope_key else self._repository.catalog.scope_keys()
        known = self._names
        names = {key: known[key] for key in keys if known.get(key) is not None}
        self._names = names | self._repository.signals.read_names(set(keys) - names.keys())
        return self._names

    def _threads(self, only: str | None) -> tuple[dict[str, listing.Row], dict[str, str]]:
        """Return an empty scope's row for each conversation, by its key, and any warning.

        The store can still be browsed while the conversations' database is down.
        """
        try:
            times = self._source.scope_names(only) if self._source else {}
        except BackendError as error:
            return {}, {"warning": f"Conversations are missing from this list. {error}"}
        rows = [_row_of_thread(name, time) for name, time in times.items()]
        return {row["scope_key"]: row for row in rows}, {}

    def _scope_rows(
        self, names: dict[str, str | None], threads: dict[str, listing.Row]
    ) -> dict[str, listing.Row]:
        """List these scopes, and return the usage of each that has artifacts or a conversation."""
        selection = Selection(self._store)
        selection.scope_keys = set(names)
        rows = {found.scope_key: asdict(found) for found in measure_selection(selection).by_scope}
        for key in names.keys() & threads.keys():
            thread = threads[key]
            row = rows.get(key, thread)
            times = filter(None, [row["last_used_at"], thread["last_used_at"]])
            rows[key] = {**row, "scope": thread["scope"], "last_used_at": max(times, default=None)}
        return rows

    def rows(self, request: Request) -> Response:
        """Reply with a page of artifacts, latest or largest first, or those with an `ending`.

        Blocks and parts are only counted, so a page may be short. They are shown with `pieces`, and
        in order of size, where the reader is asking what takes the room.
        """
        query, repository = request.query_params, self._repository
        scope_key, limit = listing.scope_key_in(query, self._scope_key), listing.limit_in(query)
        cursor, ending, order = query.get("cursor", ""), query.get("ending"), query.get("sort")
        by_size = order == "size"
        details = partial(self._details, "pieces" in query or by_size or bool(ending))
        entries = repository.catalog.entries([scope_key])
        if ending:
            entries = (entry for entry in entries if entry.artifact_id.endswith(ending))

        if scope_key or ending or order or cursor.startswith("@"):
            page = self._sorted_page(list(entries), by_size, cursor, limit, details)
        elif not cursor and len(few := list(islice(entries, _MOST_SORTED + 1))) <= _MOST_SORTED:
            page = self._sorted_page(few, by_size, cursor, limit, details)
        else:
            page = {**listing.page(repository, scope_key, cursor, limit, details), "total": None}
        if not scope_key:
            page["encrypted"] = len(listing.encrypted_folders(repository))
        return json_reply({**page, **_without_pieces(page["artifacts"])})

    def _sorted_page(
        self,
        found: list[ArtifactEntry],
        by_size: bool,
        cursor: str,
        limit: int,
        details: listing.Details,
    ) -> dict[str, Any]:
        """Return the rows that follow the cursor, the next cursor, and the number of all."""

        def place(entry: ArtifactEntry) -> tuple[float, str]:
            return entry.size_bytes if by_size else entry.modified_at.timestamp(), entry.artifact_id

        total = len(found)
        if cursor:
            last = _place_in(cursor)
            found = [entry for entry in found if place(entry) < last]
        found.sort(key=place, reverse=True)
        times = {entry.artifact_id: entry.modified_at.timestamp() for entry in found[:limit]}
        rows = listing.rows(self._repository, times, details)
        if not by_size:  # a bucket's times are whole seconds
            rows.sort(
                key=lambda row: (row["modified_at"][:19], row.get("created_at", "")), reverse=True
            )
        following = "@{} {}".format(*place(found[limit - 1])) if len(found) > limit else None
        return {"artifacts": rows, "next_cursor": following, "total": total}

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


def _row_of_thread(name: str, saved_at: float | None) -> listing.Row:
    row = {**asdict(Usage()), "scope": name, "scope_key": ids.key_for(name), "last_used_at": None}
    if saved_at is not None:
        row["last_used_at"] = datetime.fromtimestamp(saved_at, timezone.utc).isoformat()
    return row


def _ranks(rows: Iterable[listing.Row], order: str) -> dict[str, float]:
    """Return a number for each scope's key, which is least for the largest or the last used."""
    if order == "size":
        return {row["scope_key"]: -row["size_bytes"] for row in rows}
    times = {row["scope_key"]: row["last_used_at"] for row in rows}
    return {k: -datetime.fromisoformat(t).timestamp() if t else 0.0 for k, t in times.items()}


def _scope_place_in(cursor: str) -> tuple[float, str, str]:
    try:
        rank, label, key = json.loads(bytes.fromhex(cursor))
        return float(rank), str(label), str(key)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise HTTPException(400, "The cursor is not one that this server gave.") from None


def _place_in(cursor: str) -> tuple[float, str]:
    try:
        measure, artifact_id = cursor[1:].split()
        return float(measure), artifact_id
    except ValueError:
        raise HTTPException(400, "The cursor is not one that this server gave.") from None
