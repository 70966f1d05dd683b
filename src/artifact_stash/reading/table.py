"""Tables as people and spreadsheets save them. The excerpt, the query and the viewer share this."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from . import totals
from .cells import Cell, Column, is_number
from .decoding import BYTE_ORDER_MARK

_DELIMITERS = "\t;,|"  # a comma may be decimal, so it loses a tie
_SAMPLE_CHARS, _SAMPLE_ROWS = 50_000, 30
_MOST_TITLE_ROWS = 5
_NO_NAME = re.compile(
    r'\d\d:\d\d:\d\d|": |[{}]|\w\($|^\s*-+\s*$|.{80}'  # as in a log, JSON or code
    r"|\d\d:\d\d<|[\u2588-\u258f\u2501]|^\d+\.\d+s$|^\(cached\)$|^\[no test files\]$"  # progress
)
_RULE = re.compile(r"(?=[^|+]*[|+])[ :|+]*-[- :|+]*")
_PIPE = re.compile(r"(?<!\\)\|")
_QUOTED_TAB_CELL = re.compile(
    r'"(?:[^"\t]|"")*" *(?:[\t\r\n]|\Z)|"(?:[^"\n]|"")*" *(?:[\t\r\n]|\Z)'
)
_OPENING_QUOTE = re.compile(r'"(?<![^\t\r\n]")')


class Layout(NamedTuple):
    delimiter: str
    title_rows: int
    """How many rows that are not blank stand above the header."""
    names: list[str]
    is_ruled: bool = False
    """Whether a line of dashes follows the header, as in Markdown and SQL shells."""

    @property
    def follows_prose(self) -> bool:
        """Return True if the table is a part of a document. A spreadsheet's title is no prose."""
        return self.is_ruled and self.title_rows > 0


class Table(NamedTuple):
    """`notes` says, by a column's name, what a reader of it must know. None is for all of them."""

    rows: list[dict[str, Any]]
    notes: dict[str | None, str]


class Written(NamedTuple):
    """A table's cells as they stand. `notes` tells of prose around it, and of misread rows."""

    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def layout_of(text: str) -> Layout | None:
    """If the text starts as a table: a header of names, and rows with as many fields."""
    sample, best = text[:_SAMPLE_CHARS], None
    for delimiter in _DELIMITERS:
        try:
            rows = [*islice(_rows(sample, delimiter), _SAMPLE_ROWS + 1)]
        except csv.Error:
            continue
        if any(len(row) == 1 and _RULE.fullmatch(row[0]) for row in rows):
            continue  # these are the commas of prose, or of a ruled table's cells
        if len(rows) > 2 and (len(rows) > _SAMPLE_ROWS or len(text) > len(sample)):
            rows.pop()  # it may be cut short
        for start, header in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
            if _is_header(header, rows[:start], rows[start + 1 :]):
                if best is None or start < best.title_rows:
                    best = Layout(delimiter, start, _distinct(header))
                break
    if best is None or best.delimiter == "|":
        return _ruled_layout(sample) or best
    return best


def _ruled_layout(text: str) -> Layout | None:
    """Return the layout of the first table whose header has a rule below it, after any prose."""
    above = _lines_above_ruled(text)
    if above is None:
        return None
    header = next(islice(_ruled_rows(text), above, None), [])
    return Layout("|", above, _distinct(header), is_ruled=True) if len(header) > 1 else None


def plain_layout(text: str) -> Layout:
    """Return the layout of a text that is known to be a table, with its first row as the header."""
    first_line = text[:_SAMPLE_CHARS].lstrip().partition("\n")[0]
    delimiter = max(_DELIMITERS, key=first_line.count)
    return Layout(delimiter, 0, _distinct(next(_rows(text, delimiter), [])))


def as_written(text: str, layout: Layout, name_row: Callable[[int], str]) -> Written:
    """Return the header and all the rows that are not blank. Raises `csv.Error`.

    `name_row` gives what a note calls the row that has an index.
    """
    all_rows = _ruled_rows(text) if layout.is_ruled else _rows(text, layout.delimiter)
    header, *rows = [*islice(all_rows, layout.title_rows, None)] or [[]]
    notes = []
    if layout.follows_prose:
        notes.append(f"The {layout.title_rows:,} line(s) of text above the table are left out.")
    if layout.is_ruled and (end := _end_of_ruled(rows)) < len(rows):
        notes.append(f"The {len(rows) - end:,} line(s) below the first table are left out.")
        del rows[end:]
    if not layout.is_ruled and (line := _line_of_lost_quote(text, layout.delimiter)):
        notes.append(
            f"A quote starts a cell but does not enclose it, on line {line:,} or above. "
            "Such quotes are left out."
        )
    return Written(header, rows, [*notes, *_misread_rows(rows, layout, name_row)])


def read(text: str, layout: Layout) -> Table:
    """Return the rows, whose cells are text as it was written. Raises `csv.Error`."""
    _, rows, notes = as_written(text, layout, lambda index: f"[{index}]")
    columns = _columns(rows, layout)
    if not rows or not columns:
        return Table([], {None: " ".join(notes)} if notes else {})
    if totals.ends_with_total(columns):
        label = totals.label_of(rows.pop())[:40]
        notes.append(
            f"The last row, {label!r}, is the sum of the others, so it is taken for a total "
            "and is left out."
        )
        for column in columns:
            column.texts.pop()
    cells = {column.name: column.cells() for column in columns}
    for n in totals.possible_totals(rows, columns):
        for column in columns:
            cells[column.name][n] = Cell(column.texts[n], column, totals.label_of(rows[n])[:40])
    return Table(
        [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)],
        {None: " ".join(notes)} if notes else {},
    )


