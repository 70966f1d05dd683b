"""Following ids from artifact to artifact."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .. import ids
from ..runtime.concurrency import Workers
from ..runtime.progress import Progress


def follow(
    workers: Workers,
    start: Iterable[str],
    visit: Callable[[str], Iterable[str]],
    seen: set[str],
    progress: Progress | None,
    stage: str,
) -> None:
    """Visit each id that is not yet `seen`, and those that the visits return, concurrently."""
    done, level = 0, set(start) - seen
    while level:
        seen |= level
        total, following = done + len(level), set[str]()
        for referred in workers.map(visit, level):
            following.update(referred)
            done += 1
            if progress:
                progress(stage, done, total)
        level = following - seen


def without_fragments(missing: Iterable[str], seen: Iterable[str]) -> list[str]:
    """A scoped id that a preview cut short looks like an unscoped one, and is no ref."""
    starts = {i[: ids.UNSCOPED_LENGTH] for i in seen if ids.scope_key_of(i)}
    return sorted(set(missing) - starts)
