"""The toolkit for an agent's tools, and the filter that folds old results."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import json
import logging
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from agents import (
    FunctionTool,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    default_tool_error_function,
    function_tool,
)
from agents.run import CallModelData, ModelInputData
from agents.strict_schema import ensure_strict_json_schema
from agents.tool_context import ToolContext

from artifact_stash import ArtifactStoreError, Scope
from artifact_stash.agents import ArtifactToolkit
from artifact_stash.integrations import ReadFrom, Resolve, Toolkits, messages, refuse_in_workflow

from .session import KeepInlineScope

_WHOLE = "_artifact_stash_whole"
_FOLDED: ContextVar[tuple[Any, list[Any], int]] = ContextVar("folded")
"""The agent of this turn, and the history and the budget that `fold_results` had for it."""
_shortened_in_runs: dict[int, list[str]] = {}
log = logging.getLogger("artifact_stash")


def with_artifact_tools(
    tools: Iterable[Tool],
    scope: Scope | Callable[[ToolContext[Any]], Scope | Awaitable[Scope]],
    *,
    max_chars: int = 8000,
    per_tool: Mapping[str, int | None] | None = None,
    search_all: bool = False,
    read_from: ReadFrom | None = None,
    resolve: Resolve | None = None,
) -> list[Tool]:
    """Return the tools with results shortened and arguments resolved, and the three to read on.

    A tool is not told its session, so give a scope, or a function from a call's context to one.
    `read_from` is a function from that context to further scopes that the tools may read. The
    other options are `ArtifactToolkit`'s.
    """
    toolkits = _toolkits(
        scope,
        max_chars=max_chars,
        per_tool=per_tool,
        search_all=search_all,
        read_from=read_from,
        resolve=resolve,
    )
    given = [tool for tool in tools if not _is_reading_tool(tool)]
    functions = [tool.name for tool in given if isinstance(tool, FunctionTool)]
    check_names(toolkits, [tool.name for tool in given], functions)
    wrapped = [_wrapped(t, toolkits) if isinstance(t, FunctionTool) else t for t in given]
    for number, template in enumerate(toolkits.signatures):
        reading_tool = function_tool(template)
        reading_tool.on_invoke_tool = _ReadingInvoker(toolkits, number)
        wrapped.append(reading_tool)
    return wrapped


def fold_results(
    scope: Scope | Callable[[CallModelData[Any]], Scope | Awaitable[Scope]],
    *,
    max_context_chars: int,
    max_chars: int = 8000,
    per_tool: Mapping[str, int | None] | None = None,
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """Return a `call_model_input_filter` that folds old tool results in each request.

    The history is not changed. Give it the scope and the options that the tools have.
    """
    toolkits = _toolkits(
        scope, max_chars=max_chars, per_tool=per_tool, max_context_chars=max_context_chars
    )

    async def fold(call: CallModelData[Any]) -> ModelInputData:
        toolkit = await toolkits.aget(call)
        if isinstance(toolkit.scope, KeepInlineScope):
            return call.model_data
        _FOLDED.set((call.agent, call.model_data.input, max_context_chars))
        items = await toolkit.afold(call.model_data.input)
        return dataclasses.replace(call.model_data, input=items)

    return fold


def check_names(toolkits: Toolkits, names: list[str], functions: list[str]) -> None:
    """Raise `ValueError` if a tool has one of our names, or `resolve` lists an unknown function."""
    ours = [tool.__name__ for tool in toolkits.signatures]
    if clashes := [name for name in names if name in ours]:
        raise ValueError(f"The toolkit has a tool named {clashes[0]} too. Rename yours.")
    if unknown := [name for name in toolkits.uri_parameters.listed if name not in functions]:
        raise ValueError(f"resolve lists {unknown[0]}, which is not among the function tools.")


def reply_as_text(reply: dict[str, Any]) -> str:
    """Return a reading tool's reply as JSON, without any character that cannot be encoded."""
    return json.dumps(reply, ensure_ascii=False).encode(errors="replace").decode()


