"""JMESPath, with a word on what would otherwise be a silent 0 or an empty list."""

from __future__ import annotations

import difflib
import json
import math
import re
from collections import defaultdict
from typing import Any

import jmespath
from jmespath import functions, visitor

_MOST_COPIES = 200
_MOST_SAMPLES = 200
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_KINDS = {str: "text", int: "a number", float: "a number", bool: "true or false", list: "a list"}
_LIST: Any = {"types": ["array"]}
_KEY: Any = {"types": ["expref"]}


def evaluate(value: Any, path: str) -> tuple[Any, list[str], set[str]]:
    """The result, the notes on it, and the fields that were read. Raises `ValueError`."""
    try:
        tree: Any = jmespath.compile(path).parsed
        if _copies(tree) > _MOST_COPIES:
            raise ValueError("it repeats the data too many times")
        watcher = _Watcher()
        return watcher.visit(tree, value), watcher.notes(), watcher.found
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(
            f"The path failed: {_cause(error)[:200]}. It is JMESPath, such as "
            "rows[?status=='failed' && size > `10`].name, or length(rows)."
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, TypeError):
        return "it compares text with a number. Write numbers in backticks, or use to_number(x)"
    return str(error)


def _copies(node: Any) -> int:
    """At most how many times its input an expression gives out. `[@,@]|[@,@]` doubles twice."""
    children = [_copies(child) for child in node["children"] if isinstance(child, dict)]
    if node["type"].startswith("multi_select"):
        return sum(children)
    return math.prod(children)


class _Functions(functions.Functions):
    """The library finds these by their names. An item whose key is null is never the extreme."""

    @functions.signature(_LIST, _KEY)
    def _func_group_by(self, items: list[Any], key: Any) -> dict[str, list[Any]]:
        groups = defaultdict(list)
        for item in items:
            name = key.visit(key.expression, item)
            groups[name if isinstance(name, str) else json.dumps(name)].append(item)
        return dict(groups)

    @functions.signature(_LIST)
    def _func_distinct(self, items: list[Any]) -> list[Any]:
        return [*{json.dumps(item, sort_keys=True): item for item in items}.values()]

    @functions.signature({"types": ["object"]})
    def _func_items(self, value: dict[str, Any]) -> list[Any]:
        return [*map(list, value.items())]

    @functions.signature(_LIST, _KEY)
    def _func_max_by(self, items: list[Any], key: Any) -> Any:
        return _BUILT_IN.call_function("max_by", [_keyed(items, key), key])

    @functions.signature(_LIST, _KEY)
    def _func_min_by(self, items: list[Any], key: Any) -> Any:
        return _BUILT_IN.call_function("min_by", [_keyed(items, key), key])

    @functions.signature(_LIST, _KEY)
    def _func_sort_by(self, items: list[Any], key: Any) -> Any:
        return _BUILT_IN.call_function("sort_by", [_keyed(items, key), key])


_BUILT_IN: Any = functions.Functions()


def _keyed(items: list[Any], key: Any) -> list[Any]:
    return [item for item in items if key.visit(key.expression, item) is not None]


class _Watcher(visitor.TreeInterpreter):
    """It notes each field that was never found, and each comparison that could never hold."""

    def __init__(self) -> None:
        super().__init__(visitor.Options(custom_functions=_Functions()))
        self.found: set[str] = set()
        self._missed: dict[int, tuple[str, Any]] = {}
        self._hit: set[int] = set()
        self._compared: dict[int, tuple[Any, dict[tuple[str, str], tuple[Any, Any]]]] = {}

    def visit_field(self, node: Any, value: Any) -> Any:
        if isinstance(value, dict) and node["value"] in value:
            self._hit.add(id(node))
            self.found.add(node["value"])
            return value[node["value"]]
        if value is not None:
            self._missed.setdefault(id(node), (node["value"], value))
        return None

    def visit_comparator(self, node: Any, value: Any) -> Any:
        left, right = (self.visit(child, value) for child in node["children"])
        sides: Any = [{"type": "literal", "value": side} for side in (left, right)]
        settled: Any = {**node, "children": sides}
        outcome = super().visit_comparator(settled, value)
        if left is None or right is None or id(node) in self._hit:
            return outcome
        is_order = node["value"] not in ("eq", "ne")
        if _kind(left) == _kind(right) and (
            not _are_numerals(left, right) if is_order else left == right
        ):
            self._hit.add(id(node))
        elif len(pairs := self._compared.setdefault(id(node), (node, {}))[1]) < _MOST_SAMPLES:
            pairs[_shown(left), _shown(right)] = left, right
        return outcome

    def notes(self) -> list[str]:
        notes: list[str | None]
        notes = [_no_field(*miss) for key, miss in self._missed.items() if key not in self._hit]
        notes += [
            _no_match(n, [*p.values()])
            for key, (n, p) in self._compared.items()
            if key not in self._hit
        ]
        return [*dict.fromkeys(filter(None, notes))]


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "an object")


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "..."
    return repr(value[:40]) if isinstance(value, str) else f"`{json.dumps(value)}`"


def _are_numerals(*sides: Any) -> bool:
    return all(isinstance(side, str) and _NUMBER.fullmatch(side) for side in sides)


def _no_field(name: str, holder: Any) -> str:
    start = f"There is no field {name[:40]!r}"
    if not isinstance(holder, dict):
        hint = f" For each item's, write [].{name[:40]}" if isinstance(holder, list) else ""
        return f"{start}, since what it is asked of is {_kind(holder)}.{hint}"
    fields = [*holder][:_MOST_SAMPLES]
    if close := _closest(name, fields):
        return f"{start}. Did you mean {close[0]!r}?"
    quotes = """Text goes in 'single quotes', and "double" ones name a field"""
    return f"{start}. {quotes}. The fields are {fields[:20]}."


def _no_match(node: Any, pairs: list[tuple[Any, Any]]) -> str | None:
    is_swapped = node["children"][0]["type"] == "literal"
    field, other = node["children"][:: -1 if is_swapped else 1]
    pairs = [pair[:: -1 if is_swapped else 1] for pair in pairs]
    name = repr(field["value"]) if field["type"] == "field" else "The value"
    held, wanted = pairs[0]
    if all(_kind(one) != _kind(two) for one, two in pairs):
        return (
            f"The types differ: {name} is {_kind(held)}, such as {_shown(held)}, and is compared "
            f"with {_kind(wanted)}, {_shown(wanted)}. "
            "Write numbers in `backticks`, and text in 'quotes'."
        )
    if node["value"] not in ("eq", "ne"):
        return f"{name} is text, so it was compared as text, where '9' > '10'. Use to_number(x)."
    if other["type"] != "literal" or not isinstance(wanted, str):
        return None
    texts = [one for one, _ in pairs if isinstance(one, str)]
    some = ", ".join(map(_shown, _closest(wanted, texts) or texts[:5]))
    return f"{name} is never {_shown(wanted)}. Its values include {some}."


def _closest(wanted: str, among: list[str]) -> list[str]:
    folded = {text[:100].casefold(): text for text in among}
    return [folded[text] for text in difflib.get_close_matches(wanted[:100].casefold(), folded)]
