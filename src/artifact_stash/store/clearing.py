"""Deleting a whole scope, beside puts that may be running.

A clear first names its ids in a notice, and then ends the scope's epoch, so that writers avoid
those ids even if it is killed. It leaves data without a sidecar, which may be a running put's,
unless that is over two hours old. A put that took over an hour looks for notices after it commits,
and raises if one names it.
"""

from __future__ import annotations

import logging
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING

from ..repository import HEARTBEAT_RESPECT, ListedScope, Notice

if TYPE_CHECKING:
    from .scope import Scope

_SECONDS_FOR_UPLOADS = 2.0
_log = logging.getLogger("artifact_stash")


def survey(scope: Scope) -> ListedScope:
    """List a scope that is to be cleared, after a short wait for this process's uploads to it."""
    scope.runtime.background.wait(_SECONDS_FOR_UPLOADS, (scope.scope_key,))
    return scope.repository.catalog.scope(scope.scope_key)


def clear(scope: Scope, listing: ListedScope, abandoned: AbstractSet[str] = frozenset()) -> None:
    """Delete all that the listing shows, except the data of puts that may be about to commit.

    Like a collector, it first names in a notice what it will delete. So a repeat can tell the data
    that an interrupted clear left without a sidecar from that of a running put. No one will
    use the `abandoned` ids, so their data goes in any case.
    """
    repository, scope_key = scope.repository, scope.scope_key
    signals = repository.signals
    earlier_notices = {handle: signals.read_notice(handle) for handle in listing.notices}
    noticed_earlier = {i for notice in earlier_notices.values() for i in notice.artifact_ids}
    unfinished = set(listing.uncommitted()) - noticed_earlier - abandoned
    own_notices: list[str] = []
    try:
        if listing.artifacts:
            own_notices.append(_give_notice(scope, listing.artifacts.keys() - unfinished))
        if unfinished and (stalled := _find_stalled(scope, listing, unfinished, own_notices[0])):
            own_notices.append(_give_notice(scope, stalled))
            unfinished -= stalled
        artifacts = {i: listed for i, listed in listing.artifacts.items() if i not in unfinished}
        if artifacts:  # first, in case this is interrupted: it sends writers back to the notices
            signals.end_epochs([scope_key])
        repository.versions.remove(listing.slots)
        scope.delete_many(artifacts, lambda _: f"its scope {scope.name!r} was cleared")
        _remove_versions_of(artifacts.keys() | noticed_earlier, scope)
        # A notice that names slots stays: a slot can be taken again, and its collector may wake.
        spent = [handle for handle, notice in earlier_notices.items() if not notice.slots]
        signals.remove(spent + own_notices)
        repository.scopes.remove_signals(scope_key, listing)
    finally:
        scope.index.reset()
    if unfinished:
        _log.warning(
            "The scope %r still holds the data of %d put(s) that may be running. "
            "Clear it again once they have ended, or after two hours.",
            scope.name,
            len(unfinished),
        )


def clear_part(scope: Scope, listing: ListedScope, artifact_ids: set[str]) -> None:
    """Delete some of the listed artifacts by the steps of a clear, and leave the rest in use."""
    signals = scope.repository.signals
    staying = listing.artifacts.keys() - artifact_ids
    notices = {handle: signals.read_notice(handle) for handle in listing.notices}
    spent = [h for h, n in notices.items() if n.is_trim and staying.isdisjoint(n.artifact_ids)]
    if artifact_ids:
        spent.append(_give_notice(scope, artifact_ids, is_trim=True))
        signals.end_epochs([scope.scope_key])
        artifacts = {i: listing.artifacts[i] for i in artifact_ids}
        scope.delete_many(artifacts, lambda _: f"its thread in {scope.name!r} was deleted")
    signals.remove(spent)


def _give_notice(scope: Scope, artifact_ids: set[str], is_trim: bool = False) -> str:
    """Write a notice that names the ids, and return its handle."""
    signals = scope.repository.signals
    handle = signals.new_notice(scope.scope_key)
    signals.write_notice(handle, Notice([*artifact_ids], {}, is_trim))
    return handle


def _find_stalled(
    scope: Scope, listing: ListedScope, unfinished: set[str], notice: str
) -> set[str]:
    """Return the unfinished puts that are over two hours older than a notice just written.

    The notice gives the time by the store's clock. Such a put's data may be deleted, since a put
    that has stalled for so long looks for notices after it commits.
    """
    now = scope.repository.signals.notices(scope.scope_key).get(notice, 0.0)
    return {i for i in unfinished if listing.artifacts[i].modified < now - HEARTBEAT_RESPECT}


def _remove_versions_of(artifact_ids: set[str], scope: Scope) -> None:
    """Remove the records that name deleted payloads, which a save may have created meanwhile."""
    if not artifact_ids:
        return
    versions = scope.repository.versions
    slots = [slot for each in versions.all_slots(scope.scope_key).values() for slot in each]
    records = filter(None, scope.repository.workers.map(versions.read, slots))
    versions.remove([record.slot for record in records if record.artifact_id in artifact_ids])
