"""A backend whose calls are logged at DEBUG: the operation, key, size and time, and no content."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..driver.backend import Backend, Leftover, Page, SmallObject
from ..driver.source import Source

_log = logging.getLogger("artifact_stash")


class LoggedBackend(Backend):
    def __init__(self, inner: Backend) -> None:
        self._inner, self.remote, self.ref_scheme = inner, inner.remote, inner.ref_scheme

    @classmethod
    def from_url(cls, url: object) -> Backend:
        raise NotImplementedError

    def write(self, key: str, source: Source, *, media_type: str) -> None:
        with _Call("write", key) as call:
            self._inner.write(key, source, media_type=media_type)
            call.count = source.bytes_read

    def write_pair(self, first: SmallObject, second: SmallObject) -> None:
        if type(self._inner).write_pair is Backend.write_pair:  # two calls, each with its line
            return super().write_pair(first, second)
        with _Call("write_pair", first.key, len(first.data) + len(second.data)):
            return self._inner.write_pair(first, second)

    def create(self, key: str, data: bytes, *, media_type: str) -> bool:
        with _Call("create", key, len(data)):
            return self._inner.create(key, data, media_type=media_type)

    def read(self, key: str, start: int = 0, length: int | None = None) -> Iterator[bytes]:
        with _Call("read", key) as call:
            for chunk in self._inner.read(key, start, length):
                call.count += len(chunk)
                yield chunk

    def read_pair(self, first_key: str, second_key: str) -> tuple[bytes, bytes] | None:
        if type(self._inner).read_pair is Backend.read_pair:
            return None
        with _Call("read_pair", second_key) as call:
            if pair := self._inner.read_pair(first_key, second_key):
                call.count = len(pair[0]) + len(pair[1])
            return pair

    def list(self, prefix: str, cursor: str | None = None) -> Page:
        with _Call("list", prefix, unit="objects") as call:
            call.count = len((page := self._inner.list(prefix, cursor)).objects)
            return page

    def list_folders(self, prefix: str) -> Iterable[str]:
        with _Call("list_folders", prefix, unit="folders") as call:
            call.count = len(folders := [*self._inner.list_folders(prefix)])
            return folders

    def delete(self, key: str) -> None:
        with _Call("delete", key, 1, "key"):
            self._inner.delete(key)

    def delete_many(self, keys: Sequence[str]) -> None:
        with _Call("delete_many", keys[0], len(keys), "keys"):
            self._inner.delete_many(keys)

    def signed_url(self, key: str, *, expires_in: int) -> str:
        with _Call("sign", key, 1, "key"):
            return self._inner.signed_url(key, expires_in=expires_in)

    def leftovers(self) -> Iterator[Leftover]:
        with _Call("leftovers", "", unit="found") as call:
            for leftover in self._inner.leftovers():
                call.count += 1
                yield leftover

    def discard(self, leftover: Leftover) -> None:
        with _Call("discard", leftover.key, 1, "key"):
            self._inner.discard(leftover)

    def local_root(self) -> Any:
        return self._inner.local_root()

    def close(self) -> None:
        self._inner.close()

    def __str__(self) -> str:
        return str(self._inner)


class _Call:
    def __init__(self, operation: str, key: str, count: int = 0, unit: str = "bytes") -> None:
        self._operation, self._key, self.count, self._unit = operation, key, count, unit
        self._began = time.perf_counter()

    def __enter__(self) -> _Call:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if _log.isEnabledFor(logging.DEBUG):  # an error's message could hold anything
            has_failed = kind and issubclass(kind, Exception)
            outcome = kind.__name__ if kind and has_failed else f"{self.count} {self._unit}"
            elapsed = (time.perf_counter() - self._began) * 1000
            _log.debug("%s %s: %s in %.1f ms", self._operation, self._key or "/", outcome, elapsed)
