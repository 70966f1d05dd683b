"""The tool results in a request: OpenAI's two forms, and Anthropic's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """Where one result stands: under `key`, in a message or in one of its blocks."""

    message: int
    block: int | None
    key: str
    tool_name: str | None
    content: Any


def turns_in(messages: Sequence[Any]) -> list[list[Slot]]:
    """The results that were new in each request so far. The last are those not yet seen."""
    turns: list[list[Slot]] = [[]]
    names: dict[Any, str] = {}
    for number, message in enumerate(map(_fields, messages)):
        content, kind = message.get("content"), message.get("type")
        blocks = [*map(_fields, content)] if isinstance(content, list) else []
        if message.get("role") == "assistant" or str(kind).endswith("_call"):
            for call in [message, *blocks, *map(_fields, message.get("tool_calls") or ())]:
                if name := call.get("name") or _fields(call.get("function")).get("name"):
                    names[call.get("call_id") or call.get("id")] = name
            turns += [[]] if turns[-1] else []
        elif not isinstance(messages[number], dict):
            continue
        elif message.get("role") == "tool":
            name = message.get("name") or names.get(message.get("tool_call_id"))
            turns[-1].append(Slot(number, None, "content", name, content))
        elif kind == "function_call_output":
            if _fields(message.get("caller")).get("type") != "program":  # that is for code
                name = names.get(message.get("call_id"))
                turns[-1].append(Slot(number, None, "output", name, message.get("output")))
        else:
            turns[-1] += [
                Slot(
                    number, n, "content", names.get(block.get("tool_use_id")), block.get("content")
                )
                for n, block in enumerate(blocks)
                if block.get("type") == "tool_result"
            ]
    return turns


def with_contents(messages: Sequence[Any], changes: Sequence[tuple[Slot, Any]]) -> list[Any]:
    """A message that does not change is the same object, and none that was given is changed."""
    changed = list(messages)
    for slot, content in changes:
        message = changed[slot.message]
        if slot.block is not None:
            blocks = [*message["content"]]
            blocks[slot.block] = {**_fields(blocks[slot.block]), slot.key: content}
            content = blocks
        changed[slot.message] = {**message, slot.key: content}
    return changed


def _fields(item: Any) -> dict[str, Any]:
    """Loops often append the SDK's own object for the model's message."""
    return item if isinstance(item, dict) else getattr(item, "__dict__", {})
