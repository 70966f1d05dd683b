"""One save of a thread whose checkpoints are rows in a database.

The database is already a durable log, so the save goes to it at once. It names the blocks that the
thread has, and keeps the rest inline as its tail. Uploads run behind it, and a later save names
their blocks. A save waits only if its row would otherwise be large, or a block must be confirmed.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import ArtifactNotFoundError, BackendError
from ..runtime.breaker import means_outage
from ..runtime.deadline import HOUR, Deadline
from ..store.foreign import to_thread
from ..store.ledger import ErasedError, Ledger
from ..store.scope import Scope
from . import envelope
from .blocks import Block, Blocks, Source, named_in, needed_by, render
from .layout import Limits
from .marker import Pending
from .planner import Backlog, Planner, Policy, plan_and_store
from .weighing import weight

_LONGEST_TAIL = 8000
_LARGEST_INLINE_VALUE = 16_000
_LARGEST_BACKLOG = 36_000
_DEFAULT_THRESHOLD = 2000
_MOST_ATTEMPTS = 10
_MOST_PREFETCHED = 8
_log = logging.getLogger("artifact_stash")

Saved = dict[int, Any]
"""The envelope of each value that has one, by the value's position."""


class Draft:
    """Values that are serialised, and can no longer change. Get one from `StateSaver.draft`.

    If `needs_checkpoint`, read the thread's newest checkpoint. Then call `finish` or `afinish`, and
    write what that returns to the database, with `owner`.
    """

    def __init__(
        self,
        scope: Scope,
        large: Mapping[int, Any],
        policy_for: Callable[[int], Policy],
        lasting: Collection[int],
        assemble: Callable[[Saved], list[Any]],
        threshold: int,
    ) -> None:
        # A threshold below the default lowers each limit in step.
        scale = min(threshold, _DEFAULT_THRESHOLD) / _DEFAULT_THRESHOLD
        self._limits = Limits(int(_LONGEST_TAIL * scale), int(_LARGEST_INLINE_VALUE * scale))
        self._largest_backlog = _LARGEST_BACKLOG * scale
        self._scope, self._policy_for, self._assemble = scope, policy_for, assemble
        self._lasting = lasting
        self._large = {
            n: data
            for n, data in large.items()
            if n in lasting or weight(data, float("inf"), self._limits.tail) > self._limits.tail
        }
        self._in_checkpoint: set[str] = set()
        self._kept: Saved = {}
        self._expiry = Deadline(HOUR)
        self._planners: dict[str, list[Planner]] = {}
        self.owner = ""
        """The owner to record. It is a new one if the given owner's tombstone has been seen."""

    @property
    def scope(self) -> Scope:
        return self._scope

    @property
    def needs_checkpoint(self) -> bool:
        """Whether the save may name a block, so that `finish` needs the newest checkpoint."""
        return bool(self._large)

    @property
    def is_late(self) -> bool:
        """Whether the save has taken so long that a collector may have overtaken it."""
        return self._expiry.passed()

    def doubt(self, owner: str, checkpoint_id: str) -> None:
        """Say that the newest checkpoint was saved without asking for the one before it.

        The thread may have been deleted just before, so earlier uploads must be confirmed.
        """
        self._ledger(owner).doubt(checkpoint_id)

    def confirm(self, saved: Sequence[Any]) -> None:
        """Raise unless all that these values name is stored. Call it after the row, if late."""
        named = sorted({i for value in saved for i in envelope.ids_named(value)})
        if named and not self._scope.ledger(self.owner).confirm(named):
            raise ArtifactNotFoundError(
                f"A save to {self._scope.name!r} stalled for over an hour, and its blocks were "
                "removed meanwhile, so it will not load. Resume from the checkpoint before it."
            )

    def finish(
        self,
        owner: str,
        checkpoint: Sequence[Any] = (),
        *,
        unchanged: Mapping[int, Any] | None = None,
        upload_ahead: bool = False,
    ) -> list[Any]:
        """Return the values as they are to be saved.

        `checkpoint` is the saved values of the thread's newest checkpoint, read just now.
        `unchanged` has those of them that stand for one of this draft's values, by its position.
        With `upload_ahead`, what is due is uploaded in the background, for a later save to name.
        """
        saved = self._without_waiting(owner, checkpoint, unchanged or {}, upload_ahead)
        if saved is not None:
            return self._assemble(saved)
        return self._assemble(self._try_storing())

    async def afinish(
        self,
        owner: str,
        checkpoint: Sequence[Any] = (),
        *,
        unchanged: Mapping[int, Any] | None = None,
        upload_ahead: bool = False,
    ) -> list[Any]:
        """Like `finish`. If it must wait for the store, it does so on the store's threads."""
        saved = self._without_waiting(owner, checkpoint, unchanged or {}, upload_ahead)
        if saved is not None:
            return self._assemble(saved)
        breaker = self._scope.runtime.breaker
        if breaker.is_refusing():  # the threads may all be waiting for the store
            breaker.record_inline_save(repr(self._scope.name), breaker.refusal())
            return self._assemble({})
        return self._assemble(await to_thread(self._scope, self._try_storing))

    def store(self, owner: str) -> list[Any]:
        """Like `finish`, for what is saved already: store all that is due, or else raise."""
        ledger = self._scope.ledger(owner)
        return self._assemble(self._sealed(self._store(ledger), ledger))

    # The quick way

    def _without_waiting(
        self, owner: str, checkpoint: Sequence[Any], unchanged: Mapping[int, Any], ahead: bool
    ) -> Saved | None:
        """Return the envelopes, or None if the save has to wait for the store. It does no I/O."""
        ledger = self._ledger(owner)
        self.owner = ledger.owner
        _keep_watch(ledger)
        self._in_checkpoint = {i for saved in checkpoint for i in envelope.ids_named(saved)}
        for n, saved in unchanged.items():
            named = envelope.ids_named(saved) if n in self._large and not self.is_late else ()
            if named and not any(ledger.needs_confirming(i, True) for i in named):
                self._kept[n] = saved
        if self._large.keys() <= self._kept.keys():
            return self._kept

        blocks, backlog = Blocks(self._scope, _source(ledger)), Backlog()
        plans = [planner.plan(blocks, backlog) for planner in self._planners_for(ledger)]
        is_too_large = backlog.largest > self._limits.item or backlog.weight > self._largest_backlog
        if is_too_large or self._unconfirmed(ledger, plans):
            return None
        saved = self._kept | self._sealed(plans, ledger)
        if backlog.is_due and ahead:
            self._upload_in_background(ledger)
        return saved

    def _upload_in_background(self, ledger: Ledger) -> None:
        runtime, deadline = self._scope.runtime, Deadline(HOUR)

        def upload() -> None:
            try:
                self._store(ledger, deadline)
            except ErasedError:
                return

        if not runtime.breaker.is_refusing():
            size = weight([*self._large.values()], float("inf"), float("inf"))
            work = partial(runtime.breaker.try_saving, f"the tail of {ledger.scope.name!r}", upload)
            runtime.background.start(_job_key(ledger, "upload"), work, size)

    # The way that waits

    def _try_storing(self) -> Saved:
        """Return the envelopes, or none at all if the store fails."""
        stored = self._scope.runtime.breaker.try_saving(repr(self._scope.name), self._store_anyhow)
        self.owner, saved = stored or (self.owner, {})
        return saved

    def _store_anyhow(self) -> tuple[str, Saved]:
        """Store under the draft's owner, or under its successor if it turns out to be erased."""
        ledger = self._ledger(self.owner)
        try:
            plans = self._store(ledger)
        except ErasedError:
            ledger, self._kept = self._ledger(self.owner), {}
            plans = self._store(ledger)
        return ledger.owner, self._kept | self._sealed(plans, ledger)

    def _store(self, ledger: Ledger, deadline: Deadline | None = None) -> list[Any]:
        """Upload all that is due, confirm all that needs it, and return the plans.

        With a `deadline` this is background work, which gives way to any delete.
        """
        for _ in range(_MOST_ATTEMPTS):
            blocks = Blocks(self._scope, _source(ledger, deadline))
            plans = plan_and_store(self._planners_for(ledger), blocks)
            unconfirmed = self._unconfirmed(ledger, plans)
            if not unconfirmed:
                return plans
            ledger.confirm(unconfirmed, deadline)
        raise BackendError(f"The blocks of {self._scope.name!r} go as fast as they are stored.")

    # Both ways

    def _ledger(self, owner: str) -> Ledger:
        ledger = self._scope.ledger(owner)
        while ledger.successor is not None:
            ledger = self._scope.ledger(ledger.successor)
        return ledger

    def _positions(self) -> list[int]:
        return [n for n in self._large if n not in self._kept]

    def _planners_for(self, ledger: Ledger) -> list[Planner]:
        if ledger.owner not in self._planners:
            planners = [Planner(self._large[n], self._policy(n, ledger)) for n in self._positions()]
            self._planners[ledger.owner] = planners
        return self._planners[ledger.owner]

    def _policy(self, n: int, ledger: Ledger) -> Policy:
        """Return the policy for a value. Only one that lasts is worth a part while it is small."""
        policy, largest = self._policy_for(n), int(self._limits.item)
        outside_lists = policy.outside_lists if n in self._lasting else largest
        return replace(
            policy,
            outside_lists=min(outside_lists, largest),
            in_tail=largest,
            limits=self._limits,
            owner=ledger.owner,
        )

    def _unconfirmed(self, ledger: Ledger, plans: list[Any]) -> list[str]:
        """Return the ids that the plans need, and neither a checkpoint nor the lease protects."""
        if self.is_late:  # the checkpoint may have been pruned and trimmed since
            self._in_checkpoint = set()
        named = named_in(plans)
        in_checkpoint = [p for p in named if p.ref and p.ref.artifact_id in self._in_checkpoint]
        vouched = needed_by(in_checkpoint).keys() | self._in_checkpoint
        return [i for i in needed_by(named) if ledger.needs_confirming(i, i in vouched)]

    def _sealed(self, plans: list[Any], ledger: Ledger) -> Saved:
        """Return an envelope for each plan that names something. The other values stay inline."""
        return {
            n: seal_plan(plan, self._policy_for(n), isinstance(self._large[n], str))
            for n, plan in zip(self._positions(), plans, strict=True)
            if named_in([plan])
        }


