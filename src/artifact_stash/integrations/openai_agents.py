"""For the OpenAI Agents SDK: a session that offloads, and the toolkit for an agent's tools."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import json
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

from artifact_stash import ArtifactNotFoundError, ArtifactStoreError, Scope, Store, hydrate_value
from artifact_stash.aio import to_thread
from artifact_stash.integrations import Conversations, Toolkits, atry_offloading

from ._extras import needs

with needs("openai-agents"):
    from agents import (
        FunctionTool,
        OpenAIConversationsSession,
        Session,
        Tool,
        ToolOutputImage,
        ToolOutputText,
        function_tool,
    )
    from agents.run import CallModelData, ModelInputData
    from agents.tool_context import ToolContext

__all__ = ["OffloadingSession", "fold_results", "with_artifact_tools"]

Item = Any

KEY = "artifact_stash"
_KIND = "session_item"
_EVERY_ITEM = 2**31 - 1  # None would mean the limit in the session's settings
_LONGEST_SAVE = timedelta(hours=2)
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

    async def _get_compaction_snapshot(self, limit: int) -> Any:
        """What the SDK asks for, to compact the end of a history that it has read only in part."""
        take = getattr(self.session, "_get_compaction_snapshot", None)
        if (snapshot := take and await take(limit)) is None:
            return None

        async def replace_suffix(start: int, items: list[Item]) -> Any:
            return await snapshot.replace_suffix(start, await self._offload(items))

        whole = await to_thread(self.scope, self._restore, snapshot.items)
        return dataclasses.replace(snapshot, items=whole, replace_suffix=replace_suffix)

    async def get_items(self, limit: int | None = None, *, wrapper: Any = None) -> list[Item]:
        return await to_thread(
            self.scope, self._restore, await self._call("get_items", wrapper, limit)
        )

    async def add_items(self, items: list[Item], *, wrapper: Any = None) -> None:
        await self._call("add_items", wrapper, await self._offload(items))

    async def pop_item(self, *, wrapper: Any = None) -> Item | None:
        await self.get_items(1, wrapper=wrapper)  # if it cannot be restored, it must stay
        saved = await self._call("pop_item", wrapper)
        return saved and (await to_thread(self.scope, self._restore, [saved]))[0]

    async def clear_session(self, *, wrapper: Any = None) -> None:
        """The SDK also compacts this way, so only the items' artifacts go, and not the scope."""
        cleared = await self._call("get_items", wrapper, _EVERY_ITEM)
        await self._call("clear_session", wrapper)
        try:
            await to_thread(self.scope, self._delete_artifacts, cleared)
        except ArtifactStoreError as error:  # raising would keep a compaction from saving its items
            log.warning("The artifacts of %r are left for gc: %s", self.scope.name, error)

    async def _call(self, name: str, wrapper: Any, *arguments: Any) -> Any:
        method = getattr(self.session, name)
        wanted = wrapper is not None and "wrapper" in inspect.signature(method).parameters
        return await method(*arguments, **({"wrapper": wrapper} if wanted else {}))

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


def with_artifact_tools(
    tools: Iterable[Tool],
    scope: Scope | Callable[[ToolContext[Any]], Scope],
    *,
    max_chars: int = 8000,
    per_tool: Mapping[str, int | None] | None = None,
    search_all: bool = False,
) -> list[Tool]:
    """The tools, with results shortened and arguments resolved, and the three to read on.

    A tool is not told its session, so give a scope, or a function from a call's context to one.
    The options are `ArtifactToolkit`'s.
    """
    toolkits = _toolkits(scope, max_chars=max_chars, per_tool=per_tool, search_all=search_all)
    names = [tool.__name__ for tool in toolkits.signatures]
    given = [tool for tool in tools if not isinstance(getattr(tool, "on_invoke_tool", 0), _Reading)]
    if clashes := [tool.name for tool in given if tool.name in names]:
        raise ValueError(f"The toolkit has a tool named {clashes[0]} too. Rename yours.")
    wrapped = [_wrapped(t, toolkits) if isinstance(t, FunctionTool) else t for t in given]
    for number, template in enumerate(toolkits.signatures):
        wrapped.append(reading := function_tool(template))
        reading.on_invoke_tool = _Reading(toolkits, number)
    return wrapped


def fold_results(
    scope: Scope | Callable[[CallModelData[Any]], Scope],
    *,
    max_context_chars: int,
    max_chars: int = 8000,
    per_tool: Mapping[str, int | None] | None = None,
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """A run's `call_model_input_filter`, which folds old tool results. The history is not changed.

    Give it the scope and the options that the tools have.
    """
    toolkits = _toolkits(
        scope, max_chars=max_chars, per_tool=per_tool, max_context_chars=max_context_chars
    )

    async def fold(call: CallModelData[Any]) -> ModelInputData:
        items = await toolkits.get(call).afold(call.model_data.input)
        return dataclasses.replace(call.model_data, input=items)

    return fold


def _toolkits(scope: Scope | Callable[[Any], Scope], **options: Any) -> Toolkits:
    if not (isinstance(scope, Scope) or callable(scope)):
        raise TypeError(
            "Give a scope, such as store.scope(session_id), or a function that gives one."
        )
    return Toolkits(scope, **options)


@dataclasses.dataclass
class _Reading:
    toolkits: Toolkits
    number: int

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        tool, given = self.toolkits.get(context).atools[self.number], _parsed(arguments)
        reply = await tool(*map(given.get, inspect.signature(tool).parameters))
        if "image" in reply:
            return ToolOutputImage(image_url=reply["image"])
        return json.dumps(reply, ensure_ascii=False).encode(errors="replace").decode()


def _wrapped(tool: FunctionTool, toolkits: Toolkits) -> FunctionTool:
    """No check may be shown a URI or an excerpt in the place of what it is there to judge."""
    if callable(tool.needs_approval):  # the SDK's care for such a policy needs its own invoker
        return tool

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        toolkit = toolkits.get(context)
        if "artifact:" in arguments and (given := _parsed(arguments)):
            try:
                resolved = await toolkit.aresolve(given)
            except (ArtifactStoreError, ValueError) as error:
                return json.dumps({"error": str(error)})
            if resolved != given and tool.tool_input_guardrails:
                return json.dumps({"error": "This tool takes the text itself, and not its URI."})
            arguments = arguments if resolved == given else json.dumps(resolved)
        result = await tool.on_invoke_tool(context, arguments)
        if tool.output_json_schema or tool.tool_output_guardrails or _may_end_the_run(context):
            return result
        plain = [*map(_as_part, result)] if isinstance(result, list | tuple) else result
        plain = [_as_part(result)] if isinstance(result, ToolOutputText) else plain
        short = await toolkit.ashorten(plain, tool_name=tool.name)
        return result if short is plain else short

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool = invoke
    return wrapped


def _may_end_the_run(context: ToolContext[Any]) -> bool:
    """Then the result is for the caller, and not for a model."""
    behaviour = getattr(context.agent, "tool_use_behavior", "run_llm_again")
    if isinstance(behaviour, dict):
        return context.tool_name in behaviour["stop_at_tool_names"]
    return bool(behaviour != "run_llm_again")


def _as_part(item: Any) -> Any:
    return item.model_dump() if isinstance(item, ToolOutputText) else item


def _parsed(arguments: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(given := json.loads(arguments), dict):
            return given
    return {}
