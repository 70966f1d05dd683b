"""What a listing means: the one place where objects become artifacts and scopes.

An artifact is committed if its sidecar exists, whatever that holds, so gc never takes its data for
debris. To be listed or reused, it must also have its data.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .. import ids
from ..backends.contract import ObjectInfo
from . import layout
from .objects import ListedObject


@dataclass(slots=True, repr=False)
class ListedArtifact:
    """An artifact as a listing shows it. Times are the backend's."""

    size: int | None = None
    """The size of the payload. None if the data is absent."""
    stored_size: int = 0
    """The size of the data, as it is stored."""
    data_names: tuple[str, ...] = ()
    """The names of its data objects: one, unless copies with different compression raced."""
    modified: float = 0.0
    committed_at: float | None = None
    has_empty_sidecar: bool = False

    @property
    def committed(self) -> bool:
        """True if it has a sidecar, even a damaged one. If not, it is debris or a running put."""
        return self.committed_at is not None

    @property
    def is_complete(self) -> bool:
        """True if it has both its data and its sidecar."""
        return self.committed_at is not None and self.size is not None

    @property
    def compressed(self) -> bool:
        return any(name != layout.DATA for name in self.data_names)

    def add(self, kind: str, info: ObjectInfo) -> None:
        """Take in one of the artifact's objects."""
        self.modified = max(self.modified, info.modified)
        if kind == layout.DATA:
            name = sys.intern(info.key.rpartition("/")[2])
            self.data_names += (name,)
            self.stored_size += info.size
            # An empty object is damaged if its name claims a size, so the name is not believed.
            claimed_size = layout.size_in(name) if info.size else None
            self.size = claimed_size or info.size
        else:
            self.committed_at = info.modified
            self.has_empty_sidecar = info.size == 0


@dataclass(slots=True, eq=False, repr=False)
class ListedScope:
    """One scope, or the unscoped artifacts, as a listing shows it.

    Heartbeats, notices and ancestry map each object's key to the time it was written.
    """

    artifacts: dict[str, ListedArtifact] = field(default_factory=dict)
    heartbeats: dict[str, float] = field(default_factory=dict)
    notices: dict[str, float] = field(default_factory=dict)
    ancestry: dict[str, float] = field(default_factory=dict)
    named_at: float | None = None
    epoch_at: float | None = None
    slots: dict[layout.Slot, float] = field(default_factory=dict)
    """When each record of a named version was written."""

    def ancestors(self) -> set[str]:
        """Return the keys of the scopes from which this one was forked."""
        return set(map(layout.ancestor_in, self.ancestry))

    def stored_ids(self) -> dict[str | None, str]:
        """Return, by content id, the id of one complete artifact that has that content."""
        complete = [i for i, listed in self.artifacts.items() if listed.is_complete]
        return {ids.content_id_of(i): i for i in sorted(complete, reverse=True)}

    def slots_by_name(self) -> dict[str, list[layout.Slot]]:
        """Return each name's slots in order, by the name's key."""
        by_name = defaultdict(list)
        for slot in sorted(self.slots):
            by_name[slot.name_key].append(slot)
        return dict(by_name)

    def uncommitted(self) -> list[str]:
        """Return the ids that have data and no sidecar."""
        return [artifact_id for artifact_id, a in self.artifacts.items() if not a.committed]

    def last_use(self) -> float | None:
        """Return when anything but a notice was last written, or None if there is nothing."""
        times = [listed.modified for listed in self.artifacts.values()]
        times += [*self.heartbeats.values(), *self.ancestry.values(), *self.slots.values()]
        times += [time for time in (self.named_at, self.epoch_at) if time is not None]
        return max(times, default=None)

    def add(self, parsed: layout.ParsedKey, info: ObjectInfo) -> None:
        """Take in one of the scope's objects."""
        if parsed.artifact_id:
            self.artifacts.setdefault(parsed.artifact_id, ListedArtifact()).add(parsed.kind, info)
        elif parsed.kind == layout.NAME:
            self.named_at = info.modified
        elif parsed.kind == layout.EPOCH:
            self.epoch_at = info.modified
        elif parsed.kind == layout.HEARTBEATS:
            self.heartbeats[info.key] = info.modified
        elif parsed.kind == layout.ANCESTORS:
            self.ancestry[info.key] = info.modified
        elif parsed.kind == layout.VERSIONS:
            self.slots[layout.slot_at(info.key)] = info.modified
        else:
            self.notices[info.key] = info.modified


@dataclass(slots=True)
class Tombstones:
    """What the deleters of one scope's threads have left, each with the time it was written."""

    owners: dict[str, float] = field(default_factory=dict)
    intents: dict[str, float] = field(default_factory=dict)
    """The erasures that are unfinished, by the key of their database."""

    def newest(self) -> float:
        return max([*self.owners.values(), *self.intents.values()], default=0.0)


class Inventory:
    """A whole listing. `scopes` and `tombstones` are by scope key, with None for no scope."""

    def __init__(self, listing: Iterable[ListedObject]) -> None:
        self.scopes: defaultdict[str | None, ListedScope] = defaultdict(ListedScope)
        self.tombstones: defaultdict[str, Tombstones] = defaultdict(Tombstones)
        for parsed, info in listing:
            if parsed.kind == layout.TOMBSTONES:
                scope_key, name, is_intent = layout.tombstone_at(info.key)
                found = self.tombstones[scope_key]
                (found.intents if is_intent else found.owners)[name] = info.modified
            else:
                self.scopes[parsed.scope_key].add(parsed, info)

    def artifacts(self) -> Iterator[tuple[str, ListedArtifact]]:
        for scope in self.scopes.values():
            yield from scope.artifacts.items()

    def committed(self) -> list[str]:
        """Return the ids that have a sidecar."""
        return [artifact_id for artifact_id, listed in self.artifacts() if listed.committed]

    def find(self, artifact_id: str) -> ListedArtifact | None:
        scope = self.scopes.get(ids.scope_key_of(artifact_id))
        return scope.artifacts.get(artifact_id) if scope else None


def complete_artifacts(
    listing: Iterable[ListedObject], last_use: dict[str | None, float] | None = None
) -> Iterator[tuple[str, ListedArtifact]]:
    """Yield each artifact once the listing has shown both its objects, in bounded memory.

    `last_use` is filled in for each scope, as `ListedScope.last_use` would give it.
    """
    pending = ListedScope()
    for parsed, info in listing:
        if last_use is not None and parsed.kind != layout.NOTICES:
            last_use[parsed.scope_key] = max(last_use.get(parsed.scope_key, 0), info.modified)
        if parsed.artifact_id:
            pending.add(parsed, info)
            if pending.artifacts[parsed.artifact_id].is_complete:
                yield parsed.artifact_id, pending.artifacts.pop(parsed.artifact_id)
