"""The `grep` subcommand."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import click

from .. import ids
from ..errors import IntegrityError
from ..maintenance.selection import Selection
from ..reading.across import Outcome, search_each
from ..reading.search import Match, as_meant
from ..store.store import Store
from . import output
from .app import scope_prefix_option, with_store


@click.command(context_settings={"help_option_names": ["--help"]})
@click.argument("pattern", required=False)
@click.option("-e", "--regexp", "patterns", metavar="PATTERN", multiple=True, help="Repeatable.")
@click.option("-F", "--fixed-strings", "is_fixed", is_flag=True, help="PATTERN is plain text.")
@click.option("-E", "--extended-regexp", is_flag=True, expose_value=False, help="The default.")
@click.option("-i", "--ignore-case", is_flag=True, help="Ignore case.")
@click.option("-w", "--word-regexp", "is_word", is_flag=True, help="Match only whole words.")
@click.option("-n", "--line-number", "is_numbered", is_flag=True, help="Print line numbers.")
@click.option("-h", "--no-filename", "is_bare", is_flag=True, help="Leave out the ids.")
@click.option("-l", "--files-with-matches", "only_ids", is_flag=True, help="Print only the ids.")
@click.option("-c", "--count", "only_counts", is_flag=True, help="Count each artifact's lines.")
@click.option("-m", "--max-count", type=click.IntRange(0), metavar="N", help="Lines for each.")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing, and stop at the first match.")
@scope_prefix_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with each one's scope.")
@with_store
def grep(
    store: Store,
    pattern: str | None,
    patterns: tuple[str, ...],
    is_fixed: bool,
    ignore_case: bool,
    is_word: bool,
    max_count: int | None,
    quiet: bool,
    scope_prefix: str | None,
    **style: bool,
) -> None:
    """Print the lines of text artifacts and saved state that match PATTERN, a regular expression.

    The exit status is 0 if a line matched, 1 if none did, and 2 if anything failed.
    """
    if (pattern is None) == (not patterns) or "" in (patterns := patterns or (pattern or "",)):
        raise click.UsageError("Give a PATTERN that is not empty, or one or more with -e.")
    is_regex = not is_fixed or is_word or len(patterns) > 1
    if len(patterns) > 1 or is_word:
        either = "|".join(f"(?:{_escaped(p) if is_fixed else p})" for p in patterns)
        patterns = (rf"(?<!\w)(?:{either})(?!\w)" if is_word else either,)
    compiled = as_meant(patterns[0], is_regex, ignore_case, across=True)
    selection = Selection(store, scope_prefix)
    selection.require_existing()
    selection.warn_of_encrypted()
    selection.warn_if_empty()
    repository, has_matched, has_failed = selection.repository, False, False
    artifact_ids = (entry.artifact_id for entry in repository.catalog.entries(selection.parts()))
    name_of = functools.cache(lambda key: key and repository.signals.read_name(key))
    with closing(search_each(repository, artifact_ids, compiled)) as searches:
        for searched in searches:
            try:
                for found in _found(searched, max_count, style):
                    if quiet:
                        return
                    has_matched = True
                    if style["as_json"]:
                        scope = name_of(ids.scope_key_of(searched.artifact_id))
                        click.echo(json.dumps({**found, "scope": scope}))
                    else:
                        click.echo(_line(found, style))
            except Exception as error:
                if error is not searched.error and not isinstance(error, IntegrityError):
                    raise
                has_failed = True
                output.note(f"Error: {error}")
    raise click.exceptions.Exit(2 if has_failed else int(not has_matched))


def _escaped(text: str) -> str:
    return "".join(f"\\{char}" if char in r"\.^$*+?()[]{}|" else char for char in text)


def _found(
    searched: Outcome[Iterator[Match] | None], most: int | None, style: dict[str, bool]
) -> Iterator[dict[str, object]]:
    if searched.error:
        raise searched.error
    about: dict[str, object] = {"artifact_id": searched.artifact_id}
    lines = islice(searched.value or (), most)
    if style["only_ids"]:
        yield from ({**about} for _ in islice(lines, 1))
    elif not style["only_counts"]:
        yield from ({**about, "line": match.line, "text": match.whole_line()} for match in lines)
    elif count := sum(1 for _ in lines):
        yield {**about, "count": count}


def _line(found: dict[str, object], style: dict[str, bool]) -> str:
    hidden = {"artifact_id": style["is_bare"] and len(found) > 1, "line": not style["is_numbered"]}
    line = ":".join(str(value) for name, value in found.items() if not hidden.get(name))
    return "\t".join(map(output.printable, line.split("\t")))
