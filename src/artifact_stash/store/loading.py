"""Reading saved state from a scope, without listing it.

Only a fork is listed, to find its copies. If the store is down, the cache answers.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from .. import labels
from ..errors import BackendError
from ..model import ArtifactRef
from ..runtime.breaker import OptionalCall
from ..runtime.deadline import Deadline
from .cache import CachedPayload
from .lease import RECHECK_SECONDS
from .scope import Scope
from .store import Fetched


class StateReader:
    """Fetches the blocks and parts of one load, from the cache where it can.

    Blocks that are in use go only with their whole scope. So it asks the store about just the
    first payload that it takes from the cache, at most every two seconds, and does not wait for
    the answer until `was_erased`.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._cached_ids: list[str] = []
        self._check: OptionalCall[bool] | None = None

    def fetch_many(self, refs: Sequence[ArtifactRef]) -> Generator[Fetched, None, None]:
        """Yield the payloads, and tell the index of those that were read, for a save to reuse."""
        index = self._scope.index
        grant = index.lease.grant
        with closing(self._scope.fetch_many(refs, self._find_cached)) as fetched:
            payloads = [*fetched]
        cached_ids = set(self._cached_ids)
        read_sizes = {
            ref.artifact_id: ref.size_bytes
            for ref, payload in zip(refs, payloads, strict=True)
            if not isinstance(payload, Exception)
            and ref.artifact_id not in cached_ids
            and self._scope.owns(ref.artifact_id)
        }
        if read_sizes or cached_ids:
            index.has_loaded_state = True
            index.add(read_sizes, grant, wait=False)  # a load waits for no save
        self._tell_ledgers(
            [ref for ref, got in zip(refs, payloads, strict=True) if not isinstance(got, Exception)]
        )
        yield from payloads

    def was_erased(self) -> bool:
        """Return True, and forget them, if the cache gave payloads that are no longer stored."""
        try:
            is_stored = self._check is None or self._check.result()
        except BackendError:
            return False  # in an outage, the cache answers
        if not is_stored:
            self._scope.cache.forget(self._cached_ids)
        return not is_stored

    def _tell_ledgers(self, refs: list[ArtifactRef]) -> None:
        """Note each owned artifact for its thread's next save. A fork notes its own copy."""
        copies = self._scope.copies_of([ref.artifact_id for ref in refs])
        by_owner: dict[str, list[ArtifactRef]] = {}
        for ref in refs:
            if owner := labels.owner_in(ref.metadata):
                copy = copies.get(ref.artifact_id)
                by_owner.setdefault(owner, []).append(
                    replace(ref, artifact_id=copy) if copy else ref
                )
        for owner, owned in by_owner.items():
            self._scope.ledger(owner).note(owned)

    def _find_cached(self, artifact_ids: Sequence[str]) -> list[CachedPayload | None]:
        return [*map(self._take_from_cache, artifact_ids)]

    def _take_from_cache(self, artifact_id: str) -> CachedPayload | None:
        cached = self._scope.cache.payload(artifact_id) if self._scope.owns(artifact_id) else None
        if cached is not None:
            if not self._cached_ids and cached.confirmation.passed():
                check = partial(self._is_stored, artifact_id, cached)
                self._check = self._scope.runtime.breaker.start(check)
                self._check.give_head_start()
            self._cached_ids.append(artifact_id)
        return cached

    def _is_stored(self, artifact_id: str, cached: CachedPayload) -> bool:
        is_stored = self._scope.repository.exists(artifact_id)
        if is_stored:
            cached.confirmation = Deadline(RECHECK_SECONDS)
        return is_stored
