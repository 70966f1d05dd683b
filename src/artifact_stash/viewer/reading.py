"""The routes that look into one artifact."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import ids, media
from ..agents.tool_replies import Reader
from ..backends.source import MIB
from ..model import ArtifactRef, ArtifactStat
from ..reading import decoding, saved, search
from ..reading.text import IndexedText, WholeText
from ..store.store import Store
from . import differences, documents, download, kinds
from .replies import INERT, as_bad_request, json_reply
from .searching import pattern_in

_PAGE_CHARS = 32_768
_MOST_MATCHES = 50
_LARGEST_WHOLE = 8 * MIB
LARGEST_DECODED = 64 * MIB


class _StateReader(Reader):
    """Reads saved state as the text that was saved, so that a search's hit leads to its line."""

    _latest: tuple[ArtifactRef, WholeText] | None = None  # since each page of it is a request

    def text_of(self, artifact_id: Any) -> tuple[ArtifactRef, IndexedText | WholeText]:
        ref, latest = self._ref(artifact_id), self._latest
        if latest is not None and latest[0] == ref:
            return latest
        text = saved.text_of(ref, self._repository.fetch(ref)) if _is_decoded(ref) else None
        if text is None:
            return super().text_of(ref)
        self._latest = latest = ref, WholeText(text)
        return latest


def _is_decoded(ref: ArtifactRef) -> bool:
    return saved.may_be_encoded(ref) and ref.size_bytes <= saved.LARGEST_DECODED


