"""The fewest lines that must be removed and added to turn one text into another.

`difflib` does not serve: it passes over lines that occur often, and so reports equal lines as
changed, or else takes minutes on them. This finds a longest common subsequence, with each row of
the usual table held in the bits of one integer. Its time depends only on the numbers of lines.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

_MOST_LINES = 50_000
_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ROWS_PER_CHECKPOINT = 256
_FEWEST_FOR_A_CACHED_MASK = 8


class _Change(NamedTuple):
    """The lines `old[old_start:old_end]` give way to `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def between(old_text: str, new_text: str) -> list[dict[str, Any]]:
    """Return each change, with the equal lines around it. No line is given twice."""
    old, new = _LINE.findall(old_text), _LINE.findall(new_text)
    if max(len(old), len(new)) > _MOST_LINES:
        raise ValueError(
            f"A text of over {_MOST_LINES:,} lines is too long to compare. Download both."
        )
    changes = [*_changes(old, new)]
    described, shown_to = [], 0
    for number, change in enumerate(changes, 1):
        next_start = changes[number].new_start if number < len(changes) else len(new)
        before = new[max(shown_to, change.new_start - _CONTEXT) : change.new_start]
        shown_to = min(next_start, change.new_end + _CONTEXT)
        described.append(
            {
                "old_line": change.old_start + 1,
                "new_line": change.new_start + 1,
                "before": before,
                "removed": old[change.old_start : change.old_end],
                "added": new[change.new_start : change.new_end],
                "after": new[change.new_end : shown_to],
            }
        )
    return described


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    """Yield what lies between the lines that the texts have in common."""
    start = 0
    while start < min(len(old), len(new)) and old[start] == new[start]:
        start += 1
    old_end, new_end = len(old), len(new)
    while min(old_end, new_end) > start and old[old_end - 1] == new[new_end - 1]:
        old_end -= 1
        new_end -= 1

    pairs = _common_lines(old[start:old_end], new[start:new_end])
    old_next = new_next = start
    for old_index, new_index in [*pairs, (old_end - start, new_end - start)]:
        change = _Change(old_next, start + old_index, new_next, start + new_index)
        if change.old_start < change.old_end or change.new_start < change.new_end:
            yield change
        old_next, new_next = change.old_end + 1, change.new_end + 1


def _common_lines(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the index in each list of every line of a longest common subsequence."""
    table = _Table(old, new)
    i, j = len(old), len(new)
    left, pairs = table.length(i, j), []
    while left:
        if old[i - 1] == new[j - 1]:
            i, j, left = i - 1, j - 1, left - 1
            pairs.append((i, j))
        elif table.length(i - 1, j - 1) == left:
            i, j = i - 1, j - 1  # so that an edited line stays beside what it replaced
        elif table.length(i - 1, j) == left:
            i -= 1
        else:
            j -= 1
    return pairs[::-1]


class _Table:
    """The lengths of the longest common subsequences of the starts of two lists.

    Bit `j` of row `i` is clear if `new[j]` adds one to the length for `old[:i]`. To save memory,
    only checkpoints are kept, and the rows after one are worked out again when they are asked for.
    """

    def __init__(self, old: list[str], new: list[str]) -> None:
        self._old = old
        self._all_bits = (1 << len(new)) - 1
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for index, line in enumerate(new):
            self._places[line].append(index)
        self._masks: dict[str, int] = {}
        self._checkpoints = [self._all_bits]
        for block in range(len(old) // _ROWS_PER_CHECKPOINT + 1):
            self._load(block)
            self._checkpoints.append(self._rows[-1])

    def length(self, i: int, j: int) -> int:
        """Return the length for `old[:i]` and `new[:j]`."""
        block, within = divmod(i, _ROWS_PER_CHECKPOINT)
        if block != self._block:
            self._load(block)
        return j - (self._rows[within] & ((1 << j) - 1)).bit_count()

    def _load(self, block: int) -> None:
        row, first = self._checkpoints[block], block * _ROWS_PER_CHECKPOINT
        self._block, self._rows = block, [row]
        for line in self._old[first : first + _ROWS_PER_CHECKPOINT]:
            if matched := row & self._mask(line):
                row = ((row + matched) | (row ^ matched)) & self._all_bits
            self._rows.append(row)

    def _mask(self, line: str) -> int:
        """Return the bits of the places at which `new` has this line."""
        if line in self._masks:
            return self._masks[line]
        mask, places = 0, self._places[line]
        for place in places:
            mask |= 1 << place
        if len(places) >= _FEWEST_FOR_A_CACHED_MASK:
            self._masks[line] = mask
        return mask
