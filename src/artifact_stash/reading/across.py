"""Searching many artifacts, side by side. The command and the viewer share this."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple

from ..errors import ArtifactNotFoundError, IntegrityError, UnsupportedError
from ..model import ArtifactRef
from ..repository import Repository
from .search import Match, Pattern, Search
from .text import StreamedText

_READ_AHEAD = 100


class Searched(NamedTuple):
    """`lines` has the first match of each. It may go on reading, and so may raise."""

    artifact_id: str
    ref: ArtifactRef | None
    lines: Iterator[Match]
    error: Exception | None = None


def search_each(
    repository: Repository,
    artifact_ids: Iterable[str],
    pattern: Pattern,
    is_wanted: Callable[[ArtifactRef], bool] = lambda _: True,
) -> Generator[Searched, None, None]:
    """In order. What is no text or has gone has no lines, and what is damaged has its error."""

    def begin(artifact_id: str) -> Searched:
        try:
            ref = repository.describe(artifact_id).ref
            if not (is_wanted(ref) and (text := StreamedText(repository, ref)).is_readable):
                return Searched(artifact_id, ref, iter(()))
            lines = (next(line) for _, line in groupby(Search(text, pattern), attrgetter("line")))
            first = [*map(Match.alone, islice(lines, _READ_AHEAD))]
            return Searched(artifact_id, ref, chain(first, lines))
        except ArtifactNotFoundError:
            return Searched(artifact_id, None, iter(()))
        except (IntegrityError, UnsupportedError) as error:
            return Searched(artifact_id, None, iter(()), error)

    return repository.workers.map(begin, artifact_ids, ahead=16)
