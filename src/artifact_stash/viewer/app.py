"""The viewer's routes."""

from __future__ import annotations

import base64
import json
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import media
from ..backends.source import MIB
from ..errors import ArtifactStoreError
from ..model import ArtifactStat
from ..store.store import Store
from . import download, listing
from .access import Authorize, Guard, local_only
from .finding import Finding
from .reading import Reading
from .replies import INERT, error_reply, json_reply
from .searching import search_all
from .sources import Functions, SavedState, ScopeNames, Source
from .state_routes import StateRoutes

_LARGEST_INLINE = 8 * MIB
_PAGE_HEADERS = {
    **INERT,
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'",
}
_FILE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


def create_app(
    store: Store,
    *,
    authorize: Authorize | None = None,
    saved_state: SavedState | None = None,
    scope_names: ScopeNames | None = None,
) -> Starlette:
    """An ASGI app that serves the store, or one scope, read-only. It can be mounted at any path.

    `authorize(request)`, plain or async, is asked before each request; a false answer is a 403.
    Without one, the app answers only loopback clients that use a loopback name.

    With `saved_state(scope_name)`, a scope opens as its conversation. It returns what was saved,
    offloaded or not, or None. `scope_names()` adds conversations to the list of scopes, which
    otherwise lacks those that have stored nothing. Both may be plain or async.
    """
    if not isinstance(store, Store):
        raise TypeError("create_app takes a Store, such as open_store(url) returns.")
    for name, function in {"saved_state": saved_state, "scope_names": scope_names}.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, and not a {type(function).__name__}.")
    if saved_state is None and scope_names is not None:
        raise TypeError("scope_names lists conversations, so it needs saved_state to read them.")
    source = None if saved_state is None else Functions(saved_state, scope_names)
    return build_app(store, authorize, source)


def build_app(store: Store, authorize: Authorize | None, source: Source | None) -> Starlette:
    """Return the app, which reads conversations from `source`."""
    api, finding = _API(store), Finding(store, source)
    reading = Reading(store, api.stat_for)
    return Starlette(
        routes=[
            Route("/", _page_file),
            Route("/static/{name}", _page_file),
            Route("/api/artifacts", api.list),
            Route("/api/artifacts/{id}", api.get),
            Route("/api/artifacts/{id}/stat", api.stat),
            Route("/api/artifacts/{id}/data", api.data),
            # Routes under /page/ serve the page alone, and may change with it.
            *finding.routes(),
            *reading.routes(),
            Route("/page/search", partial(search_all, store)),
            *StateRoutes(store, api.stat_for, source).routes(),
        ],
        middleware=[Middleware(Guard, authorize or local_only)],
        exception_handlers=dict.fromkeys((HTTPException, ArtifactStoreError, 500), error_reply),
    )


def _page_file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for file in (files(__package__) / "static").iterdir():
        if file.name == name:
            return Response(file.read_bytes(), 200, _PAGE_HEADERS, _FILE_TYPES[name.split(".")[1]])
    raise HTTPException(404)


class _API:
    """Plain functions, which Starlette runs in threads."""

    def __init__(self, store: Store) -> None:
        self._store, self._repository = store, store.repository
        self._scope_key = store.scope_key

    def stat_for(self, request: Request, artifact_id: str | None = None) -> ArtifactStat:
        """Return the stat of the given artifact, or else of the one in the request's path."""
        wanted = request.path_params["id"] if artifact_id is None else artifact_id
        return download.own_stat(self._store, wanted)

    def list(self, request: Request) -> Response:
        query = request.query_params
        scope_key, limit = listing.scope_key_in(query, self._scope_key), listing.limit_in(query)
        return json_reply(listing.page(self._repository, scope_key, query.get("cursor"), limit))

    def get(self, request: Request) -> Response:
        stat = self.stat_for(request)
        return json_reply({**_describe(stat, "artifact"), **self._payload(request, stat)})

    def stat(self, request: Request) -> Response:
        stat = self.stat_for(request)
        scope = self._repository.signals.describe_scope(stat.ref.artifact_id)
        return json_reply({**_describe(stat, "ref"), **scope})

    def data(self, request: Request) -> Response:
        ref = self.stat_for(request).ref
        return download.reply(request, self._repository, ref)

    def _payload(self, request: Request, stat: ArtifactStat) -> dict[str, str]:
        ref = stat.ref
        if ref.size_bytes > _LARGEST_INLINE:
            mount = request.scope.get("root_path", "")
            return {"data_url": f"{mount}/api/artifacts/{ref.artifact_id}/data"}
        data = self._repository.fetch(ref)
        if media.is_text(ref.media_type):
            with suppress(UnicodeError):
                return {"text": media.decode(data, ref.media_type)}
        return {"data_base64": base64.b64encode(data).decode()}


def _describe(stat: ArtifactStat, ref_key: str) -> dict[str, Any]:
    # aisuite's sidecars can hold NaN, which a browser's JSON cannot.
    ref = json.loads(json.dumps(vars(stat.ref)), parse_constant=lambda _: None)
    return {ref_key: ref, "created_at": stat.created_at}
