"""Keep AI agents' large outputs out of their traces and saved state."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import moved as _moved
from .driver.backend import Backend, Leftover, ObjectInfo, Page, SmallObject
from .driver.retries import Retries
from .driver.source import Source
from .driver.url import StoreURL
from .errors import (
    AccessDeniedError,
    ArtifactNotFoundError,
    ArtifactStoreError,
    BackendError,
    ConfigurationError,
    IntegrityError,
    ObjectLockedError,
    ObjectNotFoundError,
    UnsupportedError,
)
from .model import Artifact, ArtifactEntry, ArtifactRef, ArtifactStat, ArtifactStore
from .runtime.concurrency import ProcessLocal
from .store.opening import FileArtifactStore, InMemoryArtifactStore, open_store
from .store.store import Scope, Store

_moved.keep_old_names()

if TYPE_CHECKING:
    from .offload.functions import (
        artifactize_value,
        collect_artifactized_fields,
        dehydrate_messages,
        dehydrate_value,
        hydrate_messages,
        hydrate_value,
    )
    from .store.named import NamedArtifacts, NamedVersion
else:

    def __getattr__(name):
        """Backends, most commands and plain stores need none of those, so they load on demand."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = ".store.named" if name.startswith("Named") else ".offload.functions"
        return globals().setdefault(name, getattr(_import_module(module, __name__), name))

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AccessDeniedError",
    "Artifact",
    "ArtifactEntry",
    "ArtifactNotFoundError",
    "ArtifactRef",
    "ArtifactStat",
    "ArtifactStore",
    "ArtifactStoreError",
    "Backend",
    "BackendError",
    "ConfigurationError",
    "FileArtifactStore",
    "InMemoryArtifactStore",
    "IntegrityError",
    "Leftover",
    "NamedArtifacts",
    "NamedVersion",
    "ObjectInfo",
    "ObjectLockedError",
    "ObjectNotFoundError",
    "Page",
    "ProcessLocal",
    "Retries",
    "Scope",
    "SmallObject",
    "Source",
    "Store",
    "StoreURL",
    "UnsupportedError",
    "artifactize_value",
    "collect_artifactized_fields",
    "dehydrate_messages",
    "dehydrate_value",
    "hydrate_messages",
    "hydrate_value",
    "open_store",
]
