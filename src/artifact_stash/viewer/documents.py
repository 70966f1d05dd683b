"""Markdown and tables as data, from which the page builds its nodes. Neither is ever HTML.

Each comes with `notes`, which say what it leaves out of the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from ..reading import table as tables
from ..reading.decoding import BYTE_ORDER_MARK

LARGEST = 2_000_000
_DEEPEST = 40
_LINE_END = re.compile(r"\r\n?|\n")


def table(text: str) -> dict[str, Any]:
    """Return the header and the rows, a row of totals included. Raises `csv.Error`."""
    layout = tables.layout_of(text) or tables.plain_layout(text)
    written = tables.as_written(text, layout, lambda index: f"number {index + 1:,}")
    if layout.title_rows and not layout.follows_prose:
        written.notes.insert(0, f"The {layout.title_rows:,} row(s) above the header are left out.")
    if "\ufffd" in text:
        written.notes.append("Each \ufffd may stand for bytes that are not text in this encoding.")
    return written._asdict()


def markdown(text: str) -> dict[str, Any]:
    """Return the syntax tree. HTML and its comments are text in it, and so are link definitions."""
    text = text.removeprefix(BYTE_ORDER_MARK)
    lines = _LINE_END.split(text)

    def as_data(node: SyntaxTreeNode) -> Any:
        if node.type == "text":
            return node.content
        fields = {"type": node.type, "tag": node.tag, "info": node.info, "hidden": node.hidden}
        if node.type == "definition" and node.map:
            return {**fields, "text": "\n".join(lines[slice(*node.map)])}
        if node.children:
            return {**fields, **node.attrs, "children": [*map(as_data, node.children)]}
        return {**fields, **node.attrs, "text": node.content}

    options = {"html": False, "inline_definitions": True, "maxNesting": _DEEPEST}
    tokens = MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).parse(text)
    nodes = [*map(as_data, SyntaxTreeNode(tokens).children)]
    return {"nodes": nodes, "notes": [*_left_out(tokens, lines)]}


def _left_out(tokens: list[Token], lines: list[str]) -> Iterator[str]:
    """Yield a note on each kind of text that the parser has dropped."""
    too_wide, width = [], 0
    for token in tokens:
        if token.type == "thead_open" and token.map:
            width = len(_cells_in(lines[token.map[0]]))
        elif token.type == "tr_open" and token.map and any(_cells_in(lines[token.map[0]])[width:]):
            too_wide.append(token.map[0] + 1)
    if too_wide:
        yield (
            f"Cells beyond a table's header are left out of {len(too_wide):,} row(s). "
            f"The first is on line {too_wide[0]:,}."
        )
    if any(token.level >= _DEEPEST - 1 for token in tokens):
        yield "It is nested too deep, so some of the text is left out."


def _cells_in(line: str) -> list[str]:
    return tables.ruled_cells(line.lstrip("> \t").rstrip())
