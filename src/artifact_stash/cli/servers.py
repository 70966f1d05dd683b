"""Subcommands that run in the foreground until they are interrupted."""

from __future__ import annotations

import os
import shlex
import signal
import threading
import time
from contextlib import suppress

import click

from ..agents import ArtifactToolkit
from ..agents.mcp import process
from ..agents.parameters import Resolve
from ..agents.reach import ScopesUnder
from ..backends.url import StoreURL
from ..errors import ArtifactStoreError, ConfigurationError
from ..maintenance.selection import Selection
from ..store.opening import URL_VARIABLE, open_store
from ..store.store import Store
from ..testing import emulators
from .app import scope_option, store_url_option, with_store
from .output import note
from .values import tool_limit

_PORT = click.IntRange(0, 65535)
_TOKEN_VARIABLE = "ARTIFACT_STASH_TOKEN"
_CHECKPOINTS_VARIABLE = "ARTIFACT_STASH_CHECKPOINTS"


@click.command()
@click.argument("service", type=click.Choice(["s3", "minio", "seaweedfs", "gcs", "azure"]))
@click.option("--port", type=_PORT, help="[default: a free one]")
def emulate(service: str, port: int | None) -> None:
    """Run a cloud's emulator with a bucket made, and print the variables to export."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the emulator ends too
    with suppress(KeyboardInterrupt), emulators.emulate(service, port=port) as emulator:
        for name, value in {**emulator.environment, URL_VARIABLE: emulator.url}.items():
            click.echo(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
        click.echo("# Run these in another shell. Ctrl-C ends the emulator and its data.", err=True)
        while True:
            time.sleep(60)


# Click would repeat an extra argument in its error, and that may be a password.
@click.command(context_settings={"allow_extra_args": True})
@click.option("--port", type=_PORT, default=8787, show_default=True, help="0 takes a free one.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any other needs a token of your own."
)
@click.option(
    "--token",
    envvar=_TOKEN_VARIABLE,
    show_envvar=True,
    help="Require this token, and not a random one. Prefer the variable, which ps does not show.",
)
@click.option(
    "--checkpoints",
    metavar="DATABASE",
    envvar=_CHECKPOINTS_VARIABLE,
    show_envvar=True,
    help="Show LangGraph's threads from this SQLite file or PostgreSQL address.",
)
@click.option("--prefix", default="", help="The saver's prefix, with which its scopes start.")
@with_store
def serve(
    store: Store, port: int, host: str, token: str | None, checkpoints: str | None, prefix: str
) -> None:
    """Serve the store, read-only, to a browser and over HTTP, to those who have the token."""
    from ..viewer import server  # needs the viewer extra
    from ..viewer.threads import Threads

    context = click.get_current_context()
    if context.args:
        raise click.UsageError("serve takes only options. Put quotes around a value with spaces.")
    if prefix and checkpoints is None:
        raise click.UsageError("--prefix is for the threads of --checkpoints.")

    def warn_if_typed(option: str, variable: str) -> None:
        if context.get_parameter_source(option) is click.core.ParameterSource.COMMANDLINE:
            note(f"Warning: other accounts can read a command line. Set {variable} instead.")

    warn_if_typed("token", _TOKEN_VARIABLE)
    threads = None if checkpoints is None else Threads(checkpoints, prefix)
    if threads and threads.database.has_password:
        warn_if_typed("checkpoints", _CHECKPOINTS_VARIABLE)

    def announce(address: str) -> None:
        click.echo(address)
        also = f", with the threads in {threads.database}" if threads else ""
        note(f"Serving {store.repository}{also}. Ctrl-C ends it.")
        threading.Thread(target=look, daemon=True).start()  # a store that hangs must not hold it up

    def look() -> None:
        try:
            Selection(store).warn_if_empty()
        except ArtifactStoreError as error:
            note(f"Warning: {error}")

    with suppress(KeyboardInterrupt):
        server.serve(store, host, port, token, announce, threads)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option(
    "--max-chars",
    type=click.IntRange(min=500),
    default=8000,
    show_default=True,
    help="Shorten results that are longer than this.",
)
@click.option(
    "--per-tool",
    type=tool_limit,
    metavar="NAME=CHARS",
    multiple=True,
    help="That tool's own limit. NAME=none leaves its results whole. Repeatable.",
)
@click.option(
    "--resolve",
    metavar="TOOL[.PARAMETER]",
    multiple=True,
    help="Let that parameter, or all of the tool's, take a URI for its content. Repeatable.",
)
@click.option(
    "--no-tools", is_flag=True, help="Leave out the three tools, which another entry offers."
)
@store_url_option
@scope_option
def mcp(
    command: tuple[str, ...],
    max_chars: int,
    per_tool: tuple[tuple[str, int | None], ...],
    resolve: tuple[str, ...],
    no_tools: bool,
    store_url: str | None,
    scope: str | None,
) -> None:
    """Wrap the stdio MCP server COMMAND, given after --, or serve the three tools alone.

    Without --scope, it writes to a new scope under mcp/, and reads no scope outside mcp/.
    """
    if command and command[0].lower().startswith(("http://", "https://")):
        raise click.UsageError(
            "The command starts a server, and this is a URL. For a remote server, put a bridge "
            "in front: artifact-stash mcp -- npx mcp-remote URL. See docs/frameworks/mcp.md."
        )
    if no_tools and not command:
        raise click.UsageError("With --no-tools and no command, there is nothing to serve.")
    with open_store(store_url) as store:
        _forget_secrets(store_url)
        run = f"mcp/{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())}-{os.urandom(4).hex()}"
        toolkit = ArtifactToolkit(
            store.scope(run if scope is None else scope),
            max_chars=max_chars,
            per_tool=dict(per_tool),
            resolve=_parameters_by_tool(resolve),
            read_from=[ScopesUnder(store, "mcp/")] if scope is None else None,
        )
        raise click.exceptions.Exit(process.serve(toolkit, command, not no_tools))


def _parameters_by_tool(names: tuple[str, ...]) -> Resolve:
    """Return each name both as a tool and as a parameter, since a tool's name may have dots."""
    parameters: dict[str, list[str]] = {}
    for tool, dot, parameter in (name.rpartition(".") for name in names):
        if dot:
            parameters.setdefault(tool, []).append(parameter)
    return {**parameters, **dict.fromkeys(names, True)}


def _forget_secrets(store_url: str | None) -> None:
    """Remove encryption keys and the viewer's secrets from the environment that a server inherits.

    Cloud credentials stay, since the server may need them. So does the store's URL, which holds
    no secret: without it, a server that opens the store would write to the implicit folder.
    """
    os.environ.pop(_TOKEN_VARIABLE, None)
    os.environ.pop(_CHECKPOINTS_VARIABLE, None)
    for url in filter(None, [store_url, os.environ.get(URL_VARIABLE)]):
        with suppress(ConfigurationError):  # the variable may hold anything if --store overrides it
            if variable := StoreURL(url).options.get("encryption_key_env"):
                os.environ.pop(variable, None)
