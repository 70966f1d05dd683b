"""What the caller of gc says is in use, and the checks that catch a query that failed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import ids
from . import references
from .garbage import Garbage
from .references import TextSources
from .selection import Selection

_FORCE = "If you mean to keep nothing, use force (--force)."


class InUse:
    """`counts` has the number of refs in each source, and of the scopes that matched.

    If `strict`, an option that is given but keeps nothing raises `ValueError`.
    """

    def __init__(
        self,
        selection: Selection,
        keep: TextSources | None,
        keep_refs: object,
        keep_scopes: Iterable[Any] | None,
        force: bool,
        strict: bool,
    ) -> None:
        self._selection, self._strict = selection, strict
        self._names = None if keep_scopes is None else references.scope_names(keep_scopes)
        self.scope_keys = set(map(ids.key_for, self._names or ()))
        self._shown_refs = keep is not None or keep_refs is not None
        self.artifact_ids: set[str] = set()
        self.counts: dict[str, int] = {}
        if keep is not None:
            for name, found in references.in_sources(keep, selection.repository, force).items():
                self._add(name, found)
            if strict and not self.artifact_ids:
                raise ValueError(f"The keep sources hold no ref at all. {_FORCE}")
        if keep_refs is not None:
            self._add("keep_refs", found := references.in_values(keep_refs))
            if strict and not found:
                raise ValueError(f"keep_refs holds no ref. Did its query fail? {_FORCE}")

    def spare_scopes(self, existing: set[str], garbage: Garbage) -> None:
        if self._names is None:
            return
        matched = self.scope_keys & existing
        if self._selection.prefix is not None:
            matched = set(filter(self._selection.covers, matched))
        self.counts["keep_scopes"] = len(matched)
        if self._strict and not matched:
            raise ValueError(
                "keep_scopes (--keep-scopes) matches no scope. Did its query fail, or do the "
                f"names lack their prefix? {_FORCE}"
            )
        for scope_key in matched:
            garbage.spare_scope(scope_key, "it is among the scopes to keep")
        if not self._shown_refs:  # a list of scopes says nothing about the unscoped artifacts
            garbage.unscoped.clear()

    def _add(self, name: str, found: set[str]) -> None:
        self.counts[name] = len(found)
        self.artifact_ids |= found
