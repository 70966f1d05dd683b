"""Erasing one thread's part of a scope, beside uploads, other databases, and being killed.

Before the rows go, the deleter writes an intent and then a tombstone for each of the thread's
owners. A tombstone tells uploaders to withdraw, and stays for a day. The intent says that the
erasure is unfinished, and is removed last. It names the database, since no other one can tell
whether the rows are gone. docs/reference/protocols.md has the steps.

gc and `expire` delete what was committed in the two hours after its owner's tombstone. They remove
a tombstone after a day, unless an intent remains and the scope holds something. If an intent's rows
are still there after a day, `expire` cancels that erasure. A copy or a fork carries no tombstones,
and removes the destination's for each owner whose state it brings back.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from .. import ids, labels
from ..errors import ArtifactNotFoundError, IntegrityError
from ..repository import HEARTBEAT_RESPECT, ListedArtifact, ListedScope, Repository, Tombstones
from ..runtime.deadline import DAY
from . import clearing

if TYPE_CHECKING:
    from .scope import Scope
    from .store import Store

_CLOCK_SKEW = 300.0


class Erasure:
    """The store's side of deleting one thread. `database` is any text that tells it from others.

    Call `begin`, delete the rows, and call `survey` and then `finish`. If the rows stay, call
    `cancel`. To take over from a deleter that was killed, start with `survey`.
    """

    def __init__(self, scope: Scope, database: str) -> None:
        self.scope = scope
        self.owners: set[str] = set()
        """The owners whose state is to go."""
        self._repository, self._signals = scope.repository, scope.repository.signals
        self._database = ids.key_for(database)
        self._earlier: ListedScope | None = None
        self._listing = ListedScope()
        self._state_of: dict[str, list[str]] = {}

    def find_owners(self) -> set[str]:
        """Return the owners that the scope shows. Ask the database which of them are its own."""
        self._earlier = self._repository.catalog.scope(self.scope.scope_key)
        return set(_ids_by_owner(self._earlier))

    def begin(self, owners: Iterable[str]) -> None:
        """Write the intent, and then a tombstone for each of the thread's owners."""
        self.owners = set(owners)
        self._signals.write_intent(self.scope.scope_key, self._database)
        write_tombstone = partial(self._signals.write_tombstone, self.scope.scope_key)
        self._repository.workers.each(write_tombstone, self.owners)

    def cancel(self) -> None:
        """Remove what `begin` wrote. The intent stays if an earlier erasure still needs it."""
        scope_key = self.scope.scope_key
        self._signals.remove_tombstones(scope_key, self.owners)
        shown = _ids_by_owner(self._earlier or self._listing)
        if not self._tombstones().owners.keys() & shown.keys():
            self._signals.remove_intents(scope_key, [self._database])

    def survey(self) -> None:
        """Take the one listing from which `finish` decides, and add earlier erasures' owners."""
        self._listing = clearing.survey(self.scope)
        self._state_of = state_by_owner(self._repository, self._listing, self.owners)
        if self._earlier is None or self._state_of.keys() - self.owners:
            tombstones = self._tombstones()
            # While another database has an intent here, a tombstone's rows may still exist.
            if tombstones.intents.keys() <= {self._database}:
                self.owners |= tombstones.owners.keys()

    def other_owners(self) -> set[str]:
        """Return the owners in the survey that keep the scope from being cleared.

        An ephemeral one does so only if it came during this erasure, as the same thread begun anew.
        """
        were_there = _ids_by_owner(self._earlier or self._listing)
        return {
            owner
            for owner in self._state_of.keys() - self.owners
            if not (is_ephemeral(owner) and owner in were_there)
        }

    def finish(self, *, is_shared: bool = False) -> int:
        """Delete what the survey showed, and return how many artifacts of no known owner stay.

        If there is another owner, or the caller knows that the scope `is_shared`, only the state
        of `owners` goes.
        """
        listing = self._listing
        ours = {i for owner in self.owners for i in self._state_of.get(owner, ())}
        is_all_ours = ours == listing.artifacts.keys() and not listing.slots
        if is_all_ours or not (is_shared or self.other_owners()):
            clearing.clear(self.scope, listing, abandoned=ours)
            unknown: set[str] = set()
        else:
            clearing.clear_part(self.scope, listing, ours)
            unknown = set(listing.artifacts).difference(*self._state_of.values())
            unknown &= (self._earlier or listing).artifacts.keys()
        self._signals.remove_intents(self.scope.scope_key, [self._database])
        return len(unknown)

    def age(self) -> timedelta | None:
        """Return how long ago this database began to erase the scope, or None if it has ended."""
        begun_at = self._tombstones().intents.get(self._database)
        return None if begun_at is None else timedelta(seconds=time.time() - begun_at)

    def _tombstones(self) -> Tombstones:
        return self._repository.catalog.tombstones_of(self.scope.scope_key)


