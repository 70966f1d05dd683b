"""What Claude requires of a request whose earlier messages may change.

Newer models bind each thinking block to all that came before it, and refuse a request in which
that has changed, unless the request asks them to drop such blocks.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

__all__ = ["BINDING_BETA", "with_drop_block"]  # what integrations may use

BINDING_BETA = "thinking-binding-controls-2026-08-01"
"""The beta without which a request may not have `block_binding`."""

_MODEL = re.compile(r"claude-([a-z]+)-(\d+)(?:-(\d{1,2})\b)?")
_FIRST_TO_BIND = {
    "fable": (5, 1),
    "mythos": (5, 2),
    "opus": (5, 5),
    "sonnet": (5, 5),
    "haiku": (5, 5),
}


def with_drop_block(model: str, thinking: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Return the `thinking` option with `drop_block` added, or None if it must stay as it is.

    It stays if the model does not bind its thinking, if that is not adaptive, or if the caller
    has chosen a binding. A model that binds thinks adaptively when there is no option.
    """
    found = _MODEL.search(model)
    if not found or found[1] not in _FIRST_TO_BIND:
        return None
    if (int(found[2]), int(found[3] or 0)) < _FIRST_TO_BIND[found[1]]:
        return None
    given = {"type": "adaptive", **(thinking or {})}
    if given["type"] != "adaptive" or "block_binding" in given:
        return None
    return {**given, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