class Reading:
    def __init__(self, store: Store, stat_for: Callable[..., ArtifactStat]) -> None:
        self._repository, self._stat_for = store.repository, stat_for
        self._reader = _StateReader(store, 13 * _PAGE_CHARS, most_matches=_MOST_MATCHES)

    def routes(self) -> list[Route]:
        return [
            Route("/api/artifacts/{id}/search", self.search),
            Route("/api/artifacts/{id}/verify", self.verify),
            Route("/page/{id}/matches", self.matches),
            Route("/page/{id}/table", self.table),
            Route("/page/{id}/markdown", self.markdown),
            Route("/page/{id}/compare", self.compare),
            Route("/page/{id}/summary", self.summary),
            Route("/page/{id}/text", self.text),
            Route("/page/{id}/image", self.image),
        ]

    def summary(self, request: Request) -> Response:
        ref, name = self._stat_for(request).ref, request.query_params.get("name")
        return json_reply(kinds.summary(self._repository, ref, name))

    def verify(self, request: Request) -> Response:
        """Damage is an error, as on every route. aisuite may have recorded only a size."""
        ref = self._stat_for(request).ref
        deque(self._repository.stream(ref), maxlen=0)
        return json_reply({"verified": ids.can_verify(ref)})

    def search(self, request: Request) -> Response:
        ref, query = self._stat_for(request).ref, request.query_params
        with as_bad_request():
            options = map(query.get, ("q", "offset", "regex", "ignore_case", "backwards"))
            return json_reply(self._reader.search(ref.artifact_id, *options))

    def matches(self, request: Request) -> Response:
        ref, query = self._stat_for(request).ref, request.query_params
        with as_bad_request():
            _, text, start = self._reader.open(ref, query.get("offset"))
            found = search.Search(text, pattern_in(query), start).first(_MOST_MATCHES + 1)
        shown, rest = found.entries[:_MOST_MATCHES], found.entries[_MOST_MATCHES:]
        return json_reply(
            {
                "total": found.matches,
                "lines": found.lines,
                "matches": [match.in_its_line() for match in shown],
                "next_offset": rest[0].offset if rest else None,
            }
        )

    def table(self, request: Request) -> Response:
        ref = self._stat_for(request).ref
        with as_bad_request():
            check_size(ref, _LARGEST_WHOLE)
            data = self._repository.fetch(self._reader.text_ref(ref))
            # It is asked for as a table, so it is decoded as one, unless it declares a charset.
            has_charset = media.parse(ref.media_type).charset is not None
            text = decoding.decode(data, ref.media_type if has_charset else "text/csv")
            return json_reply(documents.table(text))

    def markdown(self, request: Request) -> Response:
        with as_bad_request():
            text = self._whole(self._stat_for(request).ref, documents.LARGEST)
            return json_reply(documents.markdown(text))

    def compare(self, request: Request) -> Response:
        old = self._stat_for(request, request.query_params.get("against", "")).ref
        refs = old, self._stat_for(request).ref
        with as_bad_request():
            check_size(max(refs, key=lambda ref: ref.size_bytes), documents.LARGEST)
            data = [self._repository.fetch(self._reader.text_ref(ref)) for ref in refs]
            texts = map(decoding.decode, data, (ref.media_type for ref in refs))
            changes = differences.between(*texts)
            return json_reply({"changes": changes, "is_same_data": data[0] == data[1]})

    def _whole(self, ref: ArtifactRef, most: int) -> str:
        check_size(ref, most)
        return self._reader.whole_text(self._reader.text_ref(ref))

    def text(self, request: Request) -> Response:
        """The `whole`, or a page of lines: from an `offset` or `line`, or `before` an offset."""
        ref, query = self._stat_for(request).ref, request.query_params
        with as_bad_request():
            if "whole" in query:
                return json_reply({"text": self._whole(ref, _LARGEST_WHOLE)})
            if "before" in query:
                return json_reply(self._page_before(ref, query["before"]))
            is_start = query.get("offset", "0") == "0" and "line" not in query
            if is_start and not _is_decoded(ref):
                page = self._first_page(ref)
            else:
                start = query.get("offset"), _PAGE_CHARS, query.get("line")
                page = self._reader.read(ref.artifact_id, *start)
        # A progress bar can fill pages without a line feed. Its carriage returns serve instead.
        cut = page["text"].rfind("\n") + 1 or page["text"].rfind("\r")
        if page["next_offset"] and cut > 0:
            page |= {"text": page["text"][:cut], "next_offset": page["offset"] + cut}
        return json_reply(page)

    def image(self, request: Request) -> Response:
        ref = self._stat_for(request).ref
        image = kinds.image_in(b"".join(self._repository.stream_range(ref, 0, 256)))
        if image is None:
            raise HTTPException(404, "This artifact is no picture.")
        media_type, start = image
        if start is None:
            return download.reply(request, self._repository, replace(ref, media_type=media_type))
        with as_bad_request():
            if ref.size_bytes > LARGEST_DECODED:
                raise ValueError("The picture is too large to decode.")
            data = media.from_base64(self._repository.fetch(ref)[start:] + b"==")
        return Response(data, 200, INERT, media_type)

    def _first_page(self, ref: ArtifactRef) -> dict[str, Any]:
        """Without the pass over all of it that any other place needs."""
        head = b"".join(self._repository.stream_range(ref, 0, _PAGE_CHARS))
        is_all = len(head) == ref.size_bytes
        text = decoding.decode_start(head, ref.media_type, is_whole=is_all)
        return {"text": text, "offset": 0, "line": 1, "next_offset": None if is_all else len(text)}

    def _page_before(self, ref: ArtifactRef, before: str) -> dict[str, Any]:
        start = -_PAGE_CHARS if before == "end" else max(0, int(before) - _PAGE_CHARS)
        length = _PAGE_CHARS if before == "end" else int(before) - start
        page = self._reader.read(ref.artifact_id, start, length, None)
        if page["offset"] and (cut := page["text"].find("\n", 0, -1) + 1):
            page |= {"text": page["text"][cut:], "offset": page["offset"] + cut}
            page["line"] += 1
        return page


def check_size(ref: ArtifactRef, most: int) -> None:
    if ref.size_bytes > most:
        raise ValueError(f"It has {ref.size_bytes:,} bytes, and the limit for this is {most:,}.")
