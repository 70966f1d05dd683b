"""`OffloadingSession`, which wraps a session of the SDK and keeps its long fields in a store."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

from agents import Session

from artifact_stash import ArtifactStoreError, Scope, Store, hydrate_value
from artifact_stash.aio import to_thread
from artifact_stash.integrations import (
    Conversations,
    atry_offloading,
    envelope,
    owners,
    refuse_in_workflow,
)

from .._forwarding import if_taken, shaped
from . import quirks
from .receipts import Leftovers, Save, find_leftovers, owners_in

Item = Any
Row = Any
"""An item as the wrapped session holds it."""

_EVERY_ITEM = 2**31 - 1  # None would mean the limit in the session's settings
_FORWARDED = ("get_items", "add_items", "pop_item", "clear_session")
_NOT_IN_WORKFLOWS = (
    "OffloadingSession cannot reach its store from a Temporal workflow's own code. Keep the items "
    "in the workflow, with result.to_input_list(), and give the client external_storage(store)."
)
log = logging.getLogger("artifact_stash")


class KeepInlineScope(Scope):
    """The scope of a session that encrypts its items, in a store that does not.

    It would hold in plain text what the session hides. So neither the session nor the tools that
    are given this scope offload anything to it.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        _, arguments = super().__reduce__()
        return KeepInlineScope, arguments


