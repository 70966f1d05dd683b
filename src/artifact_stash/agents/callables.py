"""A user's tool, which may be a function or any object that can be called."""

from collections.abc import Callable
from typing import Any

Tool = Callable[..., Any]


def name_of(tool: Tool) -> str:
    return getattr(tool, "__name__", type(tool).__name__)


def is_kind(tool: Tool, test: Callable[[Any], bool]) -> bool:
    """One of `inspect`'s tests, for a function or an object that can be called."""
    return test(tool) or test(type(tool).__call__)
