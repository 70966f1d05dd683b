"""What the tools answer. Every reply fits its budget."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from .. import media
from ..errors import ArtifactNotFoundError, ArtifactStoreError
from ..model import ArtifactRef
from ..offload.marker import text_size
from ..reading import query, search
from ..reading.text import IndexedText, is_readable
from ..store.store import Store, namespace_of

Reply = dict[str, Any]

_ENVELOPE = 200  # what a reply takes beside its text
_MOST_NESTED = 5
NOT_FOUND = "There is no such artifact here. Copy its artifact:// URI exactly as it was given."


class Reader:
    not_found = NOT_FOUND

    def __init__(self, store: Store, budget: int, most_matches: int = 10) -> None:
        self._most_matches = most_matches
        self._store, self._repository = store, namespace_of(store).repository
        self._budget, self.room = budget, budget - _ENVELOPE
        self._cache = namespace_of(store).cache

    def answer(self, method: Callable[..., Reply], *arguments: Any) -> Reply:
        """The reply of one of the methods below, or its error as a reply."""
        try:
            return method(*arguments)
        except ArtifactNotFoundError:
            error = self.not_found
        except ArtifactStoreError as failure:
            error = f"The store failed, through no fault in your request: {failure}"
        except ValueError as mistake:
            error = str(mistake)
        return {"error": fit(error, self.room)}

    def text_ref(self, artifact_id: Any) -> ArtifactRef:
        """The ref, if it is of text. Else `ValueError`."""
        if not isinstance(artifact_id, str):
            raise ValueError("artifact_id must be a string.")
        ref = self._store.stat(artifact_id.strip()).ref
        self.check_is_text(ref)
        return ref

    def check_is_text(self, ref: ArtifactRef) -> None:
        if not is_readable(self._repository, ref):
            raise ValueError(
                f"This artifact is {ref.size_bytes} bytes of {ref.media_type}, not text, so it "
                "cannot be read or searched."
            )

    def whole_text(self, ref: ArtifactRef) -> str:
        data = self._store.get(ref).data
        try:
            return media.decode(data, ref.media_type)
        except (UnicodeError, LookupError):
            return media.lenient_decoder(ref.media_type).decode(data, True)

    def read(self, artifact_id: Any, offset: Any, length: Any, line: Any) -> Reply:
        _, text, start = self.open(artifact_id, offset)
        complaint = "length must be a whole number, 1 or more."
        if (length := self.whole_number(length, complaint)) < 1:
            raise ValueError(complaint)
        if line := self.whole_number(line or 0, "line must be a whole number."):
            if start:
                raise ValueError("Give line or offset, and not both.")
            if line > text.lines:
                raise ValueError(f"The line is past the end. It has {text.lines} lines.")
            start = text.start_of(line if line > 0 else max(1, text.lines + 1 + line))
        room = self.room - 50
        shown = fit(text.read(start, min(length, room)), room)
        if line and start + len(shown) < text.length:
            shown = shown[: shown.rfind("\n") + 1] or shown
        end = start + len(shown)
        more = end if end < text.length else None
        reply = {"text": shown, "offset": start, "next_offset": more, "total_chars": text.length}
        first = text.line_at(start)
        reply |= {"line": first, "total_lines": text.lines}
        if more and line and shown.endswith("\n"):
            reply["next_line"] = first + shown.count("\n")
            reply["note"] = f"To read on, give line={reply['next_line']}."
        elif more:
            reply["note"] = f"To read on, give offset={more}."
        return reply

    def search(
        self, artifact_id: Any, needle: Any, offset: Any, regex: Any, any_case: Any
    ) -> Reply:
        regex, any_case = (str(flag).lower() in ("true", "1") for flag in (regex, any_case))
        pattern = search.as_meant(needle_of(needle), regex, any_case)
        ref, text, start = self.open(artifact_id, offset)
        found, total = search.Search(text, pattern, start).first(self._most_matches + 1)
        reply: Reply = {"total": total, "matches": [], "next_offset": None}
        reply |= {"total_chars": text.length, "total_lines": text.lines}
        nested = sorted(self._repository.links(ref.artifact_id) - {ref.artifact_id})
        if shown := nested[: min(_MOST_NESTED, self._budget // 450)]:
            reply["also_search"] = [f"artifact://{artifact_id}" for artifact_id in shown]
            if len(nested) > len(shown):
                reply["also_search"].append(
                    f"{len(nested) - len(shown)} more: search for artifact_"
                )
        if not total:
            reply["note"] = (
                f"No match, with regex={json.dumps(regex)} and ignore_case={json.dumps(any_case)}. "
                "A pattern such as a|b needs regex. Try ignore_case, or a shorter text."
            )
        left = self._budget - len(json.dumps(reply)) - 80
        reach, covered = 450 if total <= 4 else 150 if total <= 8 else 0, 0
        for number, each in enumerate(found):
            context = each.lines_around(reach if each.offset >= covered else 0)
            covered = max(covered, each.offset + reach // 2)
            if text_size(context) > left - 70:
                context = each.lines_around(0) if number else fit(each.around(0, 160), left - 70)
            match = {"line": each.line, "offset": each.offset, "context": context}
            if (left := left - len(json.dumps(match)) - 2) < 0 or number == self._most_matches:
                reply["next_offset"] = each.offset
                reply["note"] = f"If you need more matches, give offset={each.offset}."
                break
            reply["matches"].append(match)
        return reply

    def query(self, artifact_id: Any, path: Any, shorten: Callable[[Any], str]) -> Reply:
        if not isinstance(path, str) or not 0 < len(path) <= search.LONGEST_NEEDLE:
            raise ValueError(f"path must be a string of 1 to {search.LONGEST_NEEDLE} characters.")
        if (ref := self.text_ref(artifact_id)).size_bytes > query.LARGEST:
            raise ValueError(query.TOO_LARGE)
        value = query.parse(self.whole_text(ref))
        reply = {"result": (result := query.query(value, path))}
        if result is None or result == []:
            keys = [*value][:20] if isinstance(value, dict) else None
            top = f"an object with the keys {keys}" if keys else "a list, so start with [ or @"
            reply["note"] = fit(
                "Nothing matched. In a filter, write 'text' in single quotes, and `5` or `true` "
                f"in backticks. The top level is {top}.",
                self.room,
            )
        if len(json.dumps(reply)) <= self._budget:
            return reply
        note = "The result is too long to show. Narrow the path, or take a slice: ... | [:20]"
        return {"excerpt": fit(shorten(result), self.room + 80), "note": note}

    def open(self, artifact_id: Any, offset: Any) -> tuple[ArtifactRef, IndexedText, int]:
        # Models send null for a default.
        offset = self.whole_number(offset or 0, "offset must be a whole number.")
        ref = self.text_ref(artifact_id)
        text = self._cache.get().derived(
            ref.artifact_id, lambda: IndexedText(self._repository, ref)
        )
        if offset > text.length:
            raise ValueError(f"The offset is past the end. It has {text.length} characters.")
        return ref, text, offset if offset >= 0 else max(0, text.length + offset)

    def whole_number(self, number: Any, complaint: str) -> int:
        if isinstance(number, int):
            return number
        spelled = re.fullmatch(r"\s*(-?[0-9]{1,18})(?:\.0*)?\s*", str(number))
        if not spelled:
            raise ValueError(complaint)
        return int(spelled[1])


def needle_of(text: Any) -> str:
    if not isinstance(text, str) or not 0 < len(text) <= search.LONGEST_NEEDLE:
        raise ValueError(f"text must be a string of 1 to {search.LONGEST_NEEDLE} characters.")
    return text


def fit(text: str, room: int) -> str:
    """The longest start of `text` that takes at most `room` bytes as JSON."""
    if text_size(text) <= room:
        return text
    return text[: bisect_right(range(1, len(text)), room, key=lambda n: text_size(text[:n]))]
