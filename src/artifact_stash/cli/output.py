"""Writing to the terminal, and to files that appear whole or not at all."""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from ..backends import disk
from ..maintenance import ScopeUsage
from ..runtime.progress import Progress

BYTES = "Bytes"


def printable(text: str) -> str:
    """One line with no control characters, so that stored text cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def amount(number: int, size: int, noun: str = "artifact") -> str:
    return f"{count(number, noun)} ({human_size(size)})"


def scope_label(usage: ScopeUsage) -> str:
    return f"key {usage.scope_key}" if usage.scope is None else usage.scope


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(headings), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def human_size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)


@contextmanager
def progress(shown: bool = True) -> Iterator[Progress]:
    """A callback `(stage, done, total)` that draws a bar if standard error is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda stage, done, total: None
        return
    from rich import console
    from rich import progress as bars

    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TextColumn("{task.completed:,}"),
        bars.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, bars.TaskID] = {}

    def report(stage: str, done: int, total: int | None) -> None:
        if stage not in tasks:
            tasks[stage] = display.add_task(stage, total=total)
        display.update(tasks[stage], completed=done, total=total)

    with display:
        yield report


def counted(chunks: Iterable[bytes], total: int | None, report: Progress) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        done += len(chunk)
        report(BYTES, done, total)
        yield chunk


def is_terminal(name: str) -> bool:
    return name == "-" and sys.stdout.isatty()


@contextmanager
def whole_file(name: str, made_from: str | None = None) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `name` only if the block succeeds.

    It is no more open than the file that it is `made_from`. If it replaces that very file, that
    must not have changed meanwhile.
    """
    if name == "-" or (os.path.exists(name) and not os.path.isfile(name)):  # as /dev/null is
        with click.open_file(name, "wb") as stream:
            yield stream
            stream.flush()
        return
    target = Path(name).resolve()  # so that a link stays a link
    old, origin = (os.stat(p) if p and os.path.isfile(p) else None for p in (target, made_from))
    in_place = old if old and origin and os.path.samestat(old, origin) else None
    temporary = target.with_name(f".artifact-stash.{os.urandom(8).hex()}.tmp")
    try:
        descriptor = disk.create(str(temporary))
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from error
    try:
        with open(descriptor, "wb") as file:
            if models := [model for model in (old, origin) if model]:
                if not _take_owner(temporary, models[0]) and in_place:
                    raise PermissionError(f"{name} would lose its owner. Write to another file.")
                temporary.chmod(stat.S_IMODE(models[0].st_mode & models[-1].st_mode))
            yield file
            file.flush()
            disk.sync(descriptor)
        if in_place and _version(target.stat()) != _version(in_place):
            raise OSError(
                f"{name} changed while it was read, so it is left as it is. "
                "Stop its writer, or write to another file."
            )
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    disk.sync_folder(target.parent)


def _take_owner(path: Path, model: os.stat_result) -> bool:
    now = path.stat()
    try:
        if (now.st_uid, now.st_gid) != (model.st_uid, model.st_gid):  # never so on Windows
            os.chown(path, model.st_uid, model.st_gid)
    except OSError:
        return False
    return True


def _version(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_ino, found.st_size, found.st_mtime_ns
