"""The toolkit, as middleware for LangChain's `create_agent`."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from artifact_stash import ArtifactStoreError, Scope, Store
from artifact_stash.agents import ArtifactToolkit
from artifact_stash.aio import to_thread
from artifact_stash.integrations import Conversations, Toolkits

from ._extras import needs

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.tools import StructuredTool
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

__all__ = ["ArtifactMiddleware"]

Result = ToolMessage | Command[Any]

_SAVER_KEY = "__pregel_checkpointer"
log = logging.getLogger("artifact_stash")


class ArtifactMiddleware(AgentMiddleware[Any, Any, Any]):
    """Shortens long tool results, resolves `artifact://` arguments, and adds the three tools.

    With a whole `store`, each thread has its own scope. It may also be a scope, or a function
    from the run's config to one. List it first, so that it sees what other middleware returns.
    """

    def __init__(
        self,
        store: Store | Conversations | Callable[[RunnableConfig], Scope],
        *,
        max_chars: int = 8000,
        prefix: str = "",
    ) -> None:
        super().__init__()
        self._toolkits = Toolkits(store, prefix=prefix, max_chars=max_chars)
        self.tools = [self._tool(*numbered) for numbered in enumerate(self._toolkits.signatures)]
        self._names = {tool.name for tool in self.tools}
        self._has_warned = False

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        if request.tool_call["name"] in self._names:
            return handler(request)
        toolkit = self._toolkit(request.runtime.config)
        resolved = _resolved(toolkit, request)
        if isinstance(resolved, ToolMessage):
            return resolved
        whole = handler(resolved)
        if self._would_expose(toolkit, request):
            return whole
        result: Result = _shortened(toolkit, whole, request)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        if request.tool_call["name"] in self._names:
            return await handler(request)
        toolkit = self._toolkit(request.runtime.config)
        resolved = await to_thread(toolkit.scope, _resolved, toolkit, request)
        if isinstance(resolved, ToolMessage):
            return resolved
        whole = await handler(resolved)
        if self._would_expose(toolkit, request):
            return whole
        result: Result = await to_thread(toolkit.scope, _shortened, toolkit, whole, request)
        return result

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        """A turn without a tool call keeps the conversation alive too."""
        self._toolkit(ensure_config()).keep_alive()
        return handler(request)

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        await self._toolkit(ensure_config()).akeep_alive()
        return await handler(request)

    def _would_expose(self, toolkit: ArtifactToolkit, request: ToolCallRequest) -> bool:
        """Whether the graph encrypts its checkpoints, and the store would hold plain text."""
        saver = request.runtime.config.get("configurable", {}).get(_SAVER_KEY)
        encrypts = isinstance(getattr(saver, "serde", None), EncryptedSerializer)
        if (exposes := encrypts and not toolkit.scope.is_encrypted) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Tool results are left whole, since the graph encrypts its checkpoints and the "
                "store does not. Give store.encrypted(key)."
            )
        return exposes

    def _toolkit(self, config: RunnableConfig) -> ArtifactToolkit:
        return self._toolkits.get(config, config.get("configurable", {}).get("thread_id"))

    def _tool(self, number: int, signature: Callable[..., Any]) -> StructuredTool:
        @functools.wraps(signature)
        def tool(**arguments: Any) -> dict[str, Any]:
            return self._toolkit(ensure_config()).tools[number](**arguments)

        @functools.wraps(signature)
        async def atool(**arguments: Any) -> dict[str, Any]:
            return await self._toolkit(ensure_config()).atools[number](**arguments)

        return StructuredTool.from_function(tool, atool, parse_docstring=True)


def _resolved(toolkit: ArtifactToolkit, request: ToolCallRequest) -> ToolCallRequest | ToolMessage:
    call = request.tool_call
    try:
        return request.override(tool_call={**call, "args": toolkit.resolve(call["args"])})
    except (ArtifactStoreError, ValueError) as error:
        return ToolMessage(str(error), tool_call_id=call["id"], name=call["name"], status="error")


def _shortened(toolkit: ArtifactToolkit, result: Any, request: ToolCallRequest) -> Any:
    name = request.tool_call["name"]
    if request.tool and request.tool.return_direct:  # it is for the caller, and not for a model
        return result
    if isinstance(result, list):
        return [_shortened(toolkit, item, request) for item in result]
    if isinstance(result, Command) and isinstance(update := result.update, dict):
        if "messages" not in update:
            return result
        messages = _shortened(toolkit, update["messages"], request)
        return dataclasses.replace(result, update={**update, "messages": messages})
    if isinstance(result, ToolMessage):
        short = toolkit.shorten(result.content, tool_name=name)
        return result if short is result.content else result.model_copy(update={"content": short})
    if isinstance(result, dict) and "tool_call_id" in result and "content" in result:
        return {**result, "content": toolkit.shorten(result["content"], tool_name=name)}
    return result