def seal_plan(plan: Any, policy: Policy, is_text: bool, preview_chars: int = 0) -> Any:
    """Return the envelope of a plan that has been stored."""
    if policy.is_binary:
        return envelope.seal_binary(plan, _to_prefetch(plan))
    return envelope.seal(render(plan, preview_chars), is_text)


def _to_prefetch(plan: Any) -> list[Pending]:
    """Return what a load would only learn of from the plan's blocks, unless that is a lot."""
    below: dict[str, Pending] = {}
    for pending in named_in([plan]):
        if isinstance(pending, Block):
            below |= pending.below
    return [*below.values()] if len(below) <= _MOST_PREFETCHED else []


def _source(ledger: Ledger, deadline: Deadline | None = None) -> Source:
    return Source(ledger.lengths, ledger.find, partial(ledger.put, deadline=deadline))


def _job_key(ledger: Ledger, job: str) -> tuple[str, ...]:
    return ledger.scope.scope_key, ledger.scope.cache.key_id, ledger.owner, job


def _keep_watch(ledger: Ledger) -> None:
    """In the background, tell gc that the scope is in use, and look for a clear."""
    scope, breaker = ledger.scope, ledger.scope.runtime.breaker

    def watch() -> None:
        try:
            if ledger.is_check_due():
                breaker.start(ledger.check).result()
        except Exception as error:
            if not means_outage(error):  # which has its own warning
                _log.warning("Cannot check whether %r was cleared: %s", scope.name, error)
        scope.record_use()

    if (ledger.is_check_due() or scope.is_use_due()) and not breaker.is_refusing():
        scope.runtime.background.start(_job_key(ledger, "watch"), watch)
