"""Where offloaded values go: one of our namespaces, or anyone's store with three methods."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Sequence
from typing import Any, Protocol

from .. import ids, media
from ..content import streams
from ..errors import ArtifactNotFoundError, IntegrityError
from ..model import ArtifactRef, ArtifactStore
from ..store.namespace import Fetched, Upload, catching
from ..store.scoped import OutsideScopeError
from ..store.store import Scope, Store, namespace_of


class Target(Protocol):
    """`Namespace` says what each member does."""

    @property
    def id_length(self) -> int: ...
    @property
    def shares_equal_values(self) -> bool: ...
    def admits(self, artifact_id: str) -> bool: ...
    def record_use(self) -> None: ...
    def put_many(self, uploads: Sequence[Upload], tolerant: bool) -> list[Any]: ...
    def fetch_many(self, refs: Sequence[ArtifactRef]) -> Generator[Fetched, None, None]: ...


def target_for(store: ArtifactStore) -> Target:
    """Checks the argument, so that a mistake neither waits for a large value nor passes for an
    outage. A store whose `put` is someone else's is used through it."""
    put = getattr(store, "put", None)
    if isinstance(store, Store) and getattr(put, "__func__", None) is _OUR_PUT:
        return namespace_of(store)
    if not (callable(put) and hasattr(store, "get")) or inspect.iscoroutinefunction(put):
        raise TypeError(
            "artifact_store is a store or scope, such as open_store(url) gives, and not a URL or "
            f"an AsyncStore. This is a {type(store).__name__}."
        )
    return _ThreeMethods(store)


_OUR_PUT = Store.put


class _ThreeMethods:
    """Another library's store, or a wrapper around ours. It is not known to be thread-safe."""

    id_length = ids.UNSCOPED_LENGTH
    shares_equal_values = False

    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
        self._admitted: dict[str | None, bool] = {None: True}

    def admits(self, artifact_id: str) -> bool:
        """A scope behind a wrapper still refuses another scope's ids, so ask for an unused one."""
        scope_key = ids.scope_key_of(artifact_id)
        if scope_key and scope_key not in self._admitted:
            answer = catching(self._store.get, [Exception])(ids.new_scoped_id(scope_key, "0" * 32))
            self._admitted[scope_key] = not isinstance(answer, OutsideScopeError)
        return self._admitted[scope_key]

    def record_use(self) -> None:
        """A wrapper that passes `touch` on keeps its scope alive."""
        scope = getattr(getattr(self._store, "touch", None), "__self__", None)
        if isinstance(scope, Scope):
            namespace_of(scope).record_use()

    def put_many(self, uploads: Sequence[Upload], tolerant: bool) -> list[Any]:
        return list(map(catching(self._put, [Exception] if tolerant else []), uploads))

    def fetch_many(self, refs: Sequence[ArtifactRef]) -> Generator[Fetched, None, None]:
        yield from map(catching(self._fetch, [ArtifactNotFoundError, IntegrityError]), refs)

    def _put(self, upload: Upload) -> Any:
        value, media_type, metadata = upload
        # As bytes, because aisuite's stores cannot encode a lone surrogate.
        data = media.encode(value, media_type) if isinstance(value, str) else value
        return self._store.put(data, media_type=media_type, metadata=metadata)

    def _fetch(self, ref: ArtifactRef) -> bytes:
        artifact_id, _ = ids.parse_ref(ref)  # aisuite's file store would follow "../"
        try:
            data: bytes = self._store.get(artifact_id).data
        except KeyError as error:
            raise ArtifactNotFoundError(f"Artifact {artifact_id} is not in the store.") from error
        streams.check_bytes(ref, data)
        return data
