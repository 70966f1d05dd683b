"""Saved state: small data for a database, from which the exact value comes back."""

from __future__ import annotations

import math
import operator
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..runtime.concurrency import ProcessLocal
from ..store.foreign import adapt, to_thread
from ..store.scope import Scope
from ..store.store import Store
from ..store.writer import Writer
from . import envelope, restore
from .attempt import atry_offloading, try_offloading
from .blocks import Blocks, Source
from .codec import Codec
from .dehydrate import OVERRIDES_PUT
from .draft import Draft, Saved, seal_plan
from .dumps import Batch, Dumps
from .items import Item
from .planner import Planner, Policy, plan_and_store
from .walker import rebuild
from .weighing import weight

_LONGEST_INLINE = 2000
_TRACE_PREVIEW_CHARS = 200


class StateSaver:
    """`save_state` and `load_state` for several values in the same round trips.

    With a `codec` they may be any objects. With no `threshold_chars`, nothing is offloaded.
    `for_traces` is for what people read and no one trims: it keeps previews, and stores each
    large value only once. `strict` is for moving what is already saved: a save raises where it
    would go inline, and a load reads from the store itself, past every cache.
    """

    def __init__(
        self,
        codec: Codec | None = None,
        *,
        threshold_chars: int | None = 2000,
        for_traces: bool = False,
        strict: bool = False,
    ) -> None:
        if threshold_chars is not None and threshold_chars < 0:
            raise ValueError("The threshold must not be negative.")
        self._codec, self._threshold = codec, threshold_chars
        self._for_traces, self._strict = for_traces, strict
        self._dumps = ProcessLocal(partial(Dumps, self._dump))
        self._capacity = 0
        longest = min(threshold_chars or _LONGEST_INLINE, _LONGEST_INLINE)
        self._policy = Policy.for_traces(longest) if for_traces else Policy.for_state(longest)

    @staticmethod
    def is_offloaded(saved: object) -> bool:
        """Return True if a load would do more than pass the value on."""
        return envelope.is_envelope(saved)

    # Saving

    def save(self, values: Sequence[Any], scope: Scope) -> list[Any]:
        """Return the values as they are to be saved, having stored all that those refer to.

        All are serialised before the first request.
        """
        data, saved = self._serialise(values, scope), None
        if large := self._large(data):
            store = partial(self._store, large, scope)
            saved = store() if self._strict else try_offloading(scope, store)
        else:
            scope.record_use()
        return self._assemble(values, data, scope, saved or {})

    async def asave(self, values: Sequence[Any], scope: Scope) -> list[Any]:
        """Like `save`. The values are serialised before anything else on the loop can run."""
        data, saved = self._serialise(values, scope), None
        if large := self._large(data):
            attempt = to_thread if self._strict else atry_offloading
            saved = await attempt(scope, partial(self._store, large, scope))
        elif scope.is_use_due():
            await to_thread(scope, scope.record_use)
        return self._assemble(values, data, scope, saved or {})

    def draft(self, values: Sequence[Any], scope: Scope, *, lasting: Collection[int] = ()) -> Draft:
        """Serialise the values, for a save that does not wait for the store unless it must.

        `lasting` has the positions of those that are likely to be saved again as they are.
        """
        return self._draft(values, self._serialise(values, scope), scope, lasting)

    async def adraft(
        self,
        values: Sequence[Any],
        find_scope: Callable[[], Awaitable[Scope]],
        *,
        lasting: Collection[int] = (),
    ) -> Draft:
        """Like `draft`, for a scope that must be awaited. The values are serialised before that."""
        data = [*map(self._data_of, values)]
        self._use(scope := await find_scope())
        return self._draft(values, data, scope, lasting)

    def _draft(
        self, values: Sequence[Any], data: list[Any], scope: Scope, lasting: Collection[int]
    ) -> Draft:
        return Draft(
            scope,
            self._large(data),
            lambda n: self._policy_for(data[n]),
            lasting,
            partial(self._assemble, values, data, scope),
            self._threshold or 0,
        )

    def _serialise(self, values: Sequence[Any], scope: Scope) -> list[Any]:
        self._use(scope)
        return [*map(self._data_of, values)]

    def _use(self, scope: Scope) -> None:
        """Raise if state cannot be saved in the scope. Its cache sets how many dumps are kept."""
        if not isinstance(scope, Scope):
            raise TypeError(f"State is saved in a scope, and this is a {type(scope).__name__}.")
        if not adapt(scope).shares_equal_values:
            raise ValueError(OVERRIDES_PUT)
        self._capacity = scope.cache.capacity

    def _data_of(self, value: Any) -> Any:
        """Return a copy that no one can change, or None for a value that is passed on as it is."""
        is_scalar = isinstance(value, str | int | float | None) and type(value) is not str
        if (self._threshold is None or is_scalar) and not envelope.is_envelope(value):
            return None
        if self._codec and not isinstance(value, str):
            take_apart = partial(self._codec.take_apart, value)
            value = self._dumps.get().dump_each(take_apart, self._capacity)
        return envelope.escaped(value)

    def _dump(self, value: Any) -> Any:
        assert self._codec is not None
        return envelope.escaped(self._codec.dump(value))

    def _large(self, data: list[Any]) -> dict[int, Any]:
        """Return the serialised values that are over the threshold, by their position."""
        if (most := self._threshold) is None:
            return {}
        return {
            n: x for n, x in enumerate(data) if x is not None and weight(x, math.inf, most) > most
        }

    def _policy_for(self, data: Any) -> Policy:
        is_binary = self._codec is not None and self._codec.is_binary and not isinstance(data, str)
        return replace(self._policy, is_binary=is_binary)

    def _store(self, large: dict[int, Any], scope: Scope) -> Saved:
        policies = {n: self._policy_for(data) for n, data in large.items()}
        planners = [Planner(data, policies[n]) for n, data in large.items()]

        def store(writer: Writer) -> list[Any]:
            source = Source(writer.lengths, writer.find, writer.put)
            return plan_and_store(planners, Blocks(scope, source))

        plans = scope.write(store, needs_recent_listing=self._for_traces)
        preview_chars = _TRACE_PREVIEW_CHARS if self._for_traces else 0
        return {
            n: seal_plan(plan, policies[n], isinstance(large[n], str), preview_chars)
            for n, plan in zip(large, plans, strict=True)
        }

    def _assemble(
        self, values: Sequence[Any], data: list[Any], scope: Scope, saved: Saved
    ) -> list[Any]:
        """Return each value's envelope, or else the value as it was when the save began."""

        def inline(value: Any, serialised: Any) -> Any:
            if envelope.is_envelope(value):
                if self._policy_for(serialised).is_binary:
                    return envelope.seal_binary(serialised)
                return envelope.seal(_without_items(serialised), isinstance(value, str))
            if self._codec is None or isinstance(serialised, str | None):
                return value
            if _without_items(serialised) == _without_items(self._data_of(value)):
                return value
            return self._put_together(envelope.unescaped(serialised), scope)

        return [saved[n] if n in saved else inline(v, data[n]) for n, v in enumerate(values)]

    # Loading

    def load(self, saved: Sequence[Any], scope: Store) -> list[Any]:
        """Return the values that were saved. What was not offloaded is passed on."""
        sealed = {n: value for n, value in enumerate(saved) if envelope.is_envelope(value)}
        if not sealed:
            return list(saved)

        def read(reader: restore.Reader) -> list[Any]:
            values = list(saved)
            unsealed = [*map(envelope.unseal, sealed.values())]
            prefetched = [marker for elements in unsealed for marker in elements[1:]]
            contents = reader.hydrate([elements[0] for elements in unsealed] + prefetched)
            for n, data in zip(sealed, contents, strict=False):
                values[n] = envelope.unescaped(data)
                if not isinstance(saved[n], str):
                    values[n] = self._put_together(values[n], scope)
            return values

        return restore.read_state(scope, read, is_cached=not self._strict)

    async def aload(self, saved: Sequence[Any], scope: Store) -> list[Any]:
        if not any(map(envelope.is_envelope, saved)):
            return list(saved)
        return await to_thread(scope, self.load, saved, scope)

    def load_page(self, saved: Any, scope: Store, *, last: int, skip: int = 0) -> list[Any]:
        """Return up to `last` items of a saved list, in order, leaving out the final `skip`.

        It reads only the blocks that hold them. Raises `TypeError` if the value is no list.
        """
        if operator.index(last) < 0 or operator.index(skip) < 0:
            raise ValueError("last and skip must not be negative.")

        def read(reader: restore.Reader) -> list[Any] | None:
            page = reader.page(envelope.content_of(saved), last, skip)
            if not page:
                return page
            return list(self._put_together(envelope.unescaped(page), scope))

        if envelope.is_envelope(saved) and not isinstance(saved, str):
            page = restore.read_state(scope, read, is_cached=not self._strict)
            if page is not None:
                return page
        (whole,) = self.load([saved], scope)
        if not isinstance(whole, list):
            raise TypeError(f"Only a list has pages, and this is a {type(whole).__name__}.")
        end = max(len(whole) - skip, 0)
        return whole[max(end - last, 0) : end]

    def _put_together(self, data: Any, scope: Store) -> Any:
        if self._codec is None:
            return data
        loaded = Batch([], [])
        value = self._codec.put_together(data, partial(_load_item, self._codec.load, loaded))
        self._dumps.get().note_loaded(loaded, scope.cache.capacity)
        return value


def _load_item(load: Callable[[Any], Any], loaded: Batch, data: Any) -> Any:
    """Return a new object from an item or from plain data, and add the pair to `loaded`."""
    if type(data) is not Item:
        item = Item(envelope.escaped(data))
    elif type((item := data).data) in (bytes, memoryview):
        data = bytes(item.data)
    else:
        data = envelope.unescaped(item.data)
    value = load(data)
    loaded.add(value, item)
    return value


def _without_items(data: Any) -> Any:
    return rebuild(data, lambda leaf, _: rebuild(leaf.data) if type(leaf) is Item else leaf)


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
