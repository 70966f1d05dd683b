"""Taking out of the garbage whatever is still referred to. Nothing here changes the store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing

from .. import ids
from ..errors import ArtifactNotFoundError, ArtifactStoreError, IntegrityError, UnsupportedError
from ..repository import Inventory, ListedArtifact, Repository
from ..runtime.progress import Progress
from .garbage import Garbage


class Marking:
    """It reads each artifact that stays once, and stops as soon as no garbage is left.

    If the scopes are self-contained it reads none, so debris goes only with its scope.
    """

    def __init__(
        self,
        repository: Repository,
        garbage: Garbage,
        progress: Progress | None,
        is_self_contained: bool,
    ) -> None:
        self.is_self_contained = is_self_contained
        if is_self_contained:
            garbage.debris.clear()
        self._repository = repository
        self._garbage = garbage
        self._progress = progress
        self._read: dict[str, ListedArtifact] = {}
        self._debris_in_use: set[str] = set()
        self.damaged: dict[str, str] = {}

    def spare(self, inventory: Inventory, referenced: Iterable[str] = ()) -> bool:
        """Spare what `referenced`, or any artifact that stays, refers to.

        False if one that stays vanished unread: its successor may refer to the same.
        """
        forks, complete, done = _Forks(inventory), True, 0
        for artifact_id in referenced:
            for meant in forks.meanings(artifact_id, None):
                self._keep(meant, "a ref that was given points into it")
        while self._garbage and not self.is_self_contained and (unread := self._unread(inventory)):
            total = done + len(unread)
            with closing(self._repository.workers.map(self._links, unread.items())) as results:
                for (holder, listed), links in zip(unread.items(), results, strict=True):
                    self._read[holder], complete = listed, complete and links is not None
                    for link in (links or set()) - {holder}:
                        for meant in forks.meanings(link, ids.scope_key_of(holder)):
                            self._keep(meant, f"{holder} stays, and refers to it")
                    if self._progress:
                        self._progress("Tracing", done := done + 1, total)
                    if not self._garbage:
                        break
        return complete or not self._garbage

    def _keep(self, artifact_id: str, why: str) -> None:
        self._garbage.unscoped.pop(artifact_id, None)
        self._garbage.spare_scope(ids.scope_key_of(artifact_id), why)
        if self._garbage.debris.pop(artifact_id, None):
            self._debris_in_use.add(artifact_id)
            self.damaged[artifact_id] = (
                f"Artifact {artifact_id} has lost its sidecar. It is in use, so its data stays."
            )

    def _unread(self, inventory: Inventory) -> dict[str, ListedArtifact]:
        """All that stay, less those that were read as they are now. A copy may have changed one."""
        return {
            artifact_id: listed
            for scope_key, scope in inventory.scopes.items()
            if scope_key not in self._garbage.scopes
            for artifact_id, listed in scope.artifacts.items()
            if (listed.committed or artifact_id in self._debris_in_use)
            and artifact_id not in self._garbage.unscoped
            and self._read.get(artifact_id) != listed
        }

    def _links(self, artifact: tuple[str, ListedArtifact]) -> set[str] | None:
        artifact_id, listed = artifact
        try:
            if artifact_id in self._debris_in_use:
                return self._repository.links_in_debris(artifact_id, listed)
            return self._repository.links(artifact_id)
        except ArtifactNotFoundError:
            return None
        except ArtifactStoreError as error:
            only_debris = not (self._garbage.unscoped or self._garbage.scopes)
            if only_debris and isinstance(error, IntegrityError | UnsupportedError):
                self.damaged[artifact_id] = f"{error} It may refer to debris, which stays."
                self._garbage.debris.clear()
                return set()
            error.args = (f"{error} It is kept and may refer to others, so nothing was deleted.",)
            raise


class _Forks:
    """A fork answers its ancestors' ids with its own artifact of the same content key."""

    def __init__(self, inventory: Inventory) -> None:
        self._ancestors = {key: scope.ancestors() for key, scope in inventory.scopes.items()}
        self._by_content: defaultdict[str, list[str]] = defaultdict(list)
        for scope in inventory.scopes.values():
            for artifact_id in scope.artifacts if scope.ancestry else ():
                self._by_content[ids.content_key_of(artifact_id)].append(artifact_id)

    def meanings(self, artifact_id: str, reader: str | None) -> list[str]:
        """The artifacts for which an id may stand, in the scope whose key is `reader`."""
        scope_key = self._by_content and ids.scope_key_of(artifact_id)
        if not scope_key or scope_key == reader:
            return [artifact_id]
        copies = [
            copy
            for copy in self._by_content.get(ids.content_key_of(artifact_id), ())
            if scope_key in self._ancestors[ids.scope_key_of(copy)]
        ]
        return [c for c in copies if ids.scope_key_of(c) == reader] or [artifact_id, *copies]
