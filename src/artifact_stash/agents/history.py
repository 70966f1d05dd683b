"""A conversation as the toolkit sees it, whatever the framework.

An adapter describes its framework's messages as a list of entries, in order. It gives each entry a
`place` of its own choosing, by which `Edits` then says what to change in the request.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

# What integrations may use.
__all__ = ["Edits", "Entry", "ModelReply", "Prompt", "ToolCall", "ToolResult"]


@dataclass(frozen=True)
class ToolResult:
    """What a tool returned to the model. Leave out a result that code asked for."""

    place: Hashable
    tool_name: str | None
    content: Any
    as_blocks: bool = False
    """True if a list in `content` is known to be content blocks, and not the tool's own data."""


@dataclass(frozen=True)
class ModelReply:
    """A message of the model, or a part of one. All that stands before it was one request."""

    place: Hashable
    content: Any = None


@dataclass(frozen=True)
class ToolCall:
    """A call that the model made. It follows the `ModelReply` that holds it."""

    place: Hashable
    content: Any
    """The arguments, as a dict or as JSON text. An edit has the same form."""


@dataclass(frozen=True)
class Prompt:
    """What the user or the application said, such as a question or a summary."""

    place: Hashable
    content: Any
    is_from_user: bool = False
    """True if it may be folded once the user has spoken again. A system prompt may not."""


Entry = ToolResult | ModelReply | ToolCall | Prompt


@dataclass
class Edits:
    """What to change in one request. The history itself stays as it is."""

    contents: dict[Hashable, Any] = field(default_factory=dict)
    """The content to send, by the place of each entry that changes."""
    stale_thinking: set[Hashable] = field(default_factory=set)
    """The places of the replies to send without Claude's thinking, since their prefix changed."""
    stored: list[str] = field(default_factory=list)
    """The URIs of the history's stored results. Keep them, to find those that a summary drops."""
