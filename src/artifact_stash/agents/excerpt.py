"""The short text that a model gets in the place of a long result."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .. import ids, media
from ..reading import query

LONGEST = 2000

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\0-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_GRAVE = re.compile(r"FATAL|[Ff]atal( error)?:|CRITICAL|PANIC|panic:|Segmentation fault")
_TROUBLE = re.compile(r"error:|Error:|ERROR\b|FAIL|[Ww]arning:")
_VARIABLE = re.compile(r"\w*\d\w*")
_MOST_TROUBLE = 5000
_HEAD = re.compile(
    rf"\[Shortened: this result is [^\n]*, ([\d,]+) characters, stored as (artifact://{ids.GENERATED.pattern})\n"
)
_PLACE = re.compile(r'File "[^"\n]{1,100}", line \d+')
_MOST_SCANNED = 50_000_000


class Excerpt:
    """Of one text, whose `media_type` is as far as that can be told."""

    def __init__(self, text: str, longest: int) -> None:
        self._text, self._longest = text, min(longest, LONGEST)
        self._data = None
        with suppress(ValueError):  # then a query would be refused too
            self._data = query.parse(text)
        form, value = self._data[:2] if self._data else (None, None)
        self._json = value if form == "json" and isinstance(value, dict | list) else None
        self._is_table = form == "table"
        self.media_type = media.TEXT if self._json is None else media.JSON

    def stored_as(self, uri: str) -> str:
        text, tools = self._text, "search_artifact or read_artifact"
        what, shown = f"text of {_lines(text):,} lines", "Its start and end follow"
        if self._json is not None:
            what, shown = "JSON", "Its outline follows"
        elif self._data and self._is_table:
            what = f"a table of a header and {len(self._data.value):,} lines"
            shown = "Its start and end follow. In a query, a column of numbers is numeric"
        if self._json is not None or (self._data and self._data.form != "json"):
            tools = f"query_artifact, {tools}"
        head = (
            f"[Shortened: this result is {what}, {len(text):,} characters, stored as {uri}\n"
            f"{shown}. For the rest, use {tools}. "
            "To give it all to another tool, pass that URI as the argument.]\n"
        )
        room = self._longest - len(head)
        body = self._ends(room) if self._json is None else _clean(_outline(self._json, room))
        return head + body[:room]

    def lost(self) -> str:
        head = (
            f"[Shortened: this result had {len(self._text):,} characters, and could not be stored. "
            "Its start and end follow. The rest is lost: to see it, ask the tool for less.]\n"
        )
        return head + self._ends(self._longest - len(head))

    def _ends(self, room: int) -> str:
        """Mostly the end, where a log says how it went, and any trouble in between."""
        text, room = self._text, room - 60
        if self._is_table:  # a few rows show what the rest are like
            room = min(room, 2 * len("\n".join(text[:room].splitlines()[:5])) + 60)
        start = _head(text, room * 2 // 3 if self._is_table else room // 4)
        trouble_room = 0 if self._is_table or room < 900 else room // 4
        end = _tail(text, room - len(start) - trouble_room)
        if not (trouble := _trouble(text, len(start), len(text) - len(end), trouble_room)):
            end = _tail(text, room - len(start))
        first = start.count("\n") + 1
        last = text.count("\n", 0, len(text) - len(end) - 1) + 1
        gap = f"lines {first} to {last}"
        if last - first < 2:
            gap = f"characters {len(start)} to {len(text) - len(end)}"
        return _clean(f"{start.rstrip()}\n[... {gap} are left out{trouble}]\n{end}")


def stands_for(text: str) -> tuple[int, str] | None:
    """If the text is an excerpt: the length of the whole, and its URI."""
    head = _HEAD.match(text) if len(text) <= LONGEST else None
    return (int(head[1].replace(",", "")), head[2]) if head else None


def of_bytes(size: int, uri: str | None) -> str:
    fate = f"is stored as {uri}" if uri else "could not be stored, so it is lost"
    return (
        f"[This result is {size:,} bytes of binary data, which cannot be read as text. It {fate}]"
    )


def _lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def _clean(text: str) -> str:
    return _CONTROL.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def _head(text: str, room: int) -> str:
    cut = text.rfind("\n", 0, room) + 1
    return text[: cut if cut > room // 3 else room]


def _tail(text: str, room: int) -> str:
    start = max(0, len(text) - max(room, 0))
    cut = text.find("\n", start) + 1
    return text[cut if 0 < cut < start + room // 3 else start :]


def _trouble(text: str, start: int, end: int, room: int) -> str:
    """How many lines in between speak of errors or warnings, and the gravest and rarest of them."""
    if not room:
        return ""
    lines = dict(_lines_with(_TROUBLE, text, start, end)) | dict(
        _lines_with(_GRAVE, text, start, end)
    )
    kinds: dict[str, list[int]] = {}
    for begins, line in sorted(lines.items()):
        kinds.setdefault(_VARIABLE.sub("0", line), []).append(begins)

    def rank(places: list[int]) -> tuple[bool, bool, int]:
        line = lines[places[0]]
        return not _GRAVE.search(line), "arning" in line, len(places)

    shown = ""
    for begins, *others in sorted(kinds.values(), key=rank):
        line = ", at ".join(
            [lines[begins], *_PLACE.findall(text, max(0, begins - 400), begins)[-1:]]
        )
        line += f" (and {len(others):,} like it)" if others else ""
        if len(shown) + len(line) + 80 > room:
            break
        shown += f"\n{text.count(chr(10), 0, begins) + 1}: {line}"
    count = f"{len(lines):,}{' or more' if len(lines) >= _MOST_TROUBLE else ''}"
    return shown and f". {count} of them speak of errors or warnings, such as:{shown}"


def _lines_with(
    words: re.Pattern[str], text: str, start: int, end: int
) -> Iterator[tuple[int, str]]:
    """Each one's place and start, but for those of a diff or of quoted code."""
    position, end = start, min(end, _MOST_SCANNED)
    for _ in range(_MOST_TROUBLE):
        if not (word := words.search(text, position, end)):
            return
        begins = text.rfind("\n", 0, word.start()) + 1
        position = text.find("\n", word.end()) % (len(text) + 1)
        if not text.startswith(("+", "-", "    "), begins) or text.startswith("--- FAIL", begins):
            first = max(begins, word.start() - 80)
            yield begins, text[first : min(position, first + 150)]