class OffloadingSession:
    """Keeps the long fields of `session`'s items in `store`, in the `scope` that its id names.

    If the store is down, a save goes through inline and a load raises. The implicit folder is
    refused with `ConfigurationError`, unless the session is known to be in SQLite or its memory.
    """

    def __init__(
        self,
        session: Session,
        store: Store | Conversations,
        *,
        threshold_chars: int = 2000,
        prefix: str = "",
    ) -> None:
        if quirks.sends_items_to_openai(session):
            raise TypeError(
                "This session sends its items to OpenAI, which cannot read refs. Wrap the session "
                "that stores them, and put any compaction session around the wrapper."
            )
        self.__class__ = shaped(type(self), type(session), _FORWARDED)
        self.session, self.session_id = session, session.session_id
        self._conversations, self._threshold = Conversations(store, prefix), threshold_chars
        self._owner = quirks.owner_for(session)
        self._earlier_owners: set[str] = set()  # those that cleared rows named, for a repeat
        self._scope: Scope | None = None
        if not self._conversations.is_async:
            self._scope = _scope_for(session, self._conversations)

    @property
    def scope(self) -> Scope:
        """The session's scope. If a coroutine function gives the store, await `ascope` first."""
        if self._scope is None:
            return _scope_for(self.session, self._conversations)  # which raises, and says why
        return self._scope

    async def ascope(self) -> Scope:
        """Return the session's scope. A coroutine function is asked for the store only once."""
        refuse_in_workflow(_NOT_IN_WORKFLOWS)
        if self._scope is None:
            conversations = await self._conversations.resolved(self.session_id)
            self._scope = _scope_for(self.session, conversations)
        return self._scope

    @property
    def session_settings(self) -> Any:
        return getattr(self.session, "session_settings", None)

    @session_settings.setter
    def session_settings(self, settings: Any) -> None:
        self.session.session_settings = settings

    def __getattr__(self, name: str) -> Any:
        """Return the wrapped session's own public attribute, such as `close`."""
        if name.startswith("_") or name == "session":
            raise AttributeError(name)
        return getattr(self.session, name)

    async def get_items(
        self, limit: int | None = None, *, wrapper: Any = None, **options: Any
    ) -> list[Item]:
        """Return the session's items, exactly as they were added."""
        rows = await self._call("get_items", wrapper, limit, **options)
        self._learn_owner(rows)
        return await to_thread(await self.ascope(), self._restore, rows)

    async def add_items(self, items: list[Item], *, wrapper: Any = None, **options: Any) -> None:
        """Store the items' long fields, and add the rest to the session."""
        async with await self._new_save(items, wrapper) as save:
            rows = await self._offload(items, save)
            await self._call("add_items", wrapper, rows, **options)

    async def pop_item(self, *, wrapper: Any = None, **options: Any) -> Item | None:
        """Remove and return the latest item. One that cannot be restored raises, and stays."""
        await self.get_items(1, wrapper=wrapper)
        row = await self._call("pop_item", wrapper, **options)
        if row is None:
            return None
        (item,) = await to_thread(self.scope, self._restore, [row])
        return item

    async def clear_session(self, *, wrapper: Any = None, **options: Any) -> None:
        """Delete the rows, and the artifacts of every item that the session has ever had.

        The SDK also compacts this way, so the rest of the scope, such as the tools' results, stays.
        So do the items of another database's session of the same id.
        If the store fails, the rows still go and this raises. Calling it again finishes the job.
        """
        await self.ascope()
        if options:  # they may narrow what is cleared
            await self._call("clear_session", wrapper, **options)
            return
        failure = None
        try:
            leftovers = await to_thread(self.scope, find_leftovers, self.scope)
        except ArtifactStoreError as error:
            leftovers, failure = Leftovers(), error
        # A save that has written its rows may have no receipt yet, or may have been killed.
        rows = await self._call("get_items", wrapper, _EVERY_ITEM)
        self._learn_owner(rows)
        markers = _markers_in(rows)
        named = {marker["artifact_ref"]["artifact_id"] for marker in markers}
        self._earlier_owners.update(owners_in(markers))
        ours = self._earlier_owners.union(filter(None, [self._owner]))
        await self._call("clear_session", wrapper)
        try:
            await to_thread(self.scope, leftovers.delete, self.scope, ours, named)
        except ArtifactStoreError as error:
            failure = error
        if failure is None:
            return
        if not quirks.is_compacting():
            raise failure
        # Raising would keep the compaction from saving its items.
        log.warning("The old items of %r stay until its next clear: %s", self.scope.name, failure)

    async def _get_compaction_snapshot(self, limit: int, **options: Any) -> Any:
        """Return the wrapped session's snapshot with whole items, or None if it gives none.

        The SDK asks for one to compact the end of a history that it has read only in part.
        """
        take_snapshot = getattr(self.session, "_get_compaction_snapshot", None)
        if take_snapshot is None:
            return None
        await self.ascope()
        if may_prune := options.get("prune_prefix"):
            options["prune_prefix"] = functools.partial(self._may_prune_row, may_prune)
        snapshot = await take_snapshot(limit, **options)
        if snapshot is None:
            return None

        async def replace_suffix(start: int, items: list[Item]) -> Any:
            async with await self._new_save(items, options.get("wrapper")) as save:
                return await snapshot.replace_suffix(start, await self._offload(items, save))

        items = await to_thread(self.scope, self._restore, snapshot.items)
        return dataclasses.replace(snapshot, items=items, replace_suffix=replace_suffix)

    def _learn_owner(self, rows: list[Row]) -> None:
        """Take the owner from the session's file, or else the latest that the rows name."""
        self._owner = self._owner or quirks.owner_for(self.session)
        if self._owner is None and (named := owners_in(_markers_in(rows))):
            self._owner = named[-1]

    async def _new_save(self, items: list[Item], wrapper: Any) -> Save:
        """Return a save for the items. If it needs an owner and no row has one, it makes one."""
        scope = await self.ascope()
        if self._owner is None and any(map(self._long_fields, items)):
            self._learn_owner(await self._call("get_items", wrapper, _EVERY_ITEM))
            self._owner = self._owner or owners.new_owner()
        return Save(scope, self._owner)

    def _may_prune_row(self, may_prune: Callable[[Item], object], row: Row) -> bool:
        """Return what `may_prune` says of the row's item, or False if that is not at hand.

        Pruning is optional, so it is not worth blocking an event loop or failing a compaction.
        """
        if not envelope.is_item(row):
            return bool(may_prune(row))
        if _is_on_event_loop():
            return False
        try:
            (item,) = self._restore([row])
        except ArtifactStoreError:
            return False
        return bool(may_prune(item))

    async def _call(self, name: str, wrapper: Any, *arguments: Any, **options: Any) -> Any:
        """Call the wrapped session's method, with the run's context if it takes one."""
        refuse_in_workflow(_NOT_IN_WORKFLOWS)
        method = getattr(self.session, name)
        if wrapper is not None:
            options |= if_taken(method, "wrapper", wrapper)
        return await method(*arguments, **options)

    async def _offload(self, items: list[Item], save: Save) -> list[Row]:
        """Return the rows for the items. They are inline if the store cannot be used."""

        def store_fields() -> list[Row]:
            return [self._offload_item(item, save) for item in items]

        if not isinstance(self.scope, KeepInlineScope):
            rows = await atry_offloading(self.scope, store_fields)
            if rows is not None:
                return rows
        return [envelope.write_item(item, {}) for item in items]

    def _offload_item(self, item: Item, save: Save) -> Row:
        refs = {name: save.put(text) for name, text in self._long_fields(item).items()}
        return envelope.write_item(item, refs)

    def _long_fields(self, item: Item) -> dict[str, str]:
        """Return the text of each field that is to be offloaded, by its name."""
        is_searched = item.get("role") == "user" and quirks.searches_user_messages(self.session)
        if is_searched or envelope.KEY in item:
            return {}
        texts = {name: envelope.field_text(value) for name, value in item.items()}
        return {name: text for name, text in texts.items() if text and len(text) > self._threshold}

    def _restore(self, rows: list[Row]) -> list[Item]:
        """Return the rows' items, reading all of their fields side by side."""
        stored = [envelope.read_item(row) for row in rows]
        texts = hydrate_value([item.markers() for item in stored], self.scope)
        return [item.restore(its_texts) for item, its_texts in zip(stored, texts, strict=True)]


def _markers_in(rows: list[Row]) -> list[Any]:
    return [marker for row in rows for marker in envelope.read_item(row).markers()]


def _scope_for(session: Session, conversations: Conversations) -> Scope:
    if not quirks.is_in_sqlite(session):
        conversations = conversations.refusing_implicit(type(session).__name__)
    session_id = str(session.session_id)
    scope = conversations.scope(session_id)
    if quirks.encrypts(session) and not scope.is_encrypted:
        _warn_of_plain_text()
        return KeepInlineScope(conversations.store(session_id), scope.name)
    return scope


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@functools.cache  # once, though each conversation has a session of its own
def _warn_of_plain_text() -> None:
    log.warning(
        "Nothing is offloaded, since the session encrypts and the store does not. "
        "Give store.encrypted(key)."
    )
