"""What the scopes of one store remember, in bounded memory."""

from __future__ import annotations

import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from .. import ids, media
from ..driver.source import MIB
from ..model import ArtifactRef, ArtifactStat, normalise_metadata
from ..repository import Repository
from ..runtime.deadline import Deadline
from .index import LISTING_TRUST, Presence, ScopeIndex

DEFAULT_CAPACITY = 64 * MIB
LARGEST_PAYLOAD = 8 * MIB
_ENTRY_OVERHEAD = 2048
_IN_USE_SECONDS = 60.0
_FEWEST_LISTINGS = 64
_MOST_LISTINGS = 2000
_BYTES_PER_FACT = 400  # a listed artifact, or what planning knows of one item
_RECENT_SCOPES = 20_000
_RECENT_DERIVED = 1000
T = TypeVar("T")


@dataclass(slots=True, eq=False, repr=False)
class CachedPayload:
    value: bytes | str  # a str for UTF-8 text, which each turn would decode and hash again
    size: int
    digest: str
    stat: ArtifactStat | None  # hydration reads no sidecar
    weight: int = 0
    used: float = 0.0
    confirmed: Deadline = field(default_factory=lambda: Deadline(LISTING_TRUST))
    """Until then, a load of saved state takes it to be still stored."""
    _last_put: tuple[tuple[str, str], dict[str, Any], str] | None = None

    def describe_put(self, media_type: str, metadata: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """The stored metadata and the content key of this value, which every turn asks for anew."""
        last, label = self._last_put, (media_type, repr(metadata))
        if last is None or last[0] != label:
            stored = {**normalise_metadata(metadata), "sha256": self.digest}
            last = (label, stored, ids.content_key_for(media_type, stored))
            self._last_put = last if len(label[1]) < _ENTRY_OVERHEAD // 4 else None
        return last[1:]

    def value_for(self, ref: ArtifactRef) -> bytes | str | None:
        """The payload, if it is the one that the ref describes."""
        if type(ref) is ids.ShortRef:
            content_key = self.describe_put(ref.media_type, ref.metadata)[1]
            matches = content_key == ids.content_key_of(ref.artifact_id)
        else:
            matches = self.digest == ids.digest_in(ref.metadata)
        if not matches or self.size != ref.size_bytes:
            return None
        return self.value if ref.media_type == media.TEXT else self.data

    @property
    def data(self) -> bytes:
        return self.value if isinstance(self.value, bytes) else media.encode(self.value, media.TEXT)


class Recent:
    """A bounded dict that is quick and needs no lock. When one half is full, the other goes."""

    def __init__(self, most: int) -> None:
        self._most, self._weight = most // 2, 0
        self._newer: dict[Hashable, tuple[Any, int]] = {}
        self._older: dict[Hashable, tuple[Any, int]] = {}

    def get(self, key: Hashable) -> Any:
        if not (found := self._newer.get(key)) and (found := self._older.get(key)):
            self.put(key, *found)
        return found[0] if found else None

    def put(self, key: Hashable, value: object, weight: int = 1) -> None:
        if self._weight >= self._most:
            self._older, self._newer, self._weight = self._newer, {}, 0
        self._newer[key] = value, weight
        self._weight += weight


class ScopeCache:
    """Verified payloads, and the indexes of the scopes in use."""

    def __init__(self, repository: Repository, capacity: int) -> None:
        self._repository, self.capacity = repository, capacity
        self._most_facts = max(capacity, DEFAULT_CAPACITY) // 2 // _BYTES_PER_FACT
        self.layouts = Recent(self._most_facts)
        """What planning has worked out. Each key holds its scope's."""
        self._lock = threading.Lock()
        self._payloads: OrderedDict[str, CachedPayload] = OrderedDict()
        self._by_value: dict[type, dict[str | bytes, CachedPayload]] = {str: {}, bytes: {}}
        self._weight = 0
        self._indexes: WeakValueDictionary[str, ScopeIndex] = WeakValueDictionary()
        self._recent: OrderedDict[str, ScopeIndex] = OrderedDict()  # these outlive their handles
        self._presences: OrderedDict[str, Presence] = OrderedDict()
        self._derived: OrderedDict[str, Any] = OrderedDict()

    def index(self, name: str) -> ScopeIndex:
        scope_key = ids.key_for(name)
        with self._lock:
            presence = self._presences.get(scope_key) or Presence()
            if (index := self._indexes.get(scope_key)) is None:
                index = self._indexes[scope_key] = ScopeIndex(self._repository, name, presence)
                listed = sum(map(len, self._recent.values()))
                while listed > self._most_facts and len(self._recent) > _FEWEST_LISTINGS:
                    listed -= len(self._recent.popitem(last=False)[1])
            _remember(self._presences, scope_key, presence, _RECENT_SCOPES)
            _remember(self._recent, scope_key, index, _MOST_LISTINGS)
        return index

    def derived(self, artifact_id: str, derive: Callable[[], T]) -> T:
        """Something small that is worked out from an artifact, such as where its lines are."""
        found: T = self._derived.get(artifact_id) or derive()
        with self._lock:
            _remember(self._derived, artifact_id, found, _RECENT_DERIVED)
        return found

    def payloads(self, artifact_ids: Sequence[str]) -> list[CachedPayload | None]:
        now = time.monotonic()
        with self._lock:
            found = list(map(self._payloads.get, artifact_ids))
            for artifact_id, cached in zip(artifact_ids, found, strict=True):
                if cached:
                    cached.used = now
                    self._payloads.move_to_end(artifact_id)
        return found

    def with_value(self, value: str | bytes) -> CachedPayload | None:
        """Any scope's payload that is this value. It remembers its hash, so this is quick."""
        return self._by_value.get(type(value), {}).get(value)

    def keep(self, artifact_id: str, cached: CachedPayload) -> None:
        metadata = repr(cached.stat.ref.metadata) if cached.stat else ""
        weight = sys.getsizeof(cached.value) + len(metadata) + _ENTRY_OVERHEAD
        now = time.monotonic()
        with self._lock:
            self._drop(artifact_id)
            while self._weight + weight > self.capacity:
                oldest = next(iter(self._payloads), None)
                # A history is read from start to end on each turn. If it outgrew the cache,
                # plain LRU would evict each payload just before its next use.
                if oldest is None or now - self._payloads[oldest].used < _IN_USE_SECONDS:
                    return
                self._drop(oldest)
            cached.weight, cached.used = weight, now
            self._payloads[artifact_id] = cached
            self._by_value[type(cached.value)][cached.value] = cached
            self._weight += weight

    def forget(self, artifact_ids: Iterable[str]) -> None:
        for artifact_id in artifact_ids:
            with self._lock:
                self._drop(artifact_id)
                index = self._indexes.get(ids.scope_key_of(artifact_id) or "")
            if index is not None:
                index.forget([artifact_id])

    def release(self) -> None:
        with self._lock:
            self._payloads.clear()
            self._by_value = {str: {}, bytes: {}}
            self._recent.clear()
            self._presences.clear()
            self.layouts = Recent(self._most_facts)
            self._weight = 0

    def _drop(self, artifact_id: str) -> None:
        if dropped := self._payloads.pop(artifact_id, None):
            self._weight -= dropped.weight
            self._by_value[type(dropped.value)].pop(dropped.value, None)


def _remember(recent: OrderedDict[str, Any], key: str, value: object, most: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > most:
        recent.popitem(last=False)
