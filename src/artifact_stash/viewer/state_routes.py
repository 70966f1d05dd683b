"""The routes that decode saved state, whether it is stored or pasted."""

from __future__ import annotations

from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..model import ArtifactStat
from ..store.store import Store
from . import documents, state
from .reading import LARGEST_DECODED, check_size
from .replies import as_bad_request, json_reply


class StateRoutes:
    def __init__(self, store: Store, stat_for: Callable[..., ArtifactStat]) -> None:
        self._repository, self._stat_for = store.repository, stat_for

    def routes(self) -> list[Route]:
        return [
            Route("/page/pasted", pasted, methods=["POST"]),
            Route("/page/{id}/state", self.state),
        ]

    def state(self, request: Request) -> Response:
        ref = self._stat_for(request).ref
        with as_bad_request():
            check_size(ref, LARGEST_DECODED)
            value = state.stored(ref, self._repository.fetch(ref), request.query_params.get("kind"))
            return json_reply({"value": value})


async def pasted(request: Request) -> Response:
    """It touches no store. It is a POST only because a snapshot is too long for an address."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > documents.LARGEST:
            raise HTTPException(413, f"At most {documents.LARGEST:,} bytes can be pasted.")
    with as_bad_request():
        return json_reply({"value": await run_in_threadpool(state.pasted, body.decode())})
