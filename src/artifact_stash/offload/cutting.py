"""Where a long list is cut into pieces, and how those are grouped. It follows from the content.

Each cut depends only on the items near it. So any process finds the same pieces, and an edit or a
sliding window changes only those around it. Nothing here knows of a store.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_BEHIND, _AHEAD = 4, 2
"""A group ends at a piece whose lot beats this many on each side, so it has seven on average."""
_MOST_CHILDREN = 16
_TIERS = 6


class Measure(NamedTuple):
    """All that cutting needs to know of one item."""

    digest: bytes
    weight: int
    """Roughly its bytes in a snapshot or a small block, where large values are only named."""
    size: int
    """Roughly its bytes in a merged block."""
    lot: float
    """From 0 to 1, drawn from the digest."""


class Piece(NamedTuple):
    """A run of items that can be one block. Tier 0 is small, and each higher one is merged."""

    start: int
    end: int
    tier: int
    size: int
    closed_by: int
    """The item whose arrival made this a piece. It lies a few pieces past the end."""
    children: Sequence[Piece] = ()


def pieces_of(items: Sequence[Measure], least: int) -> list[Piece]:
    """The pieces that are in no group, in order. The last few items may be in none."""
    pieces, ungrouped = [*_smallest(items, least)], list[Piece]()
    for tier in range(1, _TIERS):
        # Another part of the digest for each tier, or one lucky item would win in all of them.
        lots = [items[piece.end - 1].digest[4 * tier : 4 * tier + 4] for piece in pieces]
        groups, start = [], 0
        for end in _group_ends(lots):
            groups.append(joined(pieces[start:end], pieces[end + _AHEAD - 1].closed_by))
            start = end
        pieces, ungrouped = groups, pieces[start:] + ungrouped
    return pieces + ungrouped


def joined(children: Sequence[Piece], closed_by: int) -> Piece:
    first, size = children[0], sum(child.size for child in children)
    return Piece(first.start, children[-1].end, first.tier + 1, size, closed_by, children)


def _smallest(items: Sequence[Measure], least: int) -> Iterator[Piece]:
    """An item is a candidate by its lot, and ends a piece if none was within `least` before it.

    That gives pieces of about three times `least`.
    """
    start = filled = size = since_candidate = 0
    for end, (_, weight, item_size, lot) in enumerate(items, 1):
        filled, size, since_candidate = filled + weight, size + item_size, since_candidate + weight
        is_end = filled >= 6 * least
        if lot * least < weight:
            is_end, since_candidate = is_end or since_candidate >= least, 0
        if is_end:
            yield Piece(start, end, 0, size, end - 1)
            start, filled, size = end, 0, 0


def _group_ends(lots: list[bytes]) -> Iterator[int]:
    start = 0
    for n in range(_BEHIND, len(lots) - _AHEAD):
        is_peak = lots[n - 1] < lots[n] == max(lots[n - _BEHIND : n + 1 + _AHEAD])
        if is_peak or n + 1 - start >= _MOST_CHILDREN:
            yield (start := n + 1)
