"""Searching a text of any size, in bounded memory and time."""

from __future__ import annotations

import json
import math
import re
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, takewhile
from operator import methodcaller
from typing import NamedTuple

import regex

from .text import Text

Pattern = Callable[[str, int, float], Iterator[tuple[int, int]]]
"""Gives the matches' spans from a position on, or raises `TimeoutError` after some seconds."""

LONGEST_NEEDLE = 1000
_MARGIN = 8000
"""Kept on each side of where a match may start. A longer match can be cut short."""

_SECONDS = 1.0
_SECONDS_PER_CHAR = 5e-7
_SECONDS_PER_MATCH = 2e-5
_MOST_REPEATS = 20_000
_TOO_SLOW = (
    "The pattern takes too long on this text. Simplify it: avoid a repeat within a repeat, "
    "and a leading .*"
)
_NOISE = re.compile(r"(?:\x1b|\\u001b)\[[0-9;?]{0,40}[A-Za-z]|\r(?=\n)")
_ABOUT_NOISE = re.compile(r"[\x1b\r]|\\(?:x1b|u001b|033|r|x0d)", re.IGNORECASE)
_span = methodcaller("span")
_SEPARATOR = r'(?P<separator>(?<="): ?(?![ *+?{])|, ?(?="))'
_TEXT_TOKEN = re.compile(rf'{_SEPARATOR}|(?P<escapable>[^ -~]|["/\\])|.', re.DOTALL)
_PATTERN_TOKEN = re.compile(
    rf"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|{_SEPARATOR}|(?P<escapable>[^\0-~])|.", re.DOTALL
)


class SlowPatternError(ValueError):
    """A pattern has used up its time on one text."""


class Match(NamedTuple):
    offset: int
    line: int
    window: str
    start: int
    end: int
    """With `start`, its place in `window`."""

    def around(self, before: int, after: int) -> str:
        return self.window[max(0, self.start - before) : self.end + after]

    def span_around(self, reach: int) -> tuple[int, int]:
        """In `window`: its own line, and the whole lines that lie within so many characters."""
        end = min(self.end, self.start + 200)
        head = self.window[max(0, self.start - max(reach, 80)) : self.start]
        tail = self.window[end : end + max(reach, 160)]
        if (first := head.find("\n", max(0, len(head) - reach - 1))) < 0:
            first = head.rfind("\n")
        if (last := tail.rfind("\n", 0, reach)) < 0:
            last = tail.find("\n")
        before = len(head) if self.offset <= reach else len(head) - first - 1
        return self.start - before, end + (len(tail) if last < 0 else last)

    def lines_around(self, reach: int) -> str:
        return plain(self.window[slice(*self.span_around(reach))]).removesuffix("\r")

    def in_its_line(self) -> dict[str, str | int]:
        """For a page, which marks the match and can lead to it."""
        first, last = self.span_around(0)
        end = min(self.end, self.start + 200)
        parts = (
            self.window[first : self.start],
            self.window[self.start : end],
            self.window[end:last],
        )
        before, match, after = map(plain, parts)
        place = {"line": self.line, "offset": self.offset, "length": end - self.start}
        return {**place, "before": before, "match": match, "after": after}

    def whole_line(self) -> str:
        """As much of it as lies within the margin."""
        first, last = max(0, self.start - _MARGIN), self.start + _MARGIN
        first = self.window.rfind("\n", first, self.start) + 1 or first
        return plain(self.window[first:last]).partition("\n")[0]

    def alone(self) -> Match:
        """One that does not keep a large window alive."""
        cut = max(0, self.start - _MARGIN)
        near = self.window[cut : self.start + _MARGIN]
        return Match(self.offset, self.line, near, self.start - cut, self.end - cut)


class Found(NamedTuple):
    """`entries` has a line's first match, and any too far along it to be shown with that."""

    entries: list[Match]
    matches: int
    lines: int


def plain(text: str) -> str:
    """Without colour codes, and with CRLF as a line feed."""
    return _NOISE.sub("", text)


def as_meant(text: str, is_regex: bool, ignore_case: bool, across: bool = False) -> Pattern:
    """The text or pattern, also as JSON spells it: with escapes, and with or without spaces.

    It looks past colour codes and the CR of a CRLF, unless it names those. A search `across`
    artifacts keeps within lines.
    """
    if is_regex:
        _check(text)

    def loosened(token: re.Match[str]) -> str:
        if token.lastgroup == "separator":
            return rf"{token[0].strip()}\s*"
        if token.lastgroup != "escapable":
            return token[0] if is_regex else re.escape(token[0])
        cases = {token[0], *([token[0].lower(), token[0].upper()] if ignore_case else [])}
        escapes = (r"\/" if case == "/" else json.dumps(case)[1:-1] for case in sorted(cases))
        spellings = [re.escape(token[0]), f"(?i:{'|'.join(map(re.escape, escapes))})"]
        return f"(?:{'|'.join(spellings)})"

    tokens = _PATTERN_TOKEN if is_regex else _TEXT_TOKEN
    pattern = _compile(tokens.sub(loosened, text), is_regex, ignore_case)
    if across:
        pattern = partial(_within_lines, pattern)
    if _ABOUT_NOISE.search(text if is_regex else text.replace("\\r", "")):
        return pattern
    return partial(_past_noise, pattern)


