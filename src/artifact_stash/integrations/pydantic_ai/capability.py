"""The toolkit as a Pydantic AI capability."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_ai import ModelRetry, RunContext, Tool, ToolDefinition, capabilities, exceptions
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ModelMessage,
    ModelRequest,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    is_multi_modal_content,
)
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

from artifact_stash import ArtifactStoreError, Scope, Store
from artifact_stash.agents import ArtifactToolkit
from artifact_stash.aio import to_thread
from artifact_stash.integrations import (
    Conversations,
    PreparedCall,
    ReadFrom,
    Resolve,
    Toolkits,
    history,
    in_workflow,
    readable,
)

from . import requests
from .history import as_data, from_data

F = TypeVar("F")

# Older versions lack these two.
_TOOL_ERRORS: Any = (ModelRetry, getattr(exceptions, "ToolFailed", ModelRetry))
_HAS_REQUEST_HOOK = hasattr(AbstractCapability, "prepare_model_request")

_Calls = dict[str | None, dict[str | None, PreparedCall]]
"""The calls that were validated and have not yet succeeded, by the ids of the run and the call."""


def _operation(name: str) -> Callable[[F], F]:
    """Return Pydantic AI's `durable_operation`. In a version without it, a method stays plain."""
    declare = getattr(capabilities, "durable_operation", None)
    return declare(name) if declare else lambda method: method


