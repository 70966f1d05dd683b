"""Finding ids in bytes.

An id counts wherever it stands, so nothing is parsed: JSON inside a string inside a log will do.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator

from .. import ids

START = b"artifact_"
ID = re.compile(ids.GENERATED.pattern.encode())


def ids_in(data: bytes) -> set[str]:
    return set(map(bytes.decode, ID.findall(data)))


class IdCollector:
    """The ids in a series of chunks. It stops looking once it has more than `limit`."""

    def __init__(self, limit: int = sys.maxsize) -> None:
        self._limit = limit
        self._found: set[str] = set()
        self._tail = b""

    def feed(self, chunk: bytes) -> None:
        if len(self._found) > self._limit:
            return
        if b"\0" in chunk:  # without them, an id in UTF-16 reads as ASCII
            are_few = chunk.count(b"\0", 0, 4096) < 128  # and then `replace` is much the faster
            chunk = chunk.replace(b"\0", b"") if are_few else chunk.translate(None, b"\0")
        window = self._tail + chunk
        settled = max(0, len(window) - ids.SCOPED_LENGTH)  # a later id may be incomplete
        self._tail = window[settled:]
        # Each search is several times as fast as the next.
        if b"_" in window and (first := window.find(START)) >= 0:
            for match in ID.finditer(window, first):
                if match.start() >= settled or len(self._found) > self._limit:
                    break
                self._found.add(match[0].decode())

    def passing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.feed(chunk)
            yield chunk

    def result(self) -> set[str]:
        return self._found | ids_in(self._tail)
