"""Reading and searching many artifacts side by side, for grep, the viewer and a model's tools."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Generic, TypeVar

from ..errors import ArtifactNotFoundError, IntegrityError, UnsupportedError
from ..model import ArtifactRef
from ..repository import Repository
from .search import Match, Pattern, Search, SlowPatternError
from .text import StreamedText

T = TypeVar("T")

_ARTIFACTS_AHEAD = 16
_LINES_AHEAD = 100


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """What came of reading one artifact.

    `ref` and `value` are None if it has gone or could not be read. In the second case, `error` says
    that it is damaged, or in a newer format.
    """

    artifact_id: str
    ref: ArtifactRef | None = None
    value: T | None = None
    error: Exception | None = None


def read_each(
    repository: Repository,
    artifacts: Iterable[str | ArtifactRef],
    read: Callable[[ArtifactRef, StreamedText], T],
) -> Generator[Outcome[T], None, None]:
    """Call `read` on each artifact in the store's threads, and yield the outcomes in order.

    An id costs one more request than a ref. One bad artifact stops no other, but an outage raises.
    """

    def read_one(artifact: str | ArtifactRef) -> Outcome[T]:
        artifact_id = artifact if isinstance(artifact, str) else artifact.artifact_id
        try:
            ref = repository.describe(artifact).ref if isinstance(artifact, str) else artifact
            return Outcome(artifact_id, ref, read(ref, StreamedText(repository, ref)))
        except ArtifactNotFoundError:
            return Outcome(artifact_id)
        except (IntegrityError, UnsupportedError) as error:
            return Outcome(artifact_id, error=error)

    return repository.workers.map(read_one, artifacts, ahead=_ARTIFACTS_AHEAD)


def search_each(
    repository: Repository, artifact_ids: Iterable[str], pattern: Pattern
) -> Generator[Outcome[Iterator[Match] | None], None, None]:
    """Yield an outcome for each artifact, whose value has the first match of each matching line.

    Saved state is searched as the text that was saved. What is not text has a ref and no value.
    Only the first lines are found ahead. Iterating over the rest reads on, and so may raise.
    A pattern that is too slow raises only then, so that the caller knows on which artifact.
    """

    def matching_lines(ref: ArtifactRef, stored: StreamedText) -> Iterator[Match] | None:
        if (text := stored.as_saved()) is None:
            return None
        lines = (next(line) for _, line in groupby(Search(text, pattern), attrgetter("line")))
        try:
            first = [match.alone() for match in islice(lines, _LINES_AHEAD)]
        except SlowPatternError as error:
            return _raising(error)
        return chain(first, lines)

    return read_each(repository, artifact_ids, matching_lines)


def _raising(error: Exception) -> Iterator[Match]:
    """Return an iterator whose first step raises the error."""
    yield from ()
    raise error
