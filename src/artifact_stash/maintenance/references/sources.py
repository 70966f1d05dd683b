"""Going through the files and folders in which a user keeps refs.

A folder is read to any depth and through links. `formats.py` unpacks a file or refuses it,
`database.py` reads SQLite, `watching.py` waits for a file that is being saved, and `search.py`
finds the ids.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ...repository import Repository
from . import database, formats, watching
from .formats import TextSource
from .search import search

TextSources = TextSource | Iterable[TextSource]

_MOST_PASSES = 10
_log = logging.getLogger("artifact_stash")


def in_sources(
    sources: TextSources, repository: Repository, may_be_empty: bool = False
) -> dict[str, set[str]]:
    """The ids in each file, folder or open file, by its name.

    Raises `ValueError` for one that cannot be read, or that could hide a ref.
    """
    found: dict[str, set[str]] = {}
    paths: dict[Path, set[str]] = {}
    for source in _checked(sources):
        if isinstance(source, str | os.PathLike):
            name = os.fsdecode(source)
            found[name] = paths.setdefault(Path(name).expanduser(), set())
        else:
            name = str(getattr(source, "name", f"Stream {len(found) + 1}"))
            found.setdefault(name, set()).update(_in_stream(source, name, may_be_empty))
    _Reader(repository).read(paths)
    for name, artifact_ids in found.items():
        if not artifact_ids:
            _log.warning("%s holds no ref.", name)
    return found


def _checked(sources: Any) -> list[Any]:
    def is_source(value: object) -> bool:
        return isinstance(value, str | os.PathLike) or hasattr(value, "read")

    several = isinstance(sources, Iterable) and not isinstance(sources, Mapping | bytes)
    listed = list(sources) if several and not is_source(sources) else [sources]
    for source in listed:
        if not is_source(source):
            raise TypeError(
                f"Expected a path or an open file, not {type(source).__name__}. "
                "To give collect_garbage refs, markers or rows, pass them as keep_refs."
            )
    return listed


def _in_stream(file: Any, name: str, may_be_empty: bool) -> set[str]:
    sizes = []

    def measured() -> Iterator[bytes]:
        for chunk in formats.searchable(file):
            sizes.append(len(chunk))
            yield chunk

    with _explaining(name):
        found = search(measured())
    if not (any(sizes) or may_be_empty):
        raise ValueError(
            f"{name} gave nothing: did the command before it fail, or was it read already?"
        )
    return found


@contextmanager
def _explaining(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError) as error:
        place = getattr(error, "filename", None) or name
        raise ValueError(
            f"Cannot read {place}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except formats.HiddenRefsError as error:
        raise ValueError(
            f"{name} {error}, so it could hide a ref. Convert it to text or, if it holds no refs, "
            "name the other files instead."
        ) from error


class _Reader:
    """A file can be renamed from a place that is yet to be read to one that has been. So all the
    sources are gone through again, until no file turns up that was there from the start."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._began_ns = time.time_ns()
        self._read: dict[watching.Version, set[str]] = {}
        self._databases: dict[tuple[int, int], set[str]] = {}

    def read(self, sources: dict[Path, set[str]]) -> None:
        for number in range(_MOST_PASSES):
            moved = [self._pass(top, found, not number) for top, found in sources.items()]
            if number and not any(moved):
                return
        raise ValueError("Files keep moving among these sources, so a ref could be missed.")

    def _pass(self, top: Path, found: set[str], is_first: bool) -> bool:
        """Read what is new, and say whether any file seems to have moved."""
        moved = False
        with _explaining(top):
            if not top.is_dir() and top.exists() and not top.is_file():  # a pipe, to be read once
                if is_first:
                    with top.open("rb") as pipe:
                        found |= _in_stream(pipe, str(top), may_be_empty=False)
                return False
            for path in self._files(top, set()):
                try:
                    moved |= self._file(path, found)
                except FileNotFoundError:
                    if path.is_symlink() or (is_first and path == top):
                        raise
                    moved |= path != top
        return moved

    def _file(self, path: Path, found: set[str]) -> bool:
        version = watching.Version.of(path.stat())
        known = self._read.get(version, self._databases.get(version.identity))
        if known is not None:
            found |= known
            return False
        own: set[str] = set()

        def read(file: IO[bytes]) -> None:
            own.update(search(formats.searchable(file)))

        last_read = version
        with _explaining(path):
            try:
                if database.is_companion(path):
                    return False
                if database.is_database(path):
                    own = database.ids_in(path)
                    self._databases[version.identity] = own
                else:
                    last_read = watching.read_whole(path, read)
            except FileNotFoundError:
                if path.is_symlink():
                    raise
                found |= own
                return True
        self._read[last_read] = own
        found |= own
        return version.modified_ns < self._began_ns

    def _files(self, path: Path, folders: set[Path]) -> Iterator[Path]:
        """Links are followed. The store's artifacts are no sources, or each would keep itself."""
        if not path.is_dir():
            yield path
        elif (real := path.resolve()) not in folders:
            folders.add(real)
            for child in sorted(path.iterdir()):
                if child.is_fifo():  # reading it might never end
                    raise ValueError(f"{child} is a pipe. Name the files beside it instead.")
                if not (child.is_socket() or self._repository.catalog.owns_path(child)):
                    yield from self._files(child, folders)
