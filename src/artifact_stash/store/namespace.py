"""What a `Store` does, for the whole store. `scoped.py` narrows it to one scope."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

from .. import ids, media
from ..content import streams
from ..errors import ArtifactNotFoundError, IntegrityError
from ..model import Artifact, ArtifactRef, ArtifactStat, normalise_metadata
from ..repository import DELETE_BATCH, ListedArtifact, Repository
from ..runtime.concurrency import ProcessLocal
from .cache import ScopeCache

T = TypeVar("T")
R = TypeVar("R")
Fetched = bytes | str | ArtifactNotFoundError | IntegrityError
"""A verified payload, perhaps already decoded if it is plain text; or why there is none."""

_log = logging.getLogger("artifact_stash")


class Upload(NamedTuple):
    value: str | bytes
    media_type: str
    metadata: dict[str, Any]


class Namespace:
    scope_key: str | None = None
    name: str | None = None
    id_length = ids.UNSCOPED_LENGTH
    shares_equal_values = False

    def __init__(self, repository: Repository, cache: ProcessLocal[ScopeCache]) -> None:
        self.repository, self.monitor, self.cache = repository, repository.monitor, cache

    def admits(self, artifact_id: str) -> bool:
        """Whether such an id can be read here."""
        return True

    def copies_of(self, artifact_ids: Collection[str]) -> dict[str, str | None]:
        """For each of the ids that is an ancestor's: a fork's own copy, or None for none."""
        return {}

    def is_use_due(self) -> bool:
        """Whether `record_use` would make a request."""
        return False

    def record_use(self) -> None:
        """Note for gc that the namespace is in use. It never raises."""

    def find_scopes(self, prefix: str) -> tuple[dict[str, str], list[str]]:
        """The names that start with `prefix`, by key; and the keys of scopes whose name is lost."""
        catalog = self.repository.catalog
        names = self.repository.signals.read_names(catalog.scope_keys())
        lost = sorted(k for k, name in names.items() if name is None and catalog.holds_artifacts(k))
        for scope_key in lost:
            _log.warning(
                "The scope with the key %s in %s has lost its name, and is passed over. "
                "The ids of its artifacts start with artifact_%s.",
                *(scope_key, self.repository, scope_key),
            )
        return {k: n for k, n in names.items() if n is not None and n.startswith(prefix)}, lost

    def read(self, ref: object, action: Callable[[str, str | None], R]) -> R:
        """Call `action` with the id under which the artifact is stored, and the ref's digest."""
        return action(*ids.parse_ref(ref))

    def put(
        self, data: streams.Data, media_type: str | None, metadata: Mapping[str, Any] | None
    ) -> ArtifactRef:
        payload, media_type, metadata = checked(data, media_type, metadata)
        with nullcontext() if isinstance(payload, bytes) else closing(payload):
            return self.repository.commit(ids.new_id(), payload, media_type, metadata).ref

    def put_many(self, uploads: Sequence[Upload], tolerant: bool) -> list[ArtifactRef | Exception]:
        """Each one's ref, which may share its metadata with others.

        If `tolerant`, a put that fails gives its error, and the rest go on.
        """

        def put(upload: Upload) -> ArtifactRef:
            return self.put(*upload)

        attempt = catching(put, [Exception] if tolerant else [])
        return list(self.repository.workers.map(attempt, uploads))

    def recall(self, uploads: Sequence[Upload]) -> list[str | None]:
        """The id of each that this process knows to be stored and safe from gc. No request."""
        return [None] * len(uploads)

    def get(self, ref: object) -> Artifact:
        return self.read(ref, partial(self.repository.load, given=ref))

    def describe(self, ref: object) -> ArtifactStat:
        return self.read(ref, self.repository.describe)

    def fetch_many(self, refs: Sequence[ArtifactRef]) -> Generator[Fetched, None, None]:
        """The payloads, in order. An outage raises.

        A ref's digest is trusted, so each needs one request and no sidecar.
        """
        fetch = catching(self._fetch, (ArtifactNotFoundError, IntegrityError))
        return self.repository.workers.map(fetch, refs)

    def delete(self, ref: object) -> None:
        artifact_id, _ = ids.parse_ref(ref)
        if not ids.GENERATED.fullmatch(artifact_id):
            # "photos" is a valid id, but photos/data is ours only if a sidecar says so.
            try:
                self.repository.describe(artifact_id)
            except (ArtifactNotFoundError, IntegrityError):
                return
        self.delete_many({artifact_id: self.repository.find(artifact_id)})

    def delete_many(
        self,
        artifacts: Mapping[str, ListedArtifact | None],
        why: Callable[[str], str] = lambda _: "a delete was asked for",
    ) -> None:
        artifact_ids = sorted(artifacts)
        for start in range(0, len(artifact_ids), DELETE_BATCH):
            batch = {i: artifacts[i] for i in artifact_ids[start : start + DELETE_BATCH]}
            try:
                self.repository.delete(batch)
            finally:
                self.cache.get().forget(batch)
            for artifact_id in batch if _log.isEnabledFor(logging.INFO) else ():
                _log.info("Deleted %s from %s: %s.", artifact_id, self.repository, why(artifact_id))

    def close(self) -> None:
        self.cache.get().release()
        self.repository.close()

    def _fetch(self, ref: ArtifactRef) -> bytes:
        ids.parse_ref(ref)
        return self.repository.fetch(ref) if ids.can_verify(ref) else self.get(ref).data


def checked(
    data: streams.Data, media_type: str | None, metadata: Mapping[str, Any] | None
) -> tuple[bytes | streams.Stream, str, dict[str, Any]]:
    """The arguments of a put, as they will be stored."""
    media_type, metadata = media.of(data, media_type), normalise_metadata(metadata)
    return streams.as_payload(data, media_type), media_type, metadata


def catching(call: Callable[[T], R], kinds: Iterable[type[Exception]]) -> Callable[[T], R | Any]:
    """`call`, returning errors of these kinds instead of raising them."""

    def attempt(item: T) -> R | Exception:
        try:
            return call(item)
        except tuple(kinds) as error:
            return error

    return attempt