class ArtifactCapability(AbstractCapability[Any]):
    """Shortens long tool results, resolves `artifact://` arguments, and adds the three tools.

    With a whole `store`, each `conversation_id` has its own scope. It may also be a scope, or a
    function from the run's context to one. With `max_context_chars` it folds old results.
    `read_from` is a function from the context to further scopes that the tools may read. The other
    options are `ArtifactToolkit`'s. Durable execution names its steps by `id`.

    In a Temporal workflow the hooks are the workflow's own code, so each leaves its I/O to one of
    the durable operations below, which is then an activity.
    """

    def __init__(
        self,
        store: Store | Conversations | Callable[[RunContext[Any]], Scope | Awaitable[Scope]],
        *,
        max_chars: int = 8000,
        prefix: str = "",
        per_tool: Mapping[str, int | None] | None = None,
        max_context_chars: int | None = None,
        search_all: bool | None = None,
        read_from: ReadFrom | None = None,
        resolve: Resolve | None = None,
        id: str = "artifact_stash",
    ) -> None:
        super().__init__()
        self.id = id
        if not _HAS_REQUEST_HOOK:
            vars(self)["wrap_model_request"] = self._wrap_request
        self._toolkits = Toolkits(
            store,
            prefix=prefix,
            max_chars=max_chars,
            per_tool=per_tool,
            max_context_chars=max_context_chars,
            search_all=search_all,
            read_from=read_from,
            resolve=resolve,
        )
        self._max_chars, self._per_tool = max_chars, dict(per_tool or {})
        self._has_budget = max_context_chars is not None
        self._calls: _Calls = {}
        self._names = {tool.__name__ for tool in self._toolkits.signatures}

    @classmethod
    def get_serialization_name(cls) -> None:
        """Return None, which keeps the capability out of an agent's spec. A store is no data."""

    def get_toolset(self) -> FunctionToolset[Any]:
        tools = [self._tool(*numbered) for numbered in enumerate(self._toolkits.signatures)]
        return FunctionToolset(tools, id=self.id)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        """Keep the conversation alive, even if the run calls no tool."""
        if in_workflow():
            await self._keep_alive_in_activity(ctx)
        else:
            await (await self._toolkit(ctx, ctx.messages)).akeep_alive()

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        """Fold old results in the request. What this hook changes is not kept in the history."""
        given = request_context.messages
        if not in_workflow():
            request_context.messages = await self._folded(ctx, given)
        elif self._may_need_folding(given):
            request_context.messages = from_data(await self._fold_in_activity(ctx, as_data(given)))
        request_context.model_settings = requests.dropping_blocks(
            request_context.model, request_context.model_settings
        )
        return request_context

    async def _wrap_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> Any:
        return await handler(await self.prepare_model_request(ctx, copy.copy(request_context)))

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        """Close the files of the calls that never ran, such as those that wait for approval."""
        try:
            return await handler()
        finally:
            for call in self._calls.pop(ctx.run_id, {}).values():
                call.close()

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """Tell the model which parameters take a URI."""
        describe = self._toolkits.uri_parameters.describe
        return [
            dataclasses.replace(
                tool, parameters_json_schema=describe(tool.name, tool.parameters_json_schema)
            )
            for tool in tool_defs
        ]

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Any,
    ) -> Any:
        """Resolve the URIs before validation, which comes before anyone is asked to approve."""
        if call.tool_name in self._names:
            return await handler(args)
        given = args
        if isinstance(args, str):
            with suppress(ValueError):  # it is for validation to refuse
                given = json.loads(args)
        schema = tool_def.parameters_json_schema
        if in_workflow():
            prepared = await self._prepare_from_workflow(ctx, call.tool_name, given, schema)
        else:
            prepared = await self._prepare(ctx, ctx.messages, call.tool_name, given, schema)
        if prepared.arguments is not given:  # JSON stays JSON, which is validated differently
            args = json.dumps(prepared.arguments) if isinstance(args, str) else prepared.arguments
        self._calls.setdefault(ctx.run_id, {})[call.tool_call_id] = prepared
        with _redacting(prepared), prepared.validating():
            return await handler(args)

    async def after_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        result: Any,
    ) -> Any:
        if not _is_called_by_model(ctx, call.tool_call_id):
            return result
        if call.tool_name in self._names:
            file = result.get("image") or result.get("document")
            return BinaryContent.from_data_uri(file) if file else result
        return await self._shorten(ctx, result, call.tool_name)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not a hook after the call, by when an error has already become a message.
        return _RunningCalls(toolset, self._shorten, self._calls)

    async def _toolkit(
        self, ctx: RunContext[Any], messages: Sequence[ModelMessage] = ()
    ) -> ArtifactToolkit:
        toolkit = await self._toolkits.aget(ctx, ctx.conversation_id)
        toolkit.see(requests.entries_in(messages))
        return toolkit

    async def _folded(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[Any]:
        toolkit = await self._toolkit(ctx)
        edits = await to_thread(toolkit.scope, toolkit.edits_for, requests.entries_in(messages))
        return requests.edited(messages, edits)

    async def _prepare(
        self, ctx: RunContext[Any], messages: list[ModelMessage], name: str, given: Any, schema: Any
    ) -> PreparedCall:
        toolkit = await self._toolkit(ctx, messages)
        try:
            return await toolkit.aprepare_call(name, given, schema=schema)
        except (ArtifactStoreError, ValueError) as error:
            raise ModelRetry(str(error)) from error

    async def _shorten(self, ctx: RunContext[Any], result: Any, name: str) -> Any:
        """Return the result with its text shortened. What fits costs a workflow no activity."""
        if isinstance(result, ToolReturn):
            value = await self._shorten(ctx, result.return_value, name)
            content = await self._shorten(ctx, result.content, name)
            return dataclasses.replace(result, return_value=value, content=content)
        if not in_workflow():
            toolkit = await self._toolkit(ctx)
            return await to_thread(toolkit.scope, _shortened, toolkit, result, name)
        if self._surely_fits(result, name):
            return result
        short = await self._shorten_in_activity(ctx, _result_as_data(result, name), name)
        return result if short is None else _result_from_data(short)

    def _surely_fits(self, result: Any, name: str | None) -> bool:
        """Return True if the result is plain data within its tool's limit. It does no I/O."""
        try:
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        except (TypeError, ValueError):
            return False
        limit = self._per_tool.get(name or "", self._max_chars)
        return limit is None or len(text) <= limit

    def _may_need_folding(self, messages: list[ModelMessage]) -> bool:
        """Return True with a budget, or if an outage may have left a result of the history long."""
        return self._has_budget or not all(
            self._surely_fits(entry.content, entry.tool_name)
            for entry in requests.entries_in(messages)
            if isinstance(entry, history.ToolResult) and entry.tool_name not in self._names
        )

    async def _prepare_from_workflow(
        self, ctx: RunContext[Any], name: str, given: Any, schema: Any
    ) -> PreparedCall:
        prepared = PreparedCall()
        prepared.arguments = given
        if "artifact://" in json.dumps(given, default=str):
            reply = await self._prepare_in_activity(ctx, as_data(ctx.messages), name, given, schema)
            if "refusal" in reply:
                raise ModelRetry(reply["refusal"])
            prepared.arguments, prepared.contents = reply["arguments"], reply["contents"]
        return prepared

    # The durable operations. Workflows' histories hold their names. An activity's context has no
    # messages, so those are an argument. They go as plain data: a schema for their type takes
    # seconds to make, and the sandbox would make it again for each workflow.

    @_operation("keep_alive")
    async def _keep_alive_in_activity(self, ctx: RunContext[Any]) -> None:
        await (await self._toolkit(ctx)).akeep_alive()

    @_operation("fold")
    async def _fold_in_activity(self, ctx: RunContext[Any], messages: Any) -> Any:
        return as_data(await self._folded(ctx, from_data(messages)))

    @_operation("prepare")
    async def _prepare_in_activity(
        self, ctx: RunContext[Any], messages: Any, name: str, given: Any, schema: Any
    ) -> Any:
        try:
            call = await self._prepare(ctx, from_data(messages), name, given, schema)
        except ModelRetry as refusal:
            return {"refusal": refusal.message}
        async with call:
            return {"arguments": call.arguments, "contents": call.contents}

    @_operation("shorten")
    async def _shorten_in_activity(self, ctx: RunContext[Any], data: Any, name: str) -> Any:
        """Return None if nothing changes."""
        result = _result_from_data(data)
        short = await self._shorten(ctx, result, name)
        return None if short is result else _result_as_data(short, name)

    @_operation("answer")
    async def _answer_in_activity(
        self, ctx: RunContext[Any], messages: Any, number: int, given: Any
    ) -> Any:
        return await self._answer(ctx, from_data(messages), number, given)

    async def _answer(
        self, ctx: RunContext[Any], messages: list[ModelMessage], number: int, given: dict[str, Any]
    ) -> dict[str, Any]:
        toolkit = await self._toolkit(ctx, messages)
        return await toolkit.atools[number](**given)

    def _tool(self, number: int, signature: Callable[..., Any]) -> Tool[Any]:
        async def call(ctx: RunContext[Any], **arguments: Any) -> Any:
            if in_workflow():
                return await self._answer_in_activity(ctx, as_data(ctx.messages), number, arguments)
            return await self._answer(ctx, ctx.messages, number, arguments)

        tool: Tool[Any] = Tool(signature, takes_ctx=False)
        schema = dataclasses.replace(
            tool.function_schema, function=call, takes_ctx=True, is_async=True
        )
        metadata = {"temporal": False}  # it starts in the workflow, which has the messages
        return Tool(call, takes_ctx=True, name=tool.name, function_schema=schema, metadata=metadata)


@dataclasses.dataclass
class _RunningCalls(WrapperToolset[Any]):
    """Runs each call with its files, and shortens its error."""

    shorten: Callable[[RunContext[Any], Any, str], Awaitable[Any]]
    calls: _Calls

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        calls = self.calls.get(ctx.run_id, {})
        try:
            async with calls.get(ctx.tool_call_id) or PreparedCall() as call:
                with _redacting(call):
                    result = await super().call_tool(name, tool_args, ctx, tool)
        except _TOOL_ERRORS as error:
            if _is_called_by_model(ctx, ctx.tool_call_id):
                error.message = await self.shorten(ctx, error.message, name)
            raise
        calls.pop(ctx.tool_call_id, None)  # one that failed may be tried again
        return result


@contextmanager
def _redacting(call: PreparedCall) -> Iterator[None]:
    """Keep the arguments' content out of what the model is told of a failure."""
    try:
        yield
    except ValidationError as error:
        if not call.contents:
            raise
        details = error.json(include_url=False, include_context=False)
        raise ModelRetry(call.redact(details)) from None
    except _TOOL_ERRORS as error:
        error.message = call.redact(error.message)
        raise


def _is_called_by_model(ctx: RunContext[Any], call_id: str | None) -> bool:
    """Return True if a model made the call. Code, as under `CodeMode`, needs its results whole."""
    parts = (part for message in reversed(ctx.messages) for part in message.parts)
    calls = (part for part in parts if isinstance(part, ToolCallPart))
    return any(call.tool_call_id == call_id and not requests.is_by_code(call) for call in calls)


def _shortened(toolkit: ArtifactToolkit, result: Any, name: str) -> Any:
    """Return the result with its text shortened. Media and cache points stay."""
    if isinstance(result, list | tuple) and any(map(_is_no_text, result)):
        result = [
            toolkit.shorten(item) if isinstance(item, BinaryContent) else readable(item)
            for item in result
        ]
        kept = [*filter(_is_no_text, result)]
        rest = [item for item in result if not _is_no_text(item)]
        text = "\n".join(rest) if all(isinstance(item, str) for item in rest) else rest
        short = toolkit.shorten(text, tool_name=name)
        return result if short is text else [short, *kept]
    return toolkit.shorten(result, tool_name=name)


def _result_as_data(result: Any, name: str) -> Any:
    """Return the result as a message's data, in which media keep their types."""
    return as_data([ModelRequest([ToolReturnPart(name, result, tool_call_id="")])])


def _result_from_data(data: Any) -> Any:
    (part,) = from_data(data)[0].parts
    assert isinstance(part, ToolReturnPart)
    return part.content


def _is_no_text(item: Any) -> bool:
    return is_multi_modal_content(item) or isinstance(item, CachePoint)
