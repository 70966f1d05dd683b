"""The Agents SDK's session, with its long fields in a store. docs/reference/format.md has them."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import json
import logging
import os
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

from agents import OpenAIConversationsSession, Session

from artifact_stash import ArtifactNotFoundError, ArtifactStoreError, Scope, Store, hydrate_value
from artifact_stash.aio import to_thread
from artifact_stash.integrations import Conversations, atry_offloading

from ._forwarding import if_taken, shaped

Item = Any

KEY = "artifact_stash"
_KIND = "session_item"
_EVERY_ITEM = 2**31 - 1  # None would mean the limit in the session's settings
_LONGEST_SAVE = timedelta(hours=2)
_FORWARDED = ("get_items", "add_items", "pop_item", "clear_session")
log = logging.getLogger("artifact_stash")


class OffloadingSession:
    """Keeps the long fields of `session`'s items in `store`, in the `scope` that its id names.

    If the store is down, a save goes through inline and a load raises.
    """

    def __init__(
        self,
        session: Session,
        store: Store | Conversations,
        *,
        threshold_chars: int = 2000,
        prefix: str = "",
    ) -> None:
        if isinstance(session, OpenAIConversationsSession) or hasattr(session, "run_compaction"):
            raise TypeError(
                "This session sends its items to OpenAI, which cannot read refs. Wrap the session "
                "that stores them, and put any compaction session around the wrapper."
            )
        self.__class__ = shaped(type(self), type(session), _FORWARDED)
        self.session, self.session_id = session, session.session_id
        self.scope: Scope = Conversations(store, prefix).scope(str(self.session_id))
        self._threshold = threshold_chars
        self._stays_inline = _encrypts(session) and not self.scope.is_encrypted
        if self._stays_inline:
            _warn_of_plain_text()

    @property
    def session_settings(self) -> Any:
        return getattr(self.session, "session_settings", None)

    @session_settings.setter
    def session_settings(self, settings: Any) -> None:
        self.session.session_settings = settings

    def __getattr__(self, name: str) -> Any:
        """Such as `close`."""
        if name.startswith("_") or name == "session":
            raise AttributeError(name)
        return getattr(self.session, name)

    async def _get_compaction_snapshot(self, limit: int, **options: Any) -> Any:
        """What the SDK asks for, to compact the end of a history that it has read only in part."""
        if can_go := options.get("prune_prefix"):
            options["prune_prefix"] = functools.partial(self._can_be_pruned, can_go)
        take = getattr(self.session, "_get_compaction_snapshot", None)
        if (snapshot := take and await take(limit, **options)) is None:
            return None

        async def replace_suffix(start: int, items: list[Item]) -> Any:
            return await snapshot.replace_suffix(start, await self._offload(items))

        whole = await to_thread(self.scope, self._restore, snapshot.items)
        return dataclasses.replace(snapshot, items=whole, replace_suffix=replace_suffix)

    def _can_be_pruned(self, can_go: Any, saved: Item) -> bool:
        """Pruning is optional, so it is not worth blocking a loop or failing a compaction."""
        if KEY not in saved:
            return bool(can_go(saved))
        with suppress(RuntimeError):
            return not asyncio.get_running_loop()
        with suppress(ArtifactStoreError):
            return bool(can_go(*self._restore([saved])))
        return False

    async def get_items(
        self, limit: int | None = None, *, wrapper: Any = None, **options: Any
    ) -> list[Item]:
        saved = await self._call("get_items", wrapper, limit, **options)
        return await to_thread(self.scope, self._restore, saved)

    async def add_items(self, items: list[Item], *, wrapper: Any = None, **options: Any) -> None:
        await self._call("add_items", wrapper, await self._offload(items), **options)

    async def pop_item(self, *, wrapper: Any = None, **options: Any) -> Item | None:
        await self.get_items(1, wrapper=wrapper)  # if it cannot be restored, it must stay
        saved = await self._call("pop_item", wrapper, **options)
        return saved and (await to_thread(self.scope, self._restore, [saved]))[0]

    async def clear_session(self, *, wrapper: Any = None, **options: Any) -> None:
        """The SDK also compacts this way, so only the items' artifacts go, and not the scope."""
        cleared = await self._call("get_items", wrapper, _EVERY_ITEM)
        await self._call("clear_session", wrapper, **options)
        if options:  # they may have narrowed what was cleared
            return
        try:
            await to_thread(self.scope, self._delete_artifacts, cleared)
        except ArtifactStoreError as error:  # raising would keep a compaction from saving its items
            log.warning("The artifacts of %r are left for gc: %s", self.scope.name, error)

    async def _call(self, name: str, wrapper: Any, *arguments: Any, **options: Any) -> Any:
        method = getattr(self.session, name)
        options |= {} if wrapper is None else if_taken(method, "wrapper", wrapper)
        return await method(*arguments, **options)

    async def _offload(self, items: list[Item]) -> list[Item]:
        # No two saves share an artifact, or a clear could take one that a running save counts on.
        metadata = {"kind": _KIND, "save": os.urandom(8).hex()}
        small = None
        if not self._stays_inline:
            small = await atry_offloading(
                self.scope, lambda: [self._small(item, metadata) for item in items]
            )
        return small or [_escaped(item) if KEY in item else item for item in items]

    def _small(self, item: Item, metadata: dict[str, str]) -> Item:
        """An item keeps its shape, since some sessions index its role and type."""
        if KEY in item:
            return _escaped(item)
        small, forms = dict(item), {}
        for name, value in item.items():
            text = value if type(value) is str else _exact_json(value)
            if text and len(text) > self._threshold:
                ref = self.scope.put(text, metadata=metadata).to_dict()
                small[name] = {"type": "artifact_ref", "preview": "", "artifact_ref": ref}
                forms[name] = "text" if text is value else "json"
        return {**small, KEY: {KEY: 1, "value": {"fields": forms}}} if forms else item

    def _restore(self, saved: list[Item]) -> list[Item]:
        items = []
        for item, texts in zip(
            saved, hydrate_value([*map(_markers, saved)], self.scope), strict=True
        ):
            whole, note = {name: value for name, value in item.items() if name != KEY}, _note(item)
            for (name, form), text in zip(note.get("fields", {}).items(), texts, strict=True):
                whole[name] = text if form == "text" else json.loads(text)
            items.append(note.get("item", whole))
        return items

    def _delete_artifacts(self, cleared: list[Item]) -> None:
        """Theirs, and what popped items left. A recent one may be a running save's, and stays."""
        settled = datetime.now(timezone.utc) - _LONGEST_SAVE
        for marker in (marker for item in cleared for marker in _markers(item)):
            with suppress(ArtifactNotFoundError):
                self.scope.delete(marker)
        for entry in [entry for entry in self.scope.list() if entry.modified_at < settled]:
            with suppress(ArtifactNotFoundError):
                if self.scope.stat(entry).ref.metadata.get("kind") == _KIND:
                    self.scope.delete(entry)


def _encrypts(session: object) -> bool:
    """By name, since that class cannot be imported without `cryptography`."""
    if any(kind.__name__ == "EncryptedSession" for kind in type(session).__mro__):
        return True
    inner = getattr(session, "underlying_session", None)
    return inner is not None and _encrypts(inner)


@functools.cache  # once, though each conversation has a session of its own
def _warn_of_plain_text() -> None:
    log.warning(
        "Nothing is offloaded, since the session encrypts and the store does not. "
        "Give store.encrypted(key)."
    )


def _escaped(item: Item) -> Item:
    return {KEY: {KEY: 1, "value": {"item": item}}}


def _note(saved: Item) -> dict[str, Any]:
    if KEY in saved and saved[KEY][KEY] != 1:
        raise ValueError("This was saved by a later release of artifact-stash. Upgrade it.")
    return dict(saved[KEY]["value"]) if KEY in saved else {}


def _markers(saved: Item) -> list[Any]:
    return [saved[name] for name in _note(saved).get("fields", ())]


def _exact_json(value: Any) -> str | None:
    with suppress(TypeError, ValueError):
        if json.loads(text := json.dumps(value, ensure_ascii=False)) == value:
            return text
    return None
