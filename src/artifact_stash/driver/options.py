"""The options that any URL may have. They are the store's, and its backend never sees them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..errors import ConfigurationError


def compression(value: object) -> str:
    if (name := str(value).lower()) not in ("zstd", "none"):
        raise ConfigurationError(f'The option "compression" is zstd or none, not "{value}".')
    return name


def cache_bytes(value: object) -> int:
    if not re.fullmatch("[0-9]{1,15}", digits := str(value).strip().replace("_", "")):
        raise ConfigurationError(
            f'The option "cache_bytes" is a whole number, such as 256000000, not "{value}".'
        )
    return int(digits)


STORE_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "compression": compression,
    "cache_bytes": cache_bytes,
}
"""Each one's name, and the function that checks and reads its value."""
