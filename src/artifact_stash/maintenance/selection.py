"""The part of a store that a command works on: all of it, one scope, or those under a prefix."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from contextlib import suppress

from .. import ids
from ..errors import AccessDeniedError, ConfigurationError
from ..repository import Inventory
from ..runtime.progress import Progress
from ..store.scope import Scope
from ..store.store import Store

_log = logging.getLogger("artifact_stash")


class Selection:
    """A store, narrowed to one scope or to the scopes whose names start with a prefix."""

    def __init__(self, store: Store, scope_prefix: str | None = None) -> None:
        self.store, self.repository, self.prefix = store, store.repository, scope_prefix
        self.scope_keys = {store.scope_key} if store.scope_key else None
        """The selected scopes, or None for the whole store."""
        self.names: dict[str, str] = {}
        """Under a prefix, the names that match it, by key."""
        self.nameless: list[str] = []
        """Under a prefix, the keys of the scopes that are passed over since their name is lost."""
        self._stored_ids: dict[str, dict[str | None, str]] = {}
        if scope_prefix is not None:
            if not isinstance(scope_prefix, str):
                raise TypeError(f"scope_prefix is a str, not {type(scope_prefix).__name__}.")
            if not scope_prefix:
                raise ValueError("The scope prefix is empty, and would match every scope.")
            if self.scope_keys:
                raise ValueError("Give a scope or a scope prefix, and not both.")
            self.names, self.nameless = self.repository.scopes.find(scope_prefix)
            self.scope_keys = set(self.names)

    def covers(self, scope_key: str | None) -> bool:
        return self.scope_keys is None or scope_key in self.scope_keys

    def parts(self) -> list[str | None]:
        """Return what to list: each scope's key, or None for the whole store."""
        return [None] if self.scope_keys is None else [*sorted(self.scope_keys)]

    def inventory(self, progress: Progress | None) -> Inventory:
        return self.repository.catalog.inventory(self.parts(), progress)

    def resolve(self, artifact_ids: Iterable[str], absent: list[str]) -> set[str]:
        """Return the ids, with a fork's copies in place of its ancestors' artifacts.

        An ancestor's id of which the fork has no copy is added to `absent`. A content id, such as
        a folded line has, gives the artifact that it stands for.
        """
        given = set(artifact_ids)
        copies = self.store.copies_of(given)
        absent += [artifact_id for artifact_id, own in copies.items() if own is None]
        own = given.difference(copies).union(filter(None, copies.values()))
        return {self._stored_id(i) if ids.is_content_id(i) else i for i in own}

    def _stored_id(self, content_id: str) -> str:
        """Return the id that has this content, or the content id if none does. It lists once."""
        scope_key = ids.scope_key_of(content_id)
        assert scope_key is not None
        if scope_key not in self._stored_ids:
            self._stored_ids[scope_key] = self.repository.catalog.scope(scope_key).stored_ids()
        return self._stored_ids[scope_key].get(content_id, content_id)

    def warn_of_forks(self, artifact_ids: Iterable[str]) -> None:
        """Log a warning if the ids may come from a fork, whose state has its ancestors' ids."""
        named = set(map(ids.scope_key_of, artifact_ids)) - {None}
        if self.store.scope_key or not named:
            return
        catalog = self.repository.catalog
        keys = [key for key in catalog.scope_keys() if self.covers(key)]
        ancestry = zip(keys, self.repository.workers.map(catalog.ancestors, keys), strict=True)
        forks = [key for key, ancestors in ancestry if ancestors & named]
        if forks:
            shown = self.repository.signals.read_names(forks[:5])
            _log.warning(
                "These refs may be a fork's, which has copies of its own that are passed over "
                "here. To take those, work within that scope (--scope). %d such fork(s): %s.",
                len(forks),
                ", ".join(repr(name or key) for key, name in shown.items()),
            )

    def can_read(self, artifact_id: str) -> bool:
        """Return True if the artifact is unscoped, or is in a selected scope."""
        scope_key = ids.scope_key_of(artifact_id)
        return scope_key is None or self.covers(scope_key)

    def require_existing(self) -> None:
        """Raise if the folder or scope does not exist, so that a typo cannot pass for empty."""
        store, catalog = self.store, self.repository.catalog
        if catalog.folder_is_missing():
            advice = f"Correct the store URL.{self.repository.not_found_hint}"
            raise ConfigurationError(f"{self.repository} does not exist. {advice}")
        if isinstance(store, Scope) and not catalog.holds_anything(store.scope_key):
            raise ValueError(f"There is no scope {store.name!r} in {self.repository}.")

    def warn_of_encrypted(self) -> list[str]:
        """Return the names of the encrypted folders that are passed over, and log a warning."""
        folders: list[str] = []
        if not self.repository.is_encrypted:
            with suppress(AccessDeniedError):  # rights may end at a scope
                folders = sorted(self.repository.catalog.encrypted_folders())
        if folders:
            _log.warning(
                "%s also has %d encrypted folder(s), which are passed over. To reach one, "
                "give its key: add ?encryption_key_env=NAME to the URL.",
                self.repository,
                len(folders),
            )
        return folders

    def warn_if_empty(self) -> None:
        """Log a warning if nothing is selected. In a bucket, a mistyped URL is an empty store."""
        if any(next(self.repository.catalog.entries([part]), None) for part in self.parts()):
            return
        where, suspect = "", "The URL"
        if self.prefix is not None:
            where, suspect = f" in a scope that starts with {self.prefix!r}", "That or the URL"
        elif isinstance(self.store, Scope):
            where, suspect = f" in the scope {self.store.name!r}", "That or the URL"
        message = "Nothing is stored%s at %s. %s may be mistyped.%s"
        _log.warning(message, where, self.repository, suspect, self.repository.not_found_hint)
