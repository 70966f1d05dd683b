"""The viewer as a server of its own."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import socket
from collections.abc import Callable
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..errors import ConfigurationError
from ..store.store import Store
from .access import is_loopback, local_only
from .app import build_app
from .replies import INERT, error_reply
from .sources import Source


def serve(
    store: Store,
    host: str,
    port: int,
    token: str | None,
    announce: Callable[[str], object],
    source: Source | None = None,
) -> None:
    """Serve the store until interrupted, to those who have `token`, or else a new random one.

    `announce` gets the address to open, with the token in it, once connections are accepted.
    """
    try:
        import uvicorn
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}. It needs the viewer extra: pip install uvicorn") from error
    if token is None and not is_loopback(host):
        raise ConfigurationError(
            f"Serving at {host} lets others reach the store. Set ARTIFACT_STASH_TOKEN to the "
            "token that they must send."
        )
    if token is None:
        token = secrets.token_hex(24)
    if len(token) < 12:
        raise ConfigurationError("The token must have at least 12 characters.")

    host = host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigurationError(
            f"Cannot listen at {host}, port {port}: {error.strerror}."
        ) from error
    with listener:
        port = listener.getsockname()[1]
        app = build_app(store, local_only if is_loopback(host) else lambda request: True, source)
        # No access log, which would show the token. Failures reach the "artifact_stash" logger.
        config = uvicorn.Config(
            _RequireToken(app, token),
            log_level="critical",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        query = f"?token={quote(token, safe='')}"
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}")
        uvicorn.Server(config).run([listener])


class _RequireToken:
    """Passes on a request that has the token as a bearer, or whose path starts with the page's key.

    `/?token=...` redirects to `/<key>/`. The page's links are relative, so its pictures and
    downloads carry the key too. A cookie will not do: a browser would send it to every other
    port of the same host, where another account may listen.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token
        self._key = hmac.new(_encoded(token), b"page", hashlib.sha256).hexdigest()[:32]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            first, _, rest = scope["path"].removeprefix("/").partition("/")
            if _is_same(first, self._key):
                scope = {**scope, "path": f"/{rest}"}  # so that no logged path holds the key
            else:
                app = self._app_for(Request(scope))
        await app(scope, receive, send)

    def _app_for(self, request: Request) -> ASGIApp:
        """Return what answers a request without the key: the viewer, a redirect or a refusal."""
        in_address = request.query_params.get("token")
        if request.scope["path"] == "/" and _is_same(in_address or "", self._token):
            return RedirectResponse(f"{self._key}/", 303, INERT)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if _is_same(bearer, self._token):
            return self._app
        message = "Open the address that `serve` printed, or send its token as a bearer."
        if in_address is not None and request.scope["path"] == "/":
            message = f"That token is wrong. {message}"
        return error_reply(request, HTTPException(401, message, {"WWW-Authenticate": "Bearer"}))


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_encoded(given), _encoded(secret))


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
