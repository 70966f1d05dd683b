"""An artifact as the data that a query reads: JSON, JSON Lines or a table."""

from __future__ import annotations

import csv
import json
from typing import Any, Literal, NamedTuple

from . import table
from .decoding import BYTE_ORDER_MARK

LARGEST = 32_000_000
_MOST_VALUES = 2_000_000
TOO_LARGE = (
    f"A query takes at most {LARGEST:,} bytes and {_MOST_VALUES:,} values, and this has more. "
    "Use search_artifact."
)


class Data(NamedTuple):
    form: Literal["json", "lines", "table", "document"]
    """A document is prose with a table further down, which is its value."""
    value: Any
    notes: dict[str | None, str]
    """As a table has them."""


def parse(text: str) -> Data:
    """JSON as it is; JSON Lines as a list; a table as objects of text. Else `ValueError`."""
    size = len(text) if text.isascii() else len(text[: LARGEST + 1].encode(errors="replace"))
    if size > LARGEST:
        raise ValueError(TOO_LARGE)
    text = text.removeprefix(BYTE_ORDER_MARK).strip("\r\n ")
    if text.startswith("```") and text.endswith("```"):  # as a model would give it
        text = text[:-3].partition("\n")[2].strip("\r\n ")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    try:
        try:
            return _json(text)
        except json.JSONDecodeError:
            if not (layout := table.layout_of(text)):
                raise
        _check_values(text, layout.delimiter, "\n")
        return Data("document" if layout.follows_prose else "table", *table.read(text, layout))
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise ValueError(
            f"This artifact is not JSON, JSON Lines or a table ({error}). Use search_artifact."
        ) from None


def _check_values(text: str, *separators: str) -> None:
    if sum(map(text.count, separators)) > _MOST_VALUES:
        raise ValueError(TOO_LARGE)


def _json(text: str) -> Data:
    if text.startswith(("[", "{", '"')):
        _check_values(text, *",[{")
    try:
        return Data("json", json.loads(text), {})
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or "\n" not in text:
            raise
    json.loads(text[: text.index("\n")])  # most logs end here, before they are split
    _check_values(text, "\n")
    *lines, last = filter(str.strip, text.split("\n"))
    values = [*map(json.loads, lines)]
    try:
        return Data("lines", [*values, json.loads(last)], {})
    except json.JSONDecodeError:
        return Data("lines", values, {None: "The last line is not whole JSON, and is left out."})
