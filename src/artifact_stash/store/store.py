"""`Store`: artifacts on one backend."""

from __future__ import annotations

import hashlib
import io
import logging
import operator
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar

from .. import ids, media
from ..backends import options
from ..backends.contract import Backend
from ..backends.filenames import safe_filename
from ..content import streams
from ..errors import ArtifactNotFoundError, IntegrityError, UnsupportedError
from ..model import Artifact, ArtifactEntry, ArtifactRef, ArtifactStat, normalise_metadata
from ..repository import DELETE_BATCH, ListedArtifact, ListedScope, Repository
from ..runtime.concurrency import catching
from .cache import DEFAULT_CAPACITY, StoreCache

if TYPE_CHECKING:
    from .scope import Scope

S = TypeVar("S", bound="Store")
R = TypeVar("R")

Fetched = bytes | str | ArtifactNotFoundError | IntegrityError
"""A verified payload, perhaps already decoded if it is plain text; or why there is none."""

_LONGEST_SIGNATURE = timedelta(days=7)  # all three clouds stop here
_log = logging.getLogger("artifact_stash")


class Upload(NamedTuple):
    """A value in memory that is to be stored."""

    value: str | bytes
    media_type: str
    metadata: dict[str, Any]


class Store:
    """Artifacts on one backend. Share it between threads, and use it after a fork.

    Wherever a method takes `ref`, give an object with an `artifact_id`, a ref or marker as a dict,
    a URI or an id. A malformed id raises `ArtifactNotFoundError` before any I/O.

    The members that docs/reference/api.md does not list are for the rest of this package.
    """

    is_implicit = False
    """True if this lies in the folder that `open_store()` gives when no one names a store."""

    scope_key: str | None = None
    id_length = ids.UNSCOPED_LENGTH
    shares_equal_values = False

    def __init__(
        self, backend: Backend, *, compression: str | None = None, cache_bytes: int | None = None
    ) -> None:
        """With `compression="zstd"`, what shrinks is stored compressed. Any store reads both.

        `cache_bytes` bounds the payloads that its scopes keep in memory: 64 MiB by default.
        """
        if not isinstance(backend, Backend):
            raise TypeError("Store takes a Backend. To open a URL or a folder, use open_store.")
        self._backend = backend
        self._options: dict[str, Any] = {"compression": compression, "cache_bytes": cache_bytes}
        self.repository = Repository.open(backend, options.compression(compression) == "zstd")
        self.runtime = self.repository.runtime
        capacity = DEFAULT_CAPACITY if cache_bytes is None else options.cache_bytes(cache_bytes)
        self.cache = StoreCache(capacity)

    # Artifacts

    def put(
        self,
        data: streams.Data,
        *,
        media_type: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> ArtifactRef:
        """Store `data`, whole or not at all. A `str` is always content; a `Path` names a file.

        Files and iterables are streamed, and a file is left open. Bad arguments raise `TypeError`
        or `ValueError` before anything is written; an error from the source passes unchanged.
        """
        with self.runtime.observer.operation("put"):
            return self._put(*prepare_put(data, media_type, metadata))

    def get(self, ref: object) -> Artifact:
        """Return the artifact, verified against its sidecar and any digest that the ref holds."""
        with self.runtime.observer.operation("get"):
            return self._with_stored_id(ref, partial(self._load, ref=ref))

    def open(self, ref: object) -> BinaryIO:
        """Return the payload as a binary stream, in bounded memory.

        If it is damaged, reading raises `IntegrityError` before the last bytes are given out.
        """
        chunks = self.repository.stream(self.stat(ref).ref)
        return io.BufferedReader(streams.ChunkReader(chunks), 64 * 1024)

    def read(self, ref: object, start: int, length: int) -> bytes:
        """Return up to `length` bytes from `start`. Only a range that is the whole is verified."""
        if operator.index(start) < 0 or operator.index(length) < 0:
            raise ValueError("start and length must not be negative.")
        return b"".join(self.repository.stream_range(self.stat(ref).ref, start, length))

    def stat(self, ref: object) -> ArtifactStat:
        """Return the ref and creation time, without reading the payload."""
        return self._with_stored_id(ref, self.repository.describe)

    def delete(self, ref: object) -> None:
        """Remove the artifact. Succeeds when it is already gone."""
        artifact_id, _ = ids.parse_ref(ref)
        if ids.is_content_id(artifact_id):
            listed = self._listing_for(artifact_id).artifacts
            self.delete_many({i: listed[i] for i in listed if ids.content_id_of(i) == artifact_id})
            return
        if not ids.GENERATED.fullmatch(artifact_id):
            # "photos" is a valid id, but photos/data is ours only if a sidecar says so.
            try:
                self.repository.describe(artifact_id)
            except (ArtifactNotFoundError, IntegrityError):
                return
        self.delete_many({artifact_id: self.repository.find(artifact_id)})

    def list(self) -> Iterator[ArtifactEntry]:
        """Yield every artifact, lazily and in no order, without opening a sidecar."""
        return self.repository.catalog.entries([self.scope_key])

    def signed_url(
        self, ref: object, *, expires_in: timedelta | float = 3600, filename: str | None = None
    ) -> str:
        """Return a download URL that needs no credentials. A number is seconds, up to seven days.

        With `filename`, a browser saves the download under that name. Raises `UnsupportedError`
        where the backend cannot sign, and for an encrypted or compressed artifact.
        """
        seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
        if not 1 <= seconds <= _LONGEST_SIGNATURE.total_seconds():
            raise ValueError("A signed URL lasts from one second to seven days.")
        if filename is not None:
            filename = safe_filename(filename)
        sign = partial(self.repository.sign, seconds=int(seconds), filename=filename)
        return self._with_stored_id(ref, sign)

    # Stores within this one

    def scope(self, name: str) -> Scope:
        """Return the store for one conversation, in which equal values are stored once. No I/O."""
        from .scope import Scope  # here, because it is a subclass of this class

        return Scope(self, name)

    def scopes(self, prefix: str = "") -> Iterator[Scope]:
        """Yield the scopes whose names start with `prefix`, in order of name.

        There is no I/O until the first. A scope whose name is lost is left out, with a warning.
        """
        if not isinstance(prefix, str):
            raise TypeError(f"A prefix is a str, not {type(prefix).__name__}.")
        if self.scope_key:
            raise UnsupportedError("Scopes do not nest. Call scopes() on the store itself.")

        def found() -> Iterator[Scope]:
            names, _ = self.repository.scopes.find(prefix)
            yield from map(self.scope, sorted(names.values()))

        return found()

    def encrypted(self, key: bytes) -> Store:
        """Return a store within this one, whose content and names only this key can read. No I/O.

        `key` is 32 random bytes, and a lost key is lost data. It shares this store's connections,
        threads and cache budget, and is cheap enough to ask for on every save.
        """
        if not isinstance(key, bytes | bytearray):
            raise TypeError(f"A key is 32 bytes, not a {type(key).__name__}. Decode it first.")
        if len(key) != options.KEY_BYTES:
            raise ValueError(f"A key is 32 random bytes, and this one has {len(key)}.")
        if self.scope_key or self.is_encrypted:
            raise UnsupportedError("Call encrypted() on the plain, whole store, and then scope().")
        store: Store = self.cache.encrypted_stores.get_or_put(
            _key_id(key), partial(EncryptedStore, self, bytes(key))
        )
        return store

    @property
    def is_encrypted(self) -> bool:
        return self.repository.is_encrypted

    # Lifetime

    def close(self) -> None:
        """Release threads, connections and cached payloads."""
        self.cache.clear()
        self.repository.close()

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.repository}>"

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("repository", "runtime", "cache")
        return {name: value for name, value in vars(self).items() if name not in rebuilt}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Store.__init__(self, state["_backend"], **state["_options"])
        vars(self).update(state)

    # For the rest of this package. `ForeignStore` has the first four too.

    def put_many(
        self, uploads: Sequence[Upload], tolerated: Sequence[type[Exception]] = ()
    ) -> Sequence[ArtifactRef]:
        """Store the values side by side, and return their refs, which may share their metadata.

        An error of a `tolerated` kind takes the place of its ref, and the other puts go on.
        """

        def put(upload: Upload) -> ArtifactRef:
            return self._put(*prepare_put(*upload))

        return [*self.repository.workers.map(catching(put, tolerated), uploads)]

    def fetch_many(self, refs: Sequence[ArtifactRef]) -> Generator[Fetched, None, None]:
        """Yield each payload in order, or the error if it is missing or damaged. An outage raises.

        A ref's digest is trusted, so each takes one request and no sidecar.
        """

        def fetch(ref: ArtifactRef) -> bytes:
            if not ids.can_verify(ref):
                return self._with_stored_id(ref, partial(self._load, ref=ref)).data
            return self._with_stored_id(ref, lambda stored_id, _: self._fetch(stored_id, ref))

        fetch_or_fail = catching(fetch, (ArtifactNotFoundError, IntegrityError))
        return self.repository.workers.map(fetch_or_fail, refs)

    def can_reach(self, artifact_id: str) -> bool:
        """Return True if such an id may be read through this store. A whole store reads any."""
        return True

    def record_use(self) -> None:
        """Tell gc that a scope is in use, and never raise. A whole store has nothing to tell."""

    def is_use_due(self) -> bool:
        """Return True if `record_use` would make a request."""
        return False

    def copies_of(self, artifact_ids: Collection[str]) -> dict[str, str | None]:
        """Return a fork's own copy, or None, for each of the ids that is an ancestor's."""
        return {}

    def delete_many(
        self,
        artifacts: Mapping[str, ListedArtifact | None],
        why: Callable[[str], str] = lambda _: "a delete was asked for",
    ) -> None:
        """Delete artifacts as a listing showed them, and log `why` for each id."""
        artifact_ids = sorted(artifacts)
        for start in range(0, len(artifact_ids), DELETE_BATCH):
            batch = {i: artifacts[i] for i in artifact_ids[start : start + DELETE_BATCH]}
            try:
                self.repository.delete(batch)
            finally:
                self.cache.forget(batch)
            for artifact_id in batch:
                _log.info("Deleted %s from %s: %s.", artifact_id, self.repository, why(artifact_id))

    # The steps that a scope does differently

    def _put(
        self, payload: bytes | streams.Stream, media_type: str, metadata: dict[str, Any]
    ) -> ArtifactRef:
        with nullcontext() if isinstance(payload, bytes) else closing(payload):
            return self.repository.commit(ids.new_id(), payload, media_type, metadata).ref

    def _with_stored_id(self, ref: object, action: Callable[[str, str | None], R]) -> R:
        """Call `action` with the id under which the artifact is stored, and the ref's digest."""
        artifact_id, digest = ids.parse_ref(ref)
        if ids.is_content_id(artifact_id):
            artifact_id = self._listing_for(artifact_id).stored_ids().get(artifact_id, artifact_id)
        return action(artifact_id, digest)

    def _listing_for(self, content_id: str) -> ListedScope:
        """List the scope that holds the artifacts for which a content id stands."""
        scope_key = ids.scope_key_of(content_id)
        assert scope_key is not None
        return self.repository.catalog.scope(scope_key)

    def _load(self, stored_id: str, digest: str | None, ref: object) -> Artifact:
        return self.repository.load(stored_id, digest, ref)

    def _fetch(self, stored_id: str, ref: ArtifactRef) -> bytes:
        return self.repository.fetch(ref)


