"""What an `artifact://` URI becomes in a tool's arguments, by the schema of its place."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator
from typing import Any

from ..offload.walker import Trail
from ..reading import query

_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
}
_MOST_REFS = 8


def as_asked(
    uri: str, schema: Any, trail: Trail, text: Callable[[str], str], data: Callable[[str], bytes]
) -> Any:
    """Text, unless the schema rules that out or asks for base64. Else `ValueError`."""
    options = [*_options(schema, schema)]
    for _, step in trail:
        options = [inner for option in options for inner in _options(_within(option, step), schema)]
    if any(
        o.get("contentEncoding") == "base64" or o.get("format") in ("byte", "base64")
        for o in options
    ):
        return base64.b64encode(data(uri)).decode()
    declared = (option.get("type", []) for option in options)
    kinds = {kind for each in declared for kind in ([each] if isinstance(each, str) else each)} - {
        "null"
    }
    if not kinds or "string" in kinds:
        return text(uri)
    wanted = f"{uri} is given for an argument of the type {' or '.join(sorted(kinds))}"
    try:
        _, value, doubts = query.parse(text(uri))
    except ValueError as error:
        raise ValueError(f"{wanted}. {error}") from None
    if doubts:
        raise ValueError(f"{wanted}, and cannot be read exactly. {' '.join(doubts.values())}")
    if (kind := _TYPES.get(type(value))) not in kinds and not (
        kind == "integer" and "number" in kinds
    ):
        raise ValueError(
            f"{wanted}, and holds {json.dumps(value)[:60]}. Select with query_artifact."
        )
    return value


def _options(schema: Any, root: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict) or depth > _MOST_REFS:
        return
    yield schema
    if isinstance(ref := schema.get("$ref"), str) and ref.startswith("#"):
        target = root
        for name in ref.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield from _options(target, root, depth + 1)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for option in schema.get(keyword, ()):
            yield from _options(option, root, depth + 1)


def _within(schema: dict[str, Any], step: Any) -> Any:
    if isinstance(step, int):
        first = schema.get("prefixItems", ())
        return first[step] if step < len(first) else schema.get("items")
    return schema.get("properties", {}).get(step, schema.get("additionalProperties"))