def _outline(value: Any, room: int) -> str:
    """JSON in about `room` characters, with a word on each part that is left out."""
    if isinstance(value, str) and len(value) > room:
        keep = max(room - 40, 8) * 9 // 10
        start, end = _dump(value[: keep // 4]), _dump(value[keep // 4 - keep :])
        return f"{start[:-1]} ...({len(value):,} characters in all)... {end[1:]}"
    if not isinstance(value, dict | list) or _weight(value, room) <= room:
        return _dump(value)
    if isinstance(value, list):
        if room < 60:
            return f"[...{len(value):,} items]"
        shown = [_outline(value[0], room - 30 if len(value) > 1 else room - 2)]
        for item in value[1:3]:
            if sum(map(len, shown)) + _weight(item, room) + 40 > room:
                break
            shown.append(_dump(item))
        rest = [f"...{len(value):,} items in all"] * (len(value) > len(shown))
        return f"[{', '.join(shown + rest)}]"
    if room < 60:
        return f"{{...{len(value):,} keys}}"
    keys = [*islice(value, max(1, room // 35) if len(value) <= 60 else 3)]
    left, parts = room - 30 - sum(len(key[:60]) + 6 for key in keys), {}
    for count, key in enumerate(sorted(keys, key=lambda key: _weight(value[key], room))):
        parts[key] = _outline(value[key], left // (len(keys) - count))
        left -= len(parts[key])
    shown = [f"{_dump(key[:60])}: {parts[key]}" for key in keys]
    rest = [f"...{len(value):,} keys in all"] * (len(value) > len(keys))
    return f"{{{', '.join(shown + rest)}}}"


def _weight(value: Any, limit: int) -> int:
    """Its length as JSON, or any number past `limit` if it is longer."""
    total = 0
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(value):
        if (total := total + len(piece)) > limit:
            break
    return total


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