class EncryptedStore(Store):
    """The part of `parent` that one key can read. Get one from `Store.encrypted`.

    One that was opened by URL knows the `variable` that holds its key. It can then be pickled, and
    closing it closes its parent, which no one else has.
    """

    def __init__(self, parent: Store, key: bytes, variable: str | None = None) -> None:
        self._parent, self._variable = parent, variable
        self.repository = parent.repository.encrypted(key)
        self.runtime, self.cache = parent.runtime, parent.cache.for_key(_key_id(key))
        self.is_implicit = parent.is_implicit

    @classmethod
    def by_variable(cls, parent: Store, variable: str) -> EncryptedStore:
        """Return the store for the key in an environment variable."""
        return cls(parent, options.key_in(variable), variable)

    def close(self) -> None:
        if self._variable is None:
            super().close()
        else:
            self._parent.close()

    def __repr__(self) -> str:
        return f"<Store {self.repository}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._variable is None:
            raise TypeError(
                "Cannot pickle a store that holds a key. Open it with ?encryption_key_env=NAME, "
                "or call encrypted() again in the other process."
            )
        return EncryptedStore.by_variable, (self._parent, self._variable)


def prepare_put(
    data: streams.Data, media_type: str | None, metadata: Mapping[str, Any] | None
) -> tuple[bytes | streams.Stream, str, dict[str, Any]]:
    """Check the arguments of a put, and return them as they will be stored."""
    media_type, metadata = media.of(data, media_type), normalise_metadata(metadata)
    return streams.as_payload(data, media_type), media_type, metadata


def _key_id(key: bytes) -> str:
    return hashlib.sha256(b"key id" + key).hexdigest()
