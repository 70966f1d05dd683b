"""The routes that decode saved state: a scope's conversation, an artifact, or what was pasted."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import labels
from ..errors import ArtifactNotFoundError, IntegrityError, UnsupportedError
from ..model import ArtifactStat
from ..store.store import Store
from . import documents, listing, state
from .reading import LARGEST_DECODED, check_size
from .replies import as_bad_request, json_reply
from .sources import Source

_MOST_SAMPLED = 100


class StateRoutes:
    def __init__(
        self, store: Store, stat_for: Callable[..., ArtifactStat], source: Source | None
    ) -> None:
        self._store, self._repository = store, store.repository
        self._stat_for, self._source = stat_for, source

    def routes(self) -> list[Route]:
        return [
            Route("/page/conversation", self.conversation),
            Route("/page/pasted", pasted, methods=["POST"]),
            Route("/page/{id}/state", self.state),
        ]

    def conversation(self, request: Request) -> Response:
        """Reply with a scope's conversation, or else with whether it should have one."""
        query = request.query_params
        scope_key = listing.scope_key_in(query, self._store.scope_key)  # which refuses others
        if scope_key is None:
            raise HTTPException(400, "Name a scope.")
        name, why = query.get("scope"), None
        if self._source is not None and name is not None:
            with as_bad_request():
                load = partial(self._load, request)
                if found := self._source.read(name, query.get("subgraph", ""), load):
                    return json_reply({"conversation": self._with_copies(request, vars(found))})
            why = self._source.why_none()
        elif self._source is not None:
            why = "A conversation is found by its scope's name, which this address lacks."
        holds_state = self._holds_state(scope_key)
        return json_reply({"conversation": None, "holds_state": holds_state, "why": why})

    def state(self, request: Request) -> Response:
        ref = {"id": request.path_params["id"], "kind": request.query_params.get("kind")}
        with as_bad_request():
            return json_reply({"value": self._with_copies(request, self._decode(request, ref))})

    def _load(self, request: Request, ref: dict[str, Any]) -> Any:
        self._with_copies(request, {state.REF: ref})
        return self._decode(request, ref)

    def _decode(self, request: Request, ref: dict[str, Any]) -> Any:
        stored = self._stat_for(request, ref["id"]).ref
        check_size(stored, LARGEST_DECODED)
        return state.stored(stored, self._repository.fetch(stored), ref["kind"])

    def _with_copies(self, request: Request, value: Any) -> Any:
        """Point the value's refs at the scope's own copies, if it is a fork, and return it.

        A fork's state names its ancestor's artifacts, which may have been cleared.
        """
        name = request.query_params.get("scope")
        if name is None or self._store.scope_key:  # a scope finds its copies by itself
            return value
        refs = [*state.refs_in(value)]
        copies = self._store.scope(name).copies_of({ref["id"] for ref in refs})
        for ref in refs:
            ref["id"] = copies.get(ref["id"]) or ref["id"]
        return value

    def _holds_state(self, scope_key: str) -> bool:
        """Return True if a sample of the scope's artifacts has a block or a part."""

        def is_state(artifact_id: str) -> bool:
            with suppress(ArtifactNotFoundError, IntegrityError, UnsupportedError):
                return labels.is_state(self._repository.describe(artifact_id).ref.metadata)
            return False  # the scope's list names what cannot be read

        entries = islice(self._repository.catalog.entries([scope_key]), _MOST_SAMPLED)
        return any(self._repository.workers.map(is_state, [e.artifact_id for e in entries]))


async def pasted(request: Request) -> Response:
    """It touches no store. It is a POST only because a snapshot is too long for an address."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > documents.LARGEST:
            raise HTTPException(413, f"At most {documents.LARGEST:,} bytes can be pasted.")
    with as_bad_request():
        return json_reply({"value": await run_in_threadpool(state.pasted, body.decode())})