def _within_lines(
    pattern: Pattern, text: str, start: int, seconds: float
) -> Iterator[tuple[int, int]]:
    """As grep has it, where `\\s` and `[^a]` never take a line's end."""
    while True:
        for begin, end in pattern(text, start, seconds):
            if (stop := text.find("\n", begin, end)) >= 0:
                break
            yield begin, end
        else:
            return
        first = text.rfind("\n", 0, begin) + 1
        yield from (
            (first + b, first + e) for b, e in pattern(text[first:stop], begin - first, seconds)
        )
        start = stop + 1


def _past_noise(
    pattern: Pattern, text: str, start: int, seconds: float
) -> Iterator[tuple[int, int]]:
    if not ("\x1b" in text or "\r" in text or "\\u001b" in text):
        return pattern(text, start, seconds)

    def mapped() -> Iterator[tuple[int, int]]:
        early = takewhile(lambda span: span[0] < start, map(_span, _NOISE.finditer(text)))
        skipped = sum(min(end, start) - begin for begin, end in early)
        removed: list[int] = []
        for begin, end in pattern(plain(text), start - skipped, seconds):
            if not removed:
                spans = [*map(_span, _NOISE.finditer(text))]
                removed = [0, *accumulate(last - first for first, last in spans)]
                # Where each piece of noise would stand in the plain text.
                places = [span[0] - gone for span, gone in zip(spans, removed, strict=False)]
            first = begin + removed[bisect_right(places, begin)]
            yield first, max(first, end + removed[bisect_left(places, end)])

    return mapped()


def _check(pattern: str) -> None:
    try:
        re.compile(pattern)  # which lacks the recursion that could exhaust memory
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(
            f"The pattern is not valid: {error}. For plain text, omit regex."
        ) from None
    # The library writes repeats out, before any time limit applies.
    of_groups = math.prod(int(count) or 1 for count in re.findall(r"\)\{(\d+)", pattern))
    of_others = max([1, *map(int, re.findall(r"[^)]\{(\d+)", pattern))])
    if of_groups * of_others > _MOST_REPEATS:
        raise ValueError("The pattern's repeat counts are too large. Use * or + instead.")


def _compile(source: str, is_regex: bool, ignore_case: bool) -> Pattern:
    flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
    if not is_regex:
        literal = re.compile(source, flags)
        return lambda text, start, seconds: map(_span, literal.finditer(text, start))
    try:
        timed = regex.compile(source, flags)  # unlike `re`, it can be given a time limit
    except regex.error as error:
        raise ValueError(f"The pattern is not valid: {error}.") from None
    return lambda text, start, seconds: map(
        _span, timed.finditer(text, start, timeout=seconds, concurrent=True)
    )


class Search:
    """The matches from `offset` on, in order. Iterating may raise `SlowPatternError`."""

    def __init__(self, text: Text, pattern: Pattern, offset: int = 0) -> None:
        self._text, self._pattern, self._offset = text, pattern, offset

    def __iter__(self) -> Iterator[Match]:
        for base, line, window, spans in self._windows():
            counted = 0
            for start, end in spans:
                line, counted = line + window.count("\n", counted, start), start
                yield Match(base + start, line, window, start, end)

    def first(self, most: int) -> Found:
        return self._entries(math.inf, most, keeps_last=False)

    def last(self, most: int, before: int) -> Found:
        """Of the matches that start before that offset, the nearest first."""
        found = self._entries(before, most, keeps_last=True)
        return found._replace(entries=found.entries[::-1])

    def _entries(self, before: float, most: int, keeps_last: bool) -> Found:
        kept: list[Match] = []
        matches = lines = last_line = shown_to = 0
        for base, line, window, spans in self._windows():
            counted, new = 0, deque[Match](maxlen=most)
            for start, end in spans:
                if base + start >= before:
                    break
                line, counted, matches = (
                    line + window.count("\n", counted, start),
                    start,
                    matches + 1,
                )
                if line == last_line and base + end <= shown_to:
                    continue
                lines, last_line, shown_to = lines + (line != last_line), line, base + end + 160
                if keeps_last or len(kept) + len(new) < most:
                    new.append(Match(base + start, line, window, start, end))
            kept = [*kept, *map(Match.alone, new)][-most:]
            if base + len(window) - _MARGIN >= before:
                break
        return Found(kept, matches, lines)

    def _windows(self) -> Iterator[tuple[int, int, str, Iterator[tuple[int, int]]]]:
        """Each one's offset, first line, text and matches. Use those up before the next."""
        base, window, offset = max(0, self._offset - _MARGIN), "", self._offset
        line, seconds = self._text.line_at(base), _SECONDS

        def spans(end: int) -> Iterator[tuple[int, int]]:
            nonlocal offset, seconds
            resume, is_done = offset - base, False
            while not is_done:
                began, count = time.thread_time(), 0
                with suppress(TimeoutError):
                    for start, stop in self._pattern(window, resume, seconds):
                        if start >= end:
                            break
                        resume, count = stop, count + 1
                        if start < stop:
                            yield start, stop
                    is_done = True
                # Finding much takes time too, and is no fault of the pattern's.
                seconds += count * _SECONDS_PER_MATCH - (time.thread_time() - began)
                if seconds < 0.05 and not is_done:
                    raise SlowPatternError(_TOO_SLOW)
            offset, seconds = base + max(resume, end), max(0.1, seconds)

        for piece in chain(self._text.pieces(base), [None]):
            window += piece or ""
            seconds = min(seconds, _SECONDS) + len(window) * _SECONDS_PER_CHAR
            # A match near the window's end waits for the text that follows it.
            yield base, line, window, spans(len(window) - (0 if piece is None else _MARGIN))
            done = max(0, offset - _MARGIN - base)
            base, line, window = base + done, line + window.count("\n", 0, done), window[done:]