def _toolkits(scope: Scope | Callable[[Any], Scope | Awaitable[Scope]], **options: Any) -> Toolkits:
    refuse_in_workflow()
    if not (isinstance(scope, Scope) or callable(scope)):
        raise TypeError(
            "Give a scope, such as store.scope(session_id), or a function that gives one."
        )
    return Toolkits(scope, **options)


async def _toolkit_for(toolkits: Toolkits, context: ToolContext[Any]) -> ArtifactToolkit:
    """Return the call's toolkit, which has seen the history and this run's results.

    A turn's tools run in the context of its filter. Without one, there is only the run's input.
    """
    toolkit = await toolkits.aget(context)
    agent, items, toolkit.max_context_chars = _FOLDED.get((None, [], None))
    if agent is None or agent is not getattr(context, "agent", agent):
        items = getattr(context, "turn_input", [])
    toolkit.see(messages.entries_in(items), _shortened_in_run(context))
    return toolkit


def _shortened_in_run(context: ToolContext[Any]) -> list[str]:
    """Return the list of this run's excerpts' URIs. Its calls share nothing but their `usage`."""
    run = id(context.usage)
    if run not in _shortened_in_runs:
        _shortened_in_runs[run] = []
        weakref.finalize(context.usage, _shortened_in_runs.pop, run)
    return _shortened_in_runs[run]


@dataclasses.dataclass
class _ReadingInvoker:
    """Runs one of the three reading tools, in the toolkit that the call's context names."""

    toolkits: Toolkits
    number: int

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        toolkit = await _toolkit_for(self.toolkits, context)
        tool, given = toolkit.atools[self.number], _parsed(arguments)
        reply = await tool(*map(given.get, inspect.signature(tool).parameters))
        if "image" in reply:
            return ToolOutputImage(image_url=reply["image"])
        if "document" in reply:
            return ToolOutputFileContent(file_data=reply["document"], filename="file.pdf")
        return reply_as_text(reply)


def _is_reading_tool(tool: Tool) -> bool:
    """Return True if an earlier `with_artifact_tools` added this tool."""
    return isinstance(getattr(tool, "on_invoke_tool", None), _ReadingInvoker)


def _wrapped(tool: FunctionTool, toolkits: Toolkits) -> FunctionTool:
    """Return a copy of the tool that resolves URIs in its arguments, and shortens its results.

    No guardrail or approval is ever shown a URI or an excerpt in the place of what it judges.
    """
    is_approved_by_rule = callable(getattr(tool, "needs_approval", None))
    if toolkits.uri_parameters.listed.get(tool.name) and (
        is_approved_by_rule or tool.tool_input_guardrails
    ):
        raise ValueError(
            f"resolve lists {tool.name}, whose input guardrail or needs_approval function would "
            "judge the URI and not the text. Leave it out, or make the parameter an ArtifactFile."
        )
    schema = toolkits.uri_parameters.describe(tool.name, tool.params_json_schema)
    takes_uris = schema is not tool.params_json_schema
    if is_approved_by_rule and not takes_uris:
        return _refusing_uris(tool, toolkits)
    extract = getattr(tool, "custom_data_extractor", None)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        toolkit = await _toolkit_for(toolkits, context)
        given = _parsed(arguments)
        try:
            call = await toolkit.aprepare_call(tool.name, given, schema=schema)
        except (ArtifactStoreError, ValueError) as error:
            return json.dumps({"error": str(error)})
        if call.arguments is not given:
            arguments = json.dumps(call.arguments)
        async with call:
            with call.validating():
                result = await tool.on_invoke_tool(context, arguments)
        if call.contents and _is_error(result, context):
            result = call.redact(result)
        if (
            _is_for_code(tool, context)
            or _may_end_the_run(context)
            or isinstance(toolkit.scope, KeepInlineScope)
        ):
            return result
        plain = [*map(_as_part, result)] if isinstance(result, list | tuple) else result
        plain = [_as_part(result)] if isinstance(result, ToolOutputText) else plain
        short = await toolkit.ashorten(plain, tool_name=tool.name)
        _shortened_in_run(context).extend(toolkit.shortened)
        if extract:
            vars(context)[_WHOLE] = result
        return result if short is plain else short

    def extract_from_whole(given: Any) -> Any:
        whole = vars(given.tool_context).pop(_WHOLE, given.output)
        return extract and extract(dataclasses.replace(given, output=whole))

    wrapped = copy.copy(tool)
    if extract:
        wrapped.custom_data_extractor = extract_from_whole
    if takes_uris:  # strict mode allows no description beside a $ref
        is_strict = tool.strict_json_schema
        wrapped.params_json_schema = ensure_strict_json_schema(schema) if is_strict else schema
    if is_approved_by_rule:  # as the SDK does whenever validation converts an argument
        wrapped.needs_approval = True
    wrapped.on_invoke_tool = invoke
    return wrapped


