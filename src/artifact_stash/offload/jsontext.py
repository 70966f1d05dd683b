"""JSON text that is written again the way that it was found."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_FIRST_SEPARATOR = re.compile(rf'[^",:]*(?:{_STRING}[^",:]*)?[,:]( ?)')
_INDENT = re.compile(r"[\[{]\r?\n([ \t]*)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SPELLED_NUMBER = re.compile(r'"\\u0000(-?[0-9][0-9.eE+-]*)"')


class Style(NamedTuple):
    """How JSON is laid out. The defaults are those of `json.dumps`."""

    indent: str | None = None
    spaced: bool = True
    escaped: bool = True
    """Whether all that is not ASCII is written as an escape."""

    def write(self, value: Any, default: Callable[[Any], Any] | None = None) -> str:
        comma = ", " if self.spaced and self.indent is None else ","
        text = json.dumps(
            value,
            indent=self.indent,
            separators=(comma, ": " if self.spaced else ":"),
            ensure_ascii=self.escaped,
            default=default,
        )
        # As JavaScript does, and since UTF-8 has no place for half a pair.
        return text if text.isascii() else _SURROGATE.sub(lambda s: f"\\u{ord(s[0]):x}", text)


def style_of(text: str) -> Style:
    """The likeliest one, judged from the start of the text."""
    indent, separator = _INDENT.match(text), _FIRST_SEPARATOR.match(text)
    spaced = bool(indent or not separator or separator[1])
    return Style(indent[1] if indent else None, spaced, spaced and text.isascii())


def open_exactly(text: str) -> tuple[Any, Style, str] | None:
    """The arguments from which `close` gives the very same text, if there are any."""
    body = text.rstrip("\r\n")
    if body[:1] + body[-1:] not in ("[]", "{}"):
        return None
    try:
        value = json.loads(body, parse_float=_as_spelled)
        for style in _candidates(body):
            if close(value, style, "") == body:
                return value, style, text[len(body) :]
    except (ValueError, RecursionError):
        pass
    return None


def close(value: Any, style: Style, ending: str) -> str:
    return _SPELLED_NUMBER.sub(r"\1", style.write(value)) + ending


def _candidates(text: str) -> Iterator[Style]:
    yield (style := style_of(text))
    if text.isascii():
        yield style._replace(escaped=not style.escaped)


def _as_spelled(number: str) -> float | str:
    """JavaScript writes 1e-7 where Python writes 1e-07. Such a number is kept as its text."""
    return value if repr(value := float(number)) == number else f"\0{number}"
