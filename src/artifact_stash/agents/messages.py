"""The adapter for messages as providers take them: OpenAI's two forms, and Anthropic's."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from .history import Edits, Entry, ModelReply, Prompt, ToolCall, ToolResult
from .parts import fields_of

__all__ = ["entries_in", "is_code"]  # what integrations may use

_Place = tuple[int | str, ...]
"""The indexes and keys that lead from the list of messages to an entry's content."""


def entries_in(messages: Sequence[Any]) -> Iterator[Entry]:
    """Yield the entries of messages that are dicts, or an SDK's own objects."""
    calls: dict[Any, dict[str, Any]] = {}
    for number, message in enumerate(map(fields_of, messages)):
        content, kind = message.get("content"), str(message.get("type"))
        blocks = [*map(fields_of, content)] if isinstance(content, list) else []
        if message.get("role") == "assistant" or kind.endswith("_call") or kind == "reasoning":
            for call in [message, *blocks, *map(fields_of, message.get("tool_calls") or ())]:
                calls[call.get("call_id") or call.get("id")] = call
            yield ModelReply(number, content)
            yield from _calls_in(number, message, blocks)
        elif message.get("role") == "tool":
            call = calls.get(message.get("tool_call_id"), {})
            yield from _result((number, "content"), message, call)
        elif kind == "function_call_output":
            call = calls.get(message.get("call_id"), {})
            yield from _result((number, "output"), message, call)
        else:
            for position, block in enumerate(blocks):
                if block.get("type") == "tool_result":
                    call = calls.get(block.get("tool_use_id"), {})
                    yield from _result((number, "content", position, "content"), block, call)
            said = [block for block in blocks if block.get("type") != "tool_result"]
            # Words beside a result are the application's, and do not end the user's turn.
            is_from_user = message.get("role") == "user" and len(said) == len(blocks)
            yield Prompt(
                (number, "content"), said if len(said) < len(blocks) else content, is_from_user
            )


def edited(messages: Sequence[Any], edits: Edits) -> list[Any]:
    """Return the messages to send. One that does not change is the same object."""
    sent = list(messages)
    for place, content in edits.contents.items():
        assert isinstance(place, tuple)
        sent[place[0]] = _with_at(sent[place[0]], place[1:], content)
    sent = [
        _without_thinking(message) if number in edits.stale_thinking else message
        for number, message in enumerate(sent)
    ]
    return [message for message in sent if message is not None]


def is_code(caller: Any) -> bool:
    """Return True if the `caller` of a tool call is a program, which needs the result whole."""
    return fields_of(caller).get("type") not in (None, "direct")


def _calls_in(
    number: int, message: dict[str, Any], blocks: list[dict[str, Any]]
) -> Iterator[ToolCall]:
    """Yield the calls of the application's tools that the model itself made in a message."""
    if message.get("type") == "function_call" and not is_code(message.get("caller")):
        yield ToolCall((number, "arguments"), message.get("arguments"))
    for position, block in enumerate(blocks):
        if block.get("type") == "tool_use" and not is_code(block.get("caller")):
            yield ToolCall((number, "content", position, "input"), block.get("input"))
    for position, call in enumerate(message.get("tool_calls") or ()):
        arguments = fields_of(fields_of(call).get("function")).get("arguments")
        yield ToolCall((number, "tool_calls", position, "function", "arguments"), arguments)


def _result(place: _Place, holder: dict[str, Any], call: dict[str, Any]) -> Iterator[ToolResult]:
    if not (is_code(call.get("caller")) or is_code(holder.get("caller"))):
        name = holder.get("name") or call.get("name") or fields_of(call.get("function")).get("name")
        yield ToolResult(place, name, holder.get(str(place[-1])), as_blocks=True)


def _without_thinking(message: Any) -> Any:
    """Return the message without Claude's thinking, or None if it holds nothing else.

    OpenAI's reasoning stays, since it is not bound, and its calls are refused without it.
    """
    fields = fields_of(message)
    if fields.get("type") == "reasoning":  # the Agents SDK's item for any model's thinking
        origin = fields_of(fields.get("provider_data"))
        is_claudes = origin.get("thinking_blocks") or "claude" in str(origin.get("model")).lower()
        return None if is_claudes else message
    if fields.get("thinking_blocks"):  # LiteLLM's
        message = _with(message, "thinking_blocks", [])
    if not isinstance(blocks := fields.get("content"), list):
        return message
    kept = [b for b in blocks if fields_of(b).get("type") not in ("thinking", "redacted_thinking")]
    if len(kept) == len(blocks):
        return message
    return _with(message, "content", kept) if kept or fields.get("tool_calls") else None


def _with_at(item: Any, place: _Place, value: Any) -> Any:
    """Return a copy in which the value at the place differs. The rest is shared."""
    if not place:
        return value
    step = place[0]
    if isinstance(step, int):
        return [*item[:step], _with_at(item[step], place[1:], value), *item[step + 1 :]]
    return _with(item, step, _with_at(fields_of(item)[step], place[1:], value))


def _with(item: Any, key: str, value: Any) -> Any:
    """Return a copy of a dict or an object, in which one field differs."""
    changed = copy.copy(item)
    fields_of(changed)[key] = value
    return changed
