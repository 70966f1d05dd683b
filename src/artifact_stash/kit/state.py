"""Saved state: small data for a database, from which the exact value comes back."""

from __future__ import annotations

from asyncio import to_thread
from collections.abc import Sequence
from typing import Any

from ..offload.dehydrate import Dehydrator
from ..offload.hydrate import hydrate_each
from ..store.store import Scope, Store
from . import envelope
from .attempt import try_offloading
from .codec import Codec


class StateSaver:
    """`save_state` and `load_state` for several values in the same round trips.

    With a `codec` they may be any objects. With no `threshold_chars`, nothing is offloaded.
    `for_traces` is for what people read and no one trims: it keeps previews, and stores each
    large value only once.
    """

    def __init__(
        self,
        codec: Codec | None = None,
        *,
        threshold_chars: int | None = 2000,
        for_traces: bool = False,
    ) -> None:
        if threshold_chars is not None and threshold_chars < 0:
            raise ValueError("The threshold must not be negative.")
        self._codec, self._threshold, self._for_traces = codec, threshold_chars, for_traces

    def save(self, values: Sequence[Any], scope: Scope) -> list[Any]:
        if not isinstance(scope, Scope):
            raise TypeError(f"State is saved in a scope, and this is a {type(scope).__name__}.")
        data = [*map(self._encode, values)]
        dehydrate = Dehydrator(
            scope,
            compact=True,
            preview_chars=200 if self._for_traces else 0,
            threshold_chars=min(self._threshold or 2000, 2000),
            select=lambda *_: {} if self._for_traces else {"kind": "part"},
        )
        large = {
            n: item
            for n, item in enumerate(data)
            if self._threshold is not None and item is not None and _size(item) > self._threshold
        }
        small = (
            try_offloading(scope, lambda: {n: dehydrate(item) for n, item in large.items()}) or {}
        )
        return [
            envelope.seal(small.get(n, data[n]), isinstance(value, str))
            if n in small or envelope.is_envelope(value)
            else value
            for n, value in enumerate(values)
        ]

    def load(self, saved: Sequence[Any], scope: Store) -> list[Any]:
        sealed = {n: value for n, value in enumerate(saved) if envelope.is_envelope(value)}
        values = list(saved)
        for n, data in zip(
            sealed, hydrate_each([*map(envelope.content_of, sealed.values())], scope), strict=True
        ):
            values[n] = envelope.unescaped(data)
            if self._codec and not isinstance(saved[n], str):
                values[n] = self._codec.put_together(values[n], self._codec.load)
        return values

    async def asave(self, values: Sequence[Any], scope: Scope) -> list[Any]:
        return await to_thread(self.save, values, scope)

    async def aload(self, saved: Sequence[Any], scope: Store) -> list[Any]:
        return await to_thread(self.load, saved, scope)

    def _encode(self, value: Any) -> Any:
        if not envelope.is_envelope(value) and (
            self._threshold is None
            or (isinstance(value, str | int | float | None) and type(value) is not str)
        ):
            return None
        if self._codec and not isinstance(value, str):
            value = self._codec.take_apart(value, self._codec.dump)
        return envelope.escaped(value)


def _size(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return 2 + sum(map(_size, value.items() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else 8


def save_state(value: Any, scope: Scope, *, threshold_chars: int = 2000) -> Any:
    """Small data to keep in a database. Snapshots of one conversation share what they repeat.

    A value of up to about `threshold_chars` is returned as it is, and so is any if the store is
    down. A string gives a string, and what JSON can hold gives what JSON can hold. It keeps the
    conversation alive. A cycle, or nesting past 200, raises `ValueError`.
    """
    return StateSaver(threshold_chars=threshold_chars).save([value], scope)[0]


def load_state(saved: Any, scope: Store) -> Any:
    """Exactly the value that `save_state` was given. What it did not offload is passed on.

    It raises if an artifact is missing or damaged, or cannot be read.
    """
    return StateSaver().load([saved], scope)[0]


async def asave_state(value: Any, scope: Scope, *, threshold_chars: int = 2000) -> Any:
    return (await StateSaver(threshold_chars=threshold_chars).asave([value], scope))[0]


async def aload_state(saved: Any, scope: Store) -> Any:
    return (await StateSaver().aload([saved], scope))[0]
