"""Where the viewer gets a scope's conversation from. The store has only its large pieces."""

from __future__ import annotations

import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from anyio import from_thread
from starlette.exceptions import HTTPException

from ..errors import BackendError
from . import state

SavedState = Callable[[str], Any]
ScopeNames = Callable[[], Iterable[str] | Awaitable[Iterable[str]]]
Load = Callable[[dict[str, Any]], Any]
"""Returns the page's form of what one of the page's refs stands for."""

_log = logging.getLogger("artifact_stash")


@dataclass
class Conversation:
    """A scope's saved state, in the page's form."""

    value: Any
    saved_at: str | None = None
    pending: list[dict[str, Any]] = field(default_factory=list)
    """The `task`, `channel` and `value` of each write that no checkpoint has taken in yet."""
    subgraphs: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """What the reader must know about a channel's value, by the channel's name."""


class Source(Protocol):
    """Its methods block, and are called in Starlette's threads."""

    def scope_names(self, only: str | None) -> dict[str, float | None]:
        """Return the scopes that have a conversation, and when each was saved, if that is known.

        With `only`, no other scope is returned.
        """

    def read(self, scope_name: str, subgraph: str, load: Load) -> Conversation | None:
        """Return a scope's conversation, or None if it has none."""

    def why_none(self) -> str:
        """Return a sentence for a scope that holds saved state, though `read` gave None."""


class Functions:
    """The functions that an application gave to `create_app`."""

    def __init__(self, saved_state: SavedState, scope_names: ScopeNames | None) -> None:
        self._saved_state, self._scope_names = saved_state, scope_names

    def scope_names(self, only: str | None) -> dict[str, float | None]:
        if self._scope_names is None:
            return {}
        with _reported("scope_names"):
            names = [*map(str, _awaited(self._scope_names()))]
        return {name: None for name in names if only in (None, name)}

    def read(self, scope_name: str, subgraph: str, load: Load) -> Conversation | None:
        with _reported("saved_state"):
            value = _awaited(self._saved_state(scope_name))
        if value is None:
            return None
        if isinstance(value, str | bytes):  # as a column of JSON gives it
            with suppress(ValueError):
                value = json.loads(value)
        return Conversation(state.for_page(value))

    def why_none(self) -> str:
        return "The application's saved_state function returned None for this scope."


def _awaited(result: Any) -> Any:
    """Return a plain function's result, or wait for an async one's on the server's event loop."""

    async def wait() -> Any:
        return await result

    return from_thread.run(wait) if inspect.isawaitable(result) else result


@contextmanager
def _reported(name: str) -> Iterator[None]:
    """Log a function's error, and tell the page only its type, since its text may be secret."""
    try:
        yield
    except HTTPException:
        raise
    except Exception as error:
        _log.exception("The %s function failed.", name)
        raise BackendError(
            f"The {name} function raised {type(error).__name__}. The server's log has more."
        ) from None