def tend_tombstones(store: Store, database: str) -> list[str]:
    """Remove the tombstones that are spent, and return the scopes that `database` has yet to erase.

    It takes one listing, and makes no request for a scope that has no tombstone.
    """
    repository, database_key = store.repository, ids.key_for(database)
    unfinished = []

    def tend(scope_key: str, tombstones: Tombstones) -> None:
        if database_key in tombstones.intents:
            if (name := repository.signals.read_name(scope_key)) is not None:
                unfinished.append(name)
                return
        elif tombstones.newest() >= time.time() - DAY:
            return
        listing = repository.catalog.scope(scope_key)
        Remains(store, scope_key, tombstones, listing).sweep()

    found = repository.catalog.tombstones()
    repository.workers.each(lambda scope_key: tend(scope_key, found[scope_key]), found)
    return sorted(unfinished)


class Remains:
    """What erasures have left of one scope: their tombstones, and what was written under them."""

    def __init__(
        self, store: Store, scope_key: str, tombstones: Tombstones, listing: ListedScope
    ) -> None:
        self._store, self._scope_key = store, scope_key
        self._tombstones, self._listing = tombstones, listing
        self.late = _written_under(store.repository, scope_key, listing)
        """The artifacts whose uploaders were killed before they could withdraw them."""

    def sweep(self) -> None:
        """Delete what is `late`, and then the tombstones that are over a day old.

        Those of an unfinished erasure stay while the scope holds anything, for its database.
        """
        repository, tombstones, listing = self._store.repository, self._tombstones, self._listing
        day_ago = time.time() - DAY
        is_emptied = listing.artifacts.keys() <= self.late.keys() and not listing.slots
        if self.late:
            self._store.delete_many(self.late, lambda _: "its thread was erased during its upload")
            if is_emptied:
                repository.scopes.remove_signals(self._scope_key, listing)
        if tombstones.intents and not (is_emptied and tombstones.newest() < day_ago):
            return
        old = [owner for owner, written_at in tombstones.owners.items() if written_at < day_ago]
        repository.signals.remove_tombstones(self._scope_key, old)
        repository.signals.remove_intents(self._scope_key, tombstones.intents)


def _written_under(
    repository: Repository, scope_key: str, listing: ListedScope
) -> dict[str, ListedArtifact]:
    """Return the listed state that was committed after its owner's tombstone, which no row names.

    What a backup has brought back is told apart by its creation time, or by coming later than any
    upload could.
    """
    state_of = _ids_by_owner(listing)
    if not state_of:
        return {}
    tombstones = repository.catalog.tombstones_of(scope_key)
    if any(at > time.time() - HEARTBEAT_RESPECT for at in tombstones.intents.values()):
        return {}  # that erasure may yet be cancelled
    late = {}
    for owner, erased_at in tombstones.owners.items():
        for artifact_id in state_of.get(owner, ()):
            listed = listing.artifacts[artifact_id]
            delay = (listed.committed_at or 0) - erased_at
            # A bucket's times are whole seconds, so a tie counts once the rows are surely gone.
            is_after = delay > 0 or (delay == 0 and not tombstones.intents)
            is_in_time = is_after and delay <= HEARTBEAT_RESPECT
            if is_in_time and _created_at(repository, artifact_id) > erased_at - _CLOCK_SKEW:
                late[artifact_id] = listed
    return late


def revive(repository: Repository, scope_key: str, original: ListedScope) -> None:
    """Prepare an empty scope for copies of `original`, so that no earlier erasure takes them."""
    tombstones = repository.catalog.tombstones_of(scope_key)
    returning = tombstones.owners.keys() & _ids_by_owner(original).keys()
    repository.signals.remove_tombstones(scope_key, returning)
    repository.signals.remove_intents(scope_key, tombstones.intents)


def state_by_owner(
    repository: Repository, listing: ListedScope, known: Iterable[str] = ()
) -> dict[str, list[str]]:
    """Return the ids of each owner's state. One sidecar confirms an owner that is not `known`."""
    shown = _ids_by_owner(listing)
    for owner in shown.keys() - set(known):
        committed = [i for i in shown[owner] if listing.artifacts[i].committed]
        if _is_chance(repository, owner, committed):
            del shown[owner]
    return shown


def _ids_by_owner(listing: ListedScope) -> dict[str, list[str]]:
    by_owner = defaultdict(list)
    for artifact_id in listing.artifacts:
        if owner := labels.owner_in_id(artifact_id):
            by_owner[owner].append(artifact_id)
    return dict(by_owner)


def _is_chance(repository: Repository, owner: str, artifact_ids: Sequence[str]) -> bool:
    """Return True if the first sidecar that can be read does not name the owner."""
    for artifact_id in artifact_ids:
        try:
            return labels.owner_in(repository.describe(artifact_id).ref.metadata) != owner
        except (ArtifactNotFoundError, IntegrityError):
            continue
    return False


def _created_at(repository: Repository, artifact_id: str) -> float:
    """Return the time in an artifact's sidecar, or 0 if that cannot be read."""
    try:
        return datetime.fromisoformat(repository.describe(artifact_id).created_at).timestamp()
    except (ArtifactNotFoundError, IntegrityError, ValueError):
        return 0.0


def is_ephemeral(owner: str) -> bool:
    """Return True for the owner of state that lasts only as long as some process."""
    return owner.startswith("0")
