"""Arguments as people type them."""

from __future__ import annotations

import json
import re
from datetime import timedelta
from typing import Any

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def duration(text: str) -> timedelta:
    found = re.fullmatch(r"\s*([0-9]{1,7}(?:\.[0-9]+)?)\s*([A-Za-z]+)\s*", text)
    # "6M" may mean months, and would delete all but the last six minutes.
    if found and found[2] != "M":
        unit = found[2].lower()
        for letter, name in _UNITS.items():
            if unit in (letter, name, name[:-1]):
                return timedelta(**{name: float(found[1])})
    raise ValueError(f"{text!r} is not a number and a unit (s, m, h, d or w), such as 30d.")


def pasted_ref(text: str) -> Any:
    """An id or URI, or a ref or marker pasted as JSON."""
    text = text.strip()
    return json.loads(text) if text.startswith(("{", '"')) else text


def tool_limit(text: str) -> tuple[str, int | None]:
    name, _, limit = (part.strip() for part in text.rpartition("="))
    if not (name and (limit.isdecimal() or limit.lower() == "none")):
        raise ValueError("Give a tool's name and its limit, such as read=20000 or read=none.")
    return name, int(limit) if limit.isdecimal() else None