def _columns(rows: list[list[str]], layout: Layout) -> list[Column]:
    """Return the columns that have a name or a value."""
    table = [[row[n] if n < len(row) else "" for row in rows] for n in range(len(layout.names))]
    names = [name or f"column_{n + 1}" for n, name in enumerate(layout.names)]
    return [
        Column(name, texts, layout.delimiter, table)
        for name, given, texts in zip(_distinct(names), layout.names, table, strict=True)
        if given or any(texts)
    ]


def _misread_rows(
    rows: list[list[str]], layout: Layout, name_row: Callable[[int], str]
) -> Iterator[str]:
    """Yield a note on rows that do not fit the header, and on a cell that seems to hold rows."""
    width = len(layout.names)
    if ragged := [n for n, row in enumerate(rows) if len(row) < width or any(row[width:])]:
        yield (
            f"{len(ragged):,} row(s) have more or fewer fields than the header, and may be "
            f"misread. The first is {name_row(ragged[0])}."
        )
    for n, row in enumerate(rows):
        for cell in row:
            if "\n" in cell:
                lines = cell.split("\n")[1:-1]
                if len(lines) > 1 and {line.count(layout.delimiter) for line in lines} == {
                    width - 1
                }:
                    yield (
                        f"A cell of row {name_row(n)} seems to hold other rows, "
                        "after an unclosed quote."
                    )
                    return


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text.removeprefix(BYTE_ORDER_MARK), newline="")
    rows: Iterator[list[str]]
    if delimiter == "\t" and _has_stray_quote(text):
        rows = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    else:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return filter(any, ([cell.strip() for cell in row] for row in rows))


def _line_of_lost_quote(text: str, delimiter: str) -> int | None:
    """Return the first line on which a quoted cell does not end at its closing quote."""
    if '"' not in text or delimiter == "\t":  # in TSV, such a quote is a part of its cell
        return None
    unpadded = re.sub(rf'" +(?=[{delimiter}\r\n]|\Z)', '"', text.removeprefix(BYTE_ORDER_MARK))
    lines = io.StringIO(unpadded, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        deque(reader, maxlen=0)
    except csv.Error:
        return reader.line_num
    return None


def _has_stray_quote(text: str) -> bool:
    """Return True if a cell starts with a quote that does not enclose it, as plain TSV allows."""
    position = 0
    while quote := _OPENING_QUOTE.search(text, position):
        cell = _QUOTED_TAB_CELL.match(text, quote.start())
        if cell is None:
            return True
        position = cell.end()
    return False


def _lines_above_ruled(text: str) -> int | None:
    """Return how many rows stand above the first header that has a rule below it, if any has."""
    lines = [*filter(None, _stripped_lines(text))]
    for number, line in enumerate(lines[1:]):
        if "|" in lines[number] and _RULE.fullmatch(line):
            return sum(1 for _ in _ruled_rows("\n".join(lines[:number])))
    return None


def _stripped_lines(text: str) -> list[str]:
    return [line.strip() for line in io.StringIO(text.removeprefix(BYTE_ORDER_MARK), newline="")]


def _ruled_rows(text: str) -> Iterator[list[str]]:
    """Yield each line's cells, without the rule below the header and without a frame."""
    is_below_rule = False
    for line in _stripped_lines(text):
        if _RULE.fullmatch(line) and (not is_below_rule or line.startswith("+")):
            is_below_rule = True
        elif any(cells := ruled_cells(line)):
            yield cells


def ruled_cells(line: str) -> list[str]:
    """Return the cells of one line of a table that is drawn with pipes."""
    cells = _PIPE.split(line)
    if line.startswith("|"):
        cells = cells[1:] if cells[-1] else cells[1:-1]
    return [cell.replace("\\|", "|").strip() for cell in cells]


def _end_of_ruled(rows: list[list[str]]) -> int:
    """Return how many rows come before prose, or before the header of another table."""
    for n, row in enumerate(rows):
        if len(row) == 1:
            return n
        if n and all("---" in cell and not cell.strip(":-") for cell in row):
            return n - 1
    return len(rows)


def _is_header(header: list[str], titles: list[list[str]], below: list[list[str]]) -> bool:
    names = [*filter(None, header)]
    if len(set(names)) < max(2, len(header) / 2) or any(map(_NO_NAME.search, names)):
        return False
    if (
        "" in header[1 : header.index(names[-1])]
        and below
        and all(_is_word(cell) for cell in below[0])
    ):
        return False  # it names groups of columns, and the next row names each
    if any(len([*filter(None, title)]) >= len(names) for title in titles):
        return False
    # A few rows, with a sentence's commas, are more often prose.
    is_sure = len(below) > (2 if titles else 1) or any(
        is_number(cell) for row in below for cell in row
    )
    fitting = sum(
        len(row) == len(header) or (len(row) > len(header) and not any(row[len(header) :]))
        for row in below
    )
    return is_sure and len(below) - fitting <= (len(below) + 6) // 10


def _is_word(cell: str) -> bool:
    return bool(cell) and not is_number(cell)


def _distinct(header: list[str]) -> list[str]:
    seen, names = Counter[str](), []
    for name in header:
        seen[name] += 1
        names.append(f"{name}_{seen[name]}" if name and seen[name] > 1 else name)
    return names
