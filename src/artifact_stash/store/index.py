"""What a process knows of one scope, and the writer's half of the gc protocol."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

from .. import ids
from ..errors import AccessDeniedError, ArtifactNotFoundError, ArtifactStoreError, IntegrityError
from ..repository import HEARTBEAT_TRUST, ListedScope, Repository
from ..runtime.deadline import Deadline

LISTING_TRUST = 2.0
_PAUSE_AFTER_FAILURE = 300.0


class Presence:
    """What is worth remembering of a scope for longer than its listing. It is small."""

    __slots__ = ("handle", "heartbeat", "is_in_use", "next_touch", "noticed", "soundness")

    def __init__(self) -> None:
        self.heartbeat = self.next_touch = Deadline(0)
        self.handle = ""
        """Of the latest heartbeat."""
        self.is_in_use = False
        """Whether saved state has been loaded from it since that heartbeat."""
        self.noticed: set[str] = set()
        self.soundness: dict[str, bool] = {}
        """Of the few artifacts that have failed verification, or had to prove themselves."""


class Claim:
    """The artifact for one content key. The threads that want the same new value share one."""

    __slots__ = ("__weakref__", "artifact_id", "lock")

    def __init__(self) -> None:
        self.artifact_id: str | None = None
        self.lock = threading.Lock()


class ScopeIndex:
    """A scoped id holds its content key, so the scope's listing is its index."""

    def __init__(self, repository: Repository, name: str, presence: Presence) -> None:
        self._repository = repository
        self._name = name
        self._scope_key = ids.key_for(name)
        self._presence = presence
        self._lock = threading.Lock()
        self._claims: WeakValueDictionary[str, Claim] = WeakValueDictionary()
        self._listing = self._check = Deadline(0)
        self._listed_under = ""  # the heartbeat after which the listing was made
        self._taken_under = ""  # or beside which it was glimpsed
        self._oldest: str | None = None  # a clear that takes any of the artifacts takes this one
        self._failure: ArtifactStoreError | None = None
        self._named = False
        self._glimpsed: set[str] = set()  # content keys from a listing that is too early for reuse
        self._ancestors: set[str] = set()
        self._sizes: dict[str, int] = {}  # of the artifacts that are whole
        self._by_content: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def arrival(self) -> str | None:
        """Stays the same for as long as this writer's protection from gc has had no gap."""
        return None if self._presence.heartbeat.passed() else self._presence.handle

    def claim(self, wanted: list[tuple[str, int]], carrying: bool = False) -> list[str | Claim]:
        """For each content key and size: an artifact that no collector can be about to delete, or
        else the claim under which to store one.

        `carrying` is for blocks and parts, which no one deletes singly. They need no new listing.
        """
        with self._after(lambda: self._prepare_to_write(wanted, carrying)):
            return [
                self._reusable(content_key, size) or self._claims.setdefault(content_key, Claim())
                for content_key, size in wanted
            ]

    def recall(self, wanted: list[tuple[str, int]]) -> list[str | None]:
        """As `claim`, by however old a listing. It is for what has another copy."""
        with self._lock:
            is_live = self.arrival is not None and self._taken_under == self.arrival
            return [
                self._reusable(key, size) if is_live and key not in self._glimpsed else None
                for key, size in wanted
            ]

    def announce_writer(self) -> None:
        """Before any write that is not a put. It also records the scope's name."""
        self.claim([])

    def sizes(self, artifact_ids: Iterable[str]) -> list[int | None]:
        """Of those that a recent listing has, whole."""
        with self._after(self._prepare_to_read):
            return list(map(self._sizes.get, artifact_ids))

    def copies_of(self, artifact_ids: Iterable[str]) -> dict[str, str | None]:
        """For each id of a recorded ancestor's, this scope's artifact with the same content."""
        if not self._sizes:  # it may have been made a fork since
            self.forget_listing()
        with self._after(self._prepare_to_read):
            return {
                artifact_id: self._best(self._listed(ids.content_key_of(artifact_id)))
                for artifact_id in artifact_ids
                if ids.scope_key_of(artifact_id) in self._ancestors
            }

    def is_touch_due(self) -> bool:
        return self._presence.heartbeat.passed() and self._presence.next_touch.passed()

    def touch(self, patient: bool) -> None:
        """Count as use, if the scope holds anything. If `patient`, leave a failure time to pass."""
        presence = self._presence

        def announce_if_in_use() -> None:
            if presence.heartbeat.passed():
                if presence.is_in_use or self._repository.catalog.holds_artifacts(self._scope_key):
                    self._arrive(glimpse=False)
                else:  # whoever fills it has used it
                    presence.next_touch = Deadline(HEARTBEAT_TRUST)

        if self.is_touch_due() if patient else presence.heartbeat.passed():
            with self._after(announce_if_in_use):
                pass

    def add(self, artifact_id: str, size: int) -> None:
        with self._lock:
            self._add(artifact_id, size)
            self._claims.pop(ids.content_key_of(artifact_id), None)

    def note_loaded(self, fetched: dict[str, int], arrival: str | None) -> None:
        """What was read from the store since `arrival` is as good as listed."""
        self._presence.is_in_use = True
        if fetched and arrival and self._lock.acquire(blocking=False):  # a load waits for no save
            if arrival == self.arrival:
                for artifact_id, size in fetched.items():
                    self._add(artifact_id, size)
            self._lock.release()

    def forget(self, artifact_ids: Iterable[str]) -> None:
        with self._lock:
            for artifact_id in artifact_ids:
                self._sizes.pop(artifact_id, None)

    def mark_damaged(self, artifact_id: str) -> None:
        """Never reuse an artifact that failed verification: a put of its value makes a new one."""
        self._presence.soundness[artifact_id] = False

    def forget_listing(self) -> None:
        with self._lock:
            self._listing = Deadline(0)

    def reset(self) -> None:
        with self._lock:
            self._presence.heartbeat = self._listing = Deadline(0)
            self._presence.is_in_use = False

    def _reusable(self, content_key: str, size: int) -> str | None:
        noticed = self._presence.noticed
        listed = self._listed(content_key)
        best = self._best([i for i in listed if self._sizes[i] == size and i not in noticed])
        return best if best and self._presence.soundness.get(best, True) else None

    def _listed(self, content_key: str) -> list[str]:
        return [i for i in self._by_content.get(content_key, ()) if i in self._sizes]

    def _best(self, equals: list[str]) -> str | None:
        """One of two may be the other's replacement, and only reading tells which is damaged."""
        if len(equals) > 1:
            equals = [next(filter(self._is_sound, equals), equals[0])]
        return equals[0] if equals else None

    def _is_sound(self, artifact_id: str) -> bool:
        soundness = self._presence.soundness
        if artifact_id not in soundness:
            try:
                self._repository.verify(self._repository.record(artifact_id))
                soundness[artifact_id] = True
            except (ArtifactNotFoundError, IntegrityError):
                soundness[artifact_id] = False
            except AccessDeniedError:  # a writer may lack the right to read
                soundness[artifact_id] = True
        return soundness[artifact_id]

    @contextmanager
    def _after(self, prepare: Callable[[], None]) -> Iterator[None]:
        """Hold the lock, having made the requests that `prepare` finds necessary."""
        earlier_failure = self._failure
        with self._lock:
            # Threads that queued behind a failed attempt share its error, instead of each
            # waiting out the same outage in turn.
            if self._failure is not None and self._failure is not earlier_failure:
                raise copy.copy(self._failure) from self._failure.__cause__
            try:
                prepare()
            except ArtifactStoreError as error:
                self._failure = error
                self._presence.next_touch = Deadline(_PAUSE_AFTER_FAILURE)
                raise
            yield

    def _prepare_to_read(self) -> None:
        if self._listing.passed():
            self._list()

    def _prepare_to_write(self, wanted: list[tuple[str, int]], carrying: bool) -> None:
        # A loop, because the process may have slept through its heartbeat at any step.
        while True:
            if self._presence.heartbeat.passed():
                is_new = not (self._by_content or self._presence.is_in_use or carrying)
                self._arrive(glimpse=self._repository.remote and is_new)
            elif carrying and self._check.passed():
                self._rule_out_a_clear()
            elif (
                self._listed_under != self._presence.handle
                if carrying
                else self._listing.passed() or self._was_only_glimpsed(wanted)
            ):
                self._list()
            elif not self._named:
                self._repository.signals.write_new_name(self._name)
                self._named = True
            else:
                return

    def _rule_out_a_clear(self) -> None:
        """One that is under way has a notice. One that has ended took the oldest artifact, and
        our heartbeat too unless it listed before that was written."""
        repository, presence, oldest = self._repository, self._presence, self._oldest
        presence.noticed |= repository.signals.noticed_ids(self._scope_key)
        try:
            if not all(
                repository.workers.both(
                    lambda: repository.signals.is_there(presence.handle),
                    lambda: oldest is None or repository.exists(oldest),
                )
            ):
                presence.heartbeat = Deadline(0)
        except AccessDeniedError:  # a writer may lack the right to read
            self._listed_under = ""
        self._check = Deadline(LISTING_TRUST)

    def _was_only_glimpsed(self, wanted: list[tuple[str, int]]) -> bool:
        return bool(self._glimpsed) and any(key in self._glimpsed for key, _ in wanted)

    def _arrive(self, glimpse: bool) -> None:
        """Write a heartbeat, and then read the notices. Reuse needs a listing made after that.

        A `glimpse` is an earlier one, in the same round trips, which can still rule reuse out.
        """
        repository, signals, key = self._repository, self._repository.signals, self._scope_key
        heartbeat, self._listing = Deadline(HEARTBEAT_TRUST), Deadline(0)
        scope, handle = repository.workers.both(
            lambda: repository.catalog.scope_if_small(key) if glimpse else None,
            lambda: signals.write_heartbeat(key),
        )
        is_named, self._presence.noticed = repository.workers.both(
            lambda: scope is not None and self._secure_name(scope), lambda: signals.noticed_ids(key)
        )
        self._presence.heartbeat, self._presence.handle = heartbeat, handle
        self._check, self._presence.is_in_use = Deadline(LISTING_TRUST), False
        if scope is not None:
            self._take(scope)
            self._named, self._glimpsed = is_named, set(self._by_content)

    def _secure_name(self, scope: ListedScope) -> bool:
        """One that was listed before our heartbeat may have been collected since."""
        signals = self._repository.signals
        if scope.named_at is None:
            signals.write_new_name(self._name)
            return True
        with suppress(AccessDeniedError):  # a writer may lack the right to read
            return signals.read_name(self._scope_key) is not None
        return False

    def _list(self) -> None:
        self._take(self._repository.catalog.scope(self._scope_key))
        self._listed_under = self._presence.handle

    def _take(self, scope: ListedScope) -> None:
        self._glimpsed, self._taken_under = set(), self._presence.handle
        self._named, self._ancestors = scope.named_at is not None, scope.ancestors()
        self._sizes, self._by_content = {}, {}
        # Sorted, so that every process picks the same one of two duplicates.
        for artifact_id, listed in sorted(scope.artifacts.items()):
            if listed.whole and not listed.has_empty_sidecar:
                self._add(artifact_id, listed.size or 0)
        reusable = self._sizes.keys() - self._presence.noticed
        self._oldest = min(
            reusable, key=lambda i: (scope.artifacts[i].committed_at, i), default=None
        )
        # From its end: a listing that took two seconds would otherwise never be of use.
        self._listing = Deadline(LISTING_TRUST)

    def _add(self, artifact_id: str, size: int) -> None:
        if artifact_id not in self._sizes:
            self._by_content.setdefault(ids.content_key_of(artifact_id), []).append(artifact_id)
        self._sizes[artifact_id] = size
        self._oldest = self._oldest or artifact_id
