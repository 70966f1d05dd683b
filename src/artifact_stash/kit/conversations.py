"""Which scope a conversation has."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ..store.store import Scope, Store


class Conversations:
    """Gives each conversation the scope named `prefix + str(id)`.

    `store` is a whole store, or a function from a conversation's id, as a string, to its store.
    It may also be other `Conversations`, and then this prefix goes in front of theirs.
    """

    def __init__(
        self, store: Store | Conversations | Callable[[str | None], Store], prefix: str = ""
    ) -> None:
        self._store: Store | Callable[[str | None], Store]
        self._prefix: str = prefix
        if isinstance(store, Conversations):
            self._store, self._prefix = store._store, prefix + store._prefix  # noqa: SLF001
        else:
            self._store = store if callable(store) else _whole(store)
        self._run = os.urandom(4).hex()

    def store(self, conversation_id: object) -> Store:
        """The whole store that holds the conversation. A function is given None for no id."""
        if isinstance(self._store, Store):
            return self._store
        return _whole(self._store(None if conversation_id is None else str(conversation_id)))

    def scope(self, conversation_id: object) -> Scope:
        """What has no conversation, and so the id None, gets a new scope each hour. No I/O."""
        store = self.store(conversation_id)
        if conversation_id is None:
            conversation_id = f"unnamed/{time.strftime('%Y-%m-%dT%H', time.gmtime())}-{self._run}"
        return store.scope(f"{self._prefix}{conversation_id}")


def _whole(store: object) -> Store:
    if not isinstance(store, Store) or isinstance(store, Scope):
        raise TypeError(
            "Give a whole store, such as open_store(url), and each conversation gets a scope "
            f"of its own. This is a {type(store).__name__}."
        )
    return store
