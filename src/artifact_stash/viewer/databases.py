"""Read-only connections to an SQLite file or a PostgreSQL server, from an address as it is typed.

An address may hold a password, so no error here repeats one that it has not understood.
"""

from __future__ import annotations

import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from os.path import expanduser, isfile
from pathlib import Path
from typing import Any, TypeVar

from ..errors import BackendError, ConfigurationError

R = TypeVar("R")
Query = Callable[[str, Sequence[Any]], list[Any]]
"""Runs a statement, which has `?` for each value, and returns its rows."""

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9]*)(?:\+\w+)?://(?P<rest>.*)", re.I | re.S)
_KEY_AND_VALUE = re.compile(r"\w+\s*=")
_PASSWORD_KEY = re.compile(r"(password|pwd)\s*=", re.I)
_ATTEMPTS = 5
_CONNECT_SECONDS = 10
_MALFORMED = (
    "The PostgreSQL address is malformed. It is not repeated here, since it may hold a password. "
    "Write postgresql://user:password@host:5432/name, with any @, /, ? or % of the password "
    "percent-encoded, or write \"host=... dbname=... user=... password='...'\"."
)


def open_database(address: str) -> Sqlite | Postgres:
    """Return the database at a path, a URL or libpq's `key=value` pairs, without connecting.

    A URL may name a driver, as SQLAlchemy's do.
    """
    address = address.strip()
    if not address:
        raise ConfigurationError("The database's address is empty. Is a variable unset?")
    if url := _URL.fullmatch(address):
        scheme = url["scheme"].lower()
        if scheme in ("postgres", "postgresql"):
            return Postgres(f"postgresql://{url['rest']}")
        if scheme == "sqlite":
            return Sqlite(url["rest"].removeprefix("/"))
        raise ConfigurationError(
            f"Checkpoints cannot be read from {scheme}://. Give an SQLite file's path or a "
            "PostgreSQL address, or use create_app(store, saved_state=function)."
        )
    if _KEY_AND_VALUE.match(address) and not isfile(address):
        return Postgres(address)
    return Sqlite(address)


class Sqlite:
    """An SQLite file. Reading it makes no file beside it, and never holds up LangGraph's writes."""

    has_password = False

    def __init__(self, path: str) -> None:
        if not isfile(expanduser(path)):
            may_be_secret = "@" in path or "=" in path
            raise ConfigurationError(
                f"There is no SQLite file at {'that path' if may_be_secret else path}. "
                "Give the saver's file, or a PostgreSQL address such as postgresql://host/name."
            )
        self._path = Path(path).expanduser().resolve()

    def __str__(self) -> str:
        return str(self._path)

    def read(self, reader: Callable[[Query], R]) -> R:
        """Return what `reader` makes of one state of the database."""
        try:
            for _ in range(_ATTEMPTS):
                if self._has("-shm") or self._has("-journal"):  # a writer has it open
                    return _read_sqlite(self._path, "mode=ro", reader)
                # Nothing guards this read, so it counts only if no writer came meanwhile.
                before = self._version()
                try:
                    result = self._read_at_rest(reader)
                except Exception:
                    if self._version() == before:
                        raise
                else:
                    if self._version() == before:
                        return result
        except (sqlite3.Error, OSError) as error:
            raise BackendError(f"Cannot read the SQLite file {self}: {error}.") from None
        raise BackendError(f"The SQLite file {self} kept changing while it was read. Try again.")

    def _read_at_rest(self, reader: Callable[[Query], R]) -> R:
        """Read a file that no one has open. `mode=ro` alone would make a log and an index."""
        if not self._has("-wal"):
            return _read_sqlite(self._path, "mode=ro&immutable=1", reader)
        with tempfile.TemporaryDirectory() as folder:  # a backup, with its log but no index
            copy = Path(folder, "copy")
            for suffix in ("", "-wal"):
                shutil.copyfile(f"{self._path}{suffix}", f"{copy}{suffix}")
            return _read_sqlite(copy, "mode=ro", reader)

    def _has(self, suffix: str) -> bool:
        return isfile(f"{self._path}{suffix}")

    def _version(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_mtime_ns, status.st_size


def _read_sqlite(path: Path, options: str, reader: Callable[[Query], R]) -> R:
    with closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)) as connection:
        connection.execute("BEGIN")
        return reader(lambda statement, values: connection.execute(statement, values).fetchall())


class Postgres:
    """A PostgreSQL database. Each read has a connection and a read-only transaction of its own."""

    def __init__(self, address: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise ConfigurationError(
                'Reading PostgreSQL needs its driver: pip install "psycopg[binary]"'
            ) from None
        try:
            settings = psycopg.conninfo.conninfo_to_dict(address)
        except (psycopg.Error, UnicodeError):
            raise ConfigurationError(_MALFORMED) from None
        if any(_may_hold_password(key, str(value)) for key, value in settings.items()):
            raise ConfigurationError(_MALFORMED)
        self._driver: Any = psycopg
        self._settings = {"connect_timeout": _CONNECT_SECONDS, **settings}
        self.has_password = "password" in settings

    def __str__(self) -> str:
        keys = [key for key in ("host", "port", "dbname") if key in self._settings]
        place = " ".join(f"{key}={self._settings[key]}" for key in keys)
        return f"PostgreSQL ({place})" if place else "PostgreSQL"

    def read(self, reader: Callable[[Query], R]) -> R:
        """Return what `reader` makes of one state of the database."""

        def query(statement: str, values: Sequence[Any]) -> list[Any]:
            return list(connection.execute(statement.replace("?", "%s"), values))

        try:
            with closing(self._driver.connect(**self._settings)) as connection:
                connection.read_only = True
                connection.isolation_level = self._driver.IsolationLevel.REPEATABLE_READ
                connection.prepare_threshold = None  # which a pooler may not support
                return reader(query)
        except self._driver.Error as error:
            raise BackendError(f"Cannot read {self}: {' '.join(str(error).split())}") from None


def _may_hold_password(key: str, value: str) -> bool:
    """Return True if a mistyped address may have put its password in a setting that errors name."""
    if key in ("password", "sslpassword"):
        return False
    if key == "port":
        return not re.fullmatch(r"[0-9,]*", value)
    if key == "user":
        return "=" in value or ":" in value
    return "@" in value or _PASSWORD_KEY.search(value) is not None
