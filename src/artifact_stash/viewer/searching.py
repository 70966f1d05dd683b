"""The route that searches a scope or the store, and answers as it goes."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from .. import ids
from ..agents.tool_replies import needle_of
from ..errors import ArtifactNotFoundError, ArtifactStoreError, IntegrityError, UnsupportedError
from ..model import ArtifactRef
from ..reading import saved
from ..reading.across import Outcome, search_each
from ..reading.search import Match, Pattern, SlowPatternError, as_meant
from ..repository import History, Repository
from ..store.store import Store
from . import kinds, listing
from .replies import INERT, as_bad_request

Event = dict[str, Any]

_MOST_LINES_OF_ONE = 20
_MOST_LINES = 1000
_MOST_LISTED = 1000
"""Of the artifacts that match, and of those passed over for each reason. All are counted."""
_IDS_AT_ONCE = 5000
_SECONDS_BETWEEN_COUNTS = 0.2


def search_all(store: Store, request: Request) -> Response:
    """Stream a line of JSON for each artifact that matches or is passed over, and for progress."""
    query = request.query_params
    scope_key = listing.scope_key_in(query, store.scope_key)
    with as_bad_request():
        pattern = pattern_in(query, across=True)
    events = _Search(store.repository, scope_key).events(pattern)
    lines = (f"{json.dumps(event)}\n" for event in events)
    return StreamingResponse(lines, 200, INERT, "application/x-ndjson")


def pattern_in(query: Any, across: bool = False) -> Pattern:
    return as_meant(needle_of(query.get("q")), "regex" in query, "ignore_case" in query, across)


@dataclass
class _Counts:
    """How far a search has come. Every event carries these."""

    searched: int = 0
    """The artifacts that were read to their end."""
    bytes: int = 0
    lines: int = 0
    """The lines that match, whether they are shown or not."""
    matching: int = 0
    """The artifacts that have such a line."""


class _Search:
    """One search. Besides the counts, an event may have one of these.

    - `matches` and `count`: an artifact's first matching lines, and the number of all. While a long
      artifact is counted, its event is sent again.
    - `remarks`: how many things were not searched in the usual way, by reason. `remark` is the
      latest of them, unless too many are listed.
    - `end`: "done", or "failed" with an `error`.
    """

    def __init__(self, repository: Repository, scope_key: str | None) -> None:
        self._repository, self._scope_key = repository, scope_key
        self._counts = _Counts()
        self._remarks: dict[str, int] = {}
        self._lines_shown = 0
        self._reported_at = time.monotonic()
        self._scope_name = functools.cache(repository.signals.read_name)
        self._versions_in = functools.cache(functools.partial(_versions_by_id, repository))

    def events(self, pattern: Pattern) -> Iterator[Event]:
        """Yield the events of the whole search."""
        try:
            with closing(search_each(self._repository, self._ids(), pattern)) as outcomes:
                for outcome in outcomes:
                    yield from self._events_of(outcome)
                    if self._is_report_due():
                        yield self._event()
            yield from self._unlisted_folders()
        except (ArtifactStoreError, ValueError) as failure:
            yield self._event(end="failed", error=str(failure))
        else:
            yield self._event(end="done")

    def _ids(self) -> Iterator[str]:
        """Yield each committed id. Unlike `entries`, this includes those whose data is lost."""
        cursor = None
        while True:
            committed, cursor = self._repository.catalog.page(self._scope_key, cursor, _IDS_AT_ONCE)
            yield from committed
            if cursor is None:
                return

    def _events_of(self, outcome: Outcome[Iterator[Match] | None]) -> Iterator[Event]:
        artifact_id, ref = outcome.artifact_id, outcome.ref
        if outcome.error is not None:
            yield self._failure_of(artifact_id, ref, outcome.error)
        elif ref is None:
            yield self._remark_on("gone", artifact_id, ref)
        elif outcome.value is None:
            yield self._remark_on("binary", artifact_id, ref, ref.media_type)
        else:
            try:
                yield from self._matches_in(ref, outcome.value)
            except (IntegrityError, ArtifactNotFoundError, SlowPatternError) as error:
                yield self._failure_of(artifact_id, ref, error)
                return
            self._counts.searched += 1
            self._counts.bytes += ref.size_bytes
            if saved.may_be_encoded(ref) and ref.size_bytes > saved.LARGEST_DECODED:
                yield self._remark_on("undecoded", artifact_id, ref)

    def _matches_in(self, ref: ArtifactRef, lines: Iterator[Match]) -> Iterator[Event]:
        """Count an artifact's matching lines, and yield the first of them.

        If reading fails, what was found until then is yielded before the error is raised.
        """
        shown: list[dict[str, str | int]] = []
        count = 0
        is_listed = self._counts.matching < _MOST_LISTED

        def event(is_whole: bool) -> Event:
            if not is_listed:
                return self._event()
            about = self._about(ref.artifact_id, ref)
            return self._event(**about, matches=[*shown], count=count, is_whole=is_whole)

        try:
            for count, match in enumerate(lines, 1):
                self._counts.lines += 1
                self._counts.matching += count == 1
                if count <= _MOST_LINES_OF_ONE and self._lines_shown < _MOST_LINES:
                    shown.append(match.in_its_line())
                    self._lines_shown += 1
                if self._is_report_due():
                    yield event(is_whole=False)
        except (ArtifactStoreError, SlowPatternError):
            if count:
                yield event(is_whole=False)
            raise
        if count and is_listed:
            yield event(is_whole=True)

    def _unlisted_folders(self) -> Iterator[Event]:
        """Yield a remark on each folder whose artifacts no listing shows."""
        for message in self._repository.catalog.linked_folders([self._scope_key]).values():
            yield self._remark("damaged", {"detail": message})
        for folder in listing.encrypted_folders(self._repository):
            yield self._remark("encrypted", {"detail": folder})

    def _failure_of(self, artifact_id: str, ref: ArtifactRef | None, error: Exception) -> Event:
        match error:
            case SlowPatternError():
                reason = "slow"
            case UnsupportedError():
                reason = "newer"
            case ArtifactNotFoundError():
                reason = "gone"
            case _:
                reason = "damaged"
        return self._remark_on(reason, artifact_id, ref, str(error))

    def _remark_on(
        self, reason: str, artifact_id: str, ref: ArtifactRef | None, detail: str = ""
    ) -> Event:
        if self._remarks.get(reason, 0) >= _MOST_LISTED:
            return self._remark(reason, None)
        return self._remark(reason, {**self._about(artifact_id, ref), "detail": detail})

    def _remark(self, reason: str, subject: Event | None) -> Event:
        self._remarks[reason] = self._remarks.get(reason, 0) + 1
        remark = subject and {**subject, "reason": reason}
        return self._event(remarks=dict(self._remarks), remark=remark)

    def _about(self, artifact_id: str, ref: ArtifactRef | None) -> Event:
        """Return what names an artifact for a reader: its scope, tool, name and versions."""
        key = ids.scope_key_of(artifact_id)
        about: Event = {"id": artifact_id, "scope": key and self._scope_name(key), "scope_key": key}
        if ref and kinds.is_state(ref):
            return {**about, "tool": "saved state"}
        if ref and (tool := ref.metadata.get("tool_name") or ref.metadata.get("tool")):
            about["tool"] = str(tool)[:100]
        if key:
            about.update(self._versions_in(key).get(artifact_id, {}))
        return about

    def _event(self, **fields: Any) -> Event:
        return {**asdict(self._counts), **fields}

    def _is_report_due(self) -> bool:
        """Return True now and then. A report is also the moment at which a search can stop."""
        now = time.monotonic()
        if now - self._reported_at < _SECONDS_BETWEEN_COUNTS:
            return False
        self._reported_at = now
        return True


def _versions_by_id(repository: Repository, scope_key: str) -> dict[str, Event]:
    """Return the `name` and `versions` of each named artifact in a scope.

    Equal versions of a name are one artifact. If a name's records are damaged, its artifacts go by
    their ids.
    """
    found: dict[str, Event] = {}
    for slots in repository.versions.all_slots(scope_key).values():
        with suppress(IntegrityError, UnsupportedError):
            for record in History.at(repository, slots[0]).versions(slots):
                named = found.setdefault(record.artifact_id, {"name": record.name, "versions": []})
                named["versions"].append(record.version)
    return found
