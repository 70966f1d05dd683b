"""The options that any URL may have. They are the store's, and its backend never sees them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import ConfigurationError


def compression(value: object) -> str:
    if (name := str(value).lower()) not in ("zstd", "none"):
        raise ConfigurationError(f'The option "compression" is zstd or none, not "{value}".')
    return name


STORE_OPTIONS: dict[str, Callable[[Any], Any]] = {"compression": compression}
"""Each one's name, and the function that checks and reads its value."""