def _refusing_uris(tool: FunctionTool, toolkits: Toolkits) -> FunctionTool:
    """Return a copy of the tool with a guardrail that refuses URIs and folded lines.

    Its invoker stays. Only with its own does the SDK check that `needs_approval` judged the
    arguments that the tool gets.
    """

    async def refuse_uris(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        toolkit = await toolkits.aget(data.context)
        try:
            await toolkit.aprepare_call(tool.name, _parsed(data.context.tool_arguments))
        except ValueError as error:
            return ToolGuardrailFunctionOutput.reject_content(json.dumps({"error": str(error)}))
        return ToolGuardrailFunctionOutput.allow()

    guarded = copy.copy(tool)
    theirs = tool.tool_input_guardrails or ()
    guarded.tool_input_guardrails = [ToolInputGuardrail(refuse_uris), *theirs]
    return guarded


def _is_error(result: Any, context: ToolContext[Any]) -> bool:
    """Return True if the result has the SDK's words for a failure, which is all that marks one."""
    failure = default_tool_error_function(context, Exception())
    return isinstance(result, str) and (
        result.startswith(failure) or f"Invalid JSON input for tool {context.tool_name}" in result
    )


def _is_for_code(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    """Return True if a program, a schema or a guardrail reads the result, and so needs it whole.

    Older versions of the SDK lack some of these attributes, and then have no such reader.
    """
    caller = getattr(getattr(context, "tool_call", None), "caller", None)
    only_programs = [*(getattr(tool, "allowed_callers", None) or ())] == ["programmatic"]
    checks = getattr(tool, "output_json_schema", None) or tool.tool_output_guardrails
    return bool(messages.is_code(caller) or only_programs or checks)


@functools.cache
def _warn_of_no_agent() -> None:
    log.warning(
        "This version of the Agents SDK does not tell a tool whether its result ends the run. "
        "Give per_tool={name: None} for each tool that does, or its result may be an excerpt."
    )


def _may_end_the_run(context: ToolContext[Any]) -> bool:
    """Return True if the result may be the run's final output, which must stay whole."""
    if not hasattr(context, "agent"):
        _warn_of_no_agent()
        return False
    behaviour = getattr(context.agent, "tool_use_behavior", "run_llm_again")
    if isinstance(behaviour, dict):
        return context.tool_name in behaviour["stop_at_tool_names"]
    return bool(behaviour != "run_llm_again")


def _as_part(item: Any) -> Any:
    return item.model_dump() if isinstance(item, ToolOutputText) else item


def _parsed(arguments: str) -> dict[str, Any]:
    """Return a call's arguments, or none if they are not a JSON object."""
    try:
        given = json.loads(arguments)
    except ValueError:
        return {}
    return given if isinstance(given, dict) else {}
